import pytest

import admg2pymc as ap
from examples.published import count_table


def test_responses_in_a_trace_can_be_subtracted(tmp_path):
    """The treatment lowers the chance of Y from 0.8 to 0.3."""
    fit = ap.fit("X -> Y", count_table("XY", [200, 800, 700, 300]), counts="count", draws=300, random_seed=1)
    ap.save(fit, tmp_path / "fit.json")
    for trace in (fit.idata, ap.load(tmp_path / "fit.json").idata):
        responses, shares = (trace.unaligned[name].to_numpy() for name in ("xi(Y)", "theta(Y)"))
        effects = ((responses[:, :, 1] - responses[:, :, 0]) * shares).sum(axis=-1)
        assert effects.mean() == pytest.approx(-0.5, abs=0.01)
