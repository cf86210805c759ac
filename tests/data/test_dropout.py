import numpy as np
import pandas as pd
import pytest

import admg2pymc as ap
from admg2pymc.cli import main
from admg2pymc.data.frames import tabulate


def trial(seed, n=3000):
    """The drug adds 0.25. Those who feel unwell, mostly the uncured, leave its arm."""
    rng = np.random.default_rng(seed)
    drug = rng.integers(2, size=n)
    cured = (rng.random(n) < 0.3 + 0.25 * drug) * 1
    unwell = (rng.random(n) < 0.8 - 0.6 * cured) * 1
    left = rng.random(n) < 0.05 + 0.7 * unwell * drug
    return pd.DataFrame({"drug": drug, "cured": np.where(left, np.nan, cured), "unwell": unwell}), rng


@pytest.mark.parametrize("function", [ap.score, ap.check, ap.fit, ap.evidence, ap.compile])
def test_every_function_names_the_column_that_explains_the_gaps(function):
    with pytest.raises(ap.InputError, match=r"^'unwell', which the analysis leaves out.* 'cured' is missing"):
        function("drug -> cured", trial(0)[0], missing="model")


def test_the_graph_that_the_refusal_offers_gives_the_effect():
    data, options = trial(0)[0], {"treatment": "drug", "outcome": "cured", "missing": "model", "draws": 0}
    with pytest.raises(ap.InputError, match=r"'\{cured drug\} -> unwell'"):
        ap.effect("drug -> cured", data, **options)
    bounds = ap.effect("drug -> cured; {cured drug} -> unwell", data, **options).bounds
    assert bounds == pytest.approx((0.25, 0.25), abs=0.05)  # 2.5 standard errors


def test_the_column_may_be_of_any_kind_and_the_table_counted():
    data, rng = trial(1)
    score = data.unwell + rng.normal(0, 0.3, len(data))
    date = pd.Timestamp(2020, 1, 1) + pd.to_timedelta(score, "D")
    for column in (score, score.astype(str), date, data.unwell.map({0: "fine", 1: "ill"}).mask(score > 1.3)):
        with pytest.raises(ap.InputError, match=r"^'unwell', which"):
            tabulate(data.assign(unwell=column), ["drug", "cured"], missing="model")
    with pytest.raises(ap.InputError, match=r"^'unwell', which"):
        tabulate(data.value_counts(dropna=False).reset_index(), ["drug", "cured"], "count", "model")


def test_columns_that_go_with_only_the_gaps_or_only_the_values_pass():
    rng, n = np.random.default_rng(2), 2000
    first = rng.integers(2, size=n)
    second = (rng.random(n) < 0.2 + 0.6 * first) * 1
    far = rng.random(n)
    early = rng.random(n) < 0.4 * far
    late = early | (rng.random(n) < 0.6 * first)
    data = pd.DataFrame(
        {
            "arm": rng.integers(2, size=n),
            "first": np.where(early, np.nan, first),
            "second": np.where(late, np.nan, second),
            "far": far,
            "like the first": first + rng.normal(0, 0.5, n),
            "like the second": second + rng.normal(0, 0.5, n),
            "recoded": np.where(late, "not asked", second.astype(str)),
            "id": [f"p{row}" for row in range(n)],
        }
    )
    assert tabulate(data, ["arm", "first", "second"], missing="model").incomplete == late.sum()


def test_the_command_line_reads_the_columns_that_the_graph_leaves_out(tmp_path, capsys):
    trial(0)[0].to_csv(tmp_path / "trial.csv", index=False)
    common = [str(tmp_path / "trial.csv"), "--missing", "model"]
    for arguments in (["check", "--graph", "drug -> cured"], ["discover", "--variables", "drug", "cured"]):
        assert main([arguments[0], *common, *arguments[1:]]) == 1
        assert "'unwell', which" in capsys.readouterr().err
    assert main(["check", *common, "--graph", "drug; cured", "--ignore", "unwell"]) == 0
