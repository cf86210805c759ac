import io
from xml.etree import ElementTree

import pandas as pd
import pytest
from rich.console import Console

import admg2pymc as ap
from admg2pymc.cli import main
from admg2pymc.runtime import clock

RED = "dose\x1b[31m"
ROWS = pd.DataFrame({RED: [0, 1] * 30, "Y": [0, 1, 1] * 20})


def test_the_bar_goes_on_moving_after_a_phase_has_filled_it(monkeypatch):
    monkeypatch.setattr(clock, "QUIET_SECONDS", 0)
    monkeypatch.setattr(clock, "Console", lambda **_: Console(file=io.StringIO(), force_terminal=True))
    with clock.watching():
        (task,) = clock._WATCH.get().bar.tasks
        clock.tick("first", 1.0)
        clock.tick("second")
        assert task.total is None and not task.finished
        clock.tick("third", 0.25)
        assert (task.description, task.percentage) == ("third", 25)


def test_running_out_of_time_leaves_closed_forms_fewer_draws_and_says_so():
    rows = ap.simulate("A -> B -> C", 5000, levels=40, random_seed=1)
    with pytest.warns(ap.ConvergenceWarning, match="max_time stopped the run"):
        fit = ap.fit("A -> B -> C", rows, prior=ap.LatentClass(), max_time=1e-9, random_seed=1)
    assert not fit.converged and 2 <= fit.components["C"].idata.posterior.sizes["draw"] < 1000


def test_a_control_character_in_a_name_is_spelt_out_wherever_it_is_shown(tmp_path, capsys):
    graph = ap.ADMG([(RED, "Y")])
    effect = ap.effect(graph, ROWS, treatment=RED, outcome="Y", draws=0)
    with pytest.raises(ap.InputError) as refusal:
        ap.ADMG([(RED, "Y"), ("Y", RED)])
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    assert main(["fit", str(tmp_path / "rows.csv"), "--graph", str(graph), "--prior", "latent-class"]) == 0
    for shown in (
        str(graph),
        repr(effect),
        effect._repr_html_(),
        str(refusal.value),
        capsys.readouterr().out,
    ):
        assert "\x1b" not in shown and r"dose\x1b[31m" in shown
    assert ElementTree.fromstring(graph._repr_svg_()).tag.endswith("svg")
    assert ap.ADMG.parse(str(graph)) == graph != ap.ADMG.parse(str(ap.ADMG([(r"dose\x1b[31m", "Y")])))
