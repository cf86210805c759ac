"""Every script runs at its quick setting."""

import runpy
import sys

import pytest

HEADINGS = {
    "benchmarks.budget": "to a counted second",
    "benchmarks.checks": "left out",
    "studies.check_calibration": "misfit by 20 nats",
    "studies.check_covariates": "false graphs",
    "studies.surveys": "a false edge",
    "studies.check_gaps": "false graphs",
    "studies.effect_after_search": "intervals after a search",
    "benchmarks.check_memory": "peak MB",
    "benchmarks.discovery": "well-connected",
    "benchmarks.discovery_additive": "by family",
    "benchmarks.discovery_growth": "peak GB",
    "benchmarks.discovery_random": "every method finished",
    "benchmarks.discovery_scales": "questionnaires",
    "benchmarks.special_functions": "nanoseconds",
    "studies.discovery_data": "all true",
    "benchmarks.discovery_small": "default scores",
    "benchmarks.effects": "outer and inner",
    "benchmarks.fits": "CPU seconds of a fit",
    "benchmarks.lanes": "ns a product",
    "benchmarks.overruns": "seconds past max_time",
    "benchmarks.posterior": "gap from the seed before",
    "benchmarks.priors": "CPU seconds of a belief",
    "benchmarks.scaling": "by causes in a row, LatentClass",
    "benchmarks.sensitivity": "dropout by the outcome",
    "benchmarks.speed": "median ratio",
    "benchmarks.waits": "a default score",
    "paper.figure_3": "won by the true graph",
    "paper.figure_4": "log Bayes factor over the best DAG",
    "paper.figure_8": "won by the true graph",
    "paper.figure_9": "CPU seconds against n",
    "paper.table_1": "three equal bits",
    "paper.table_2": "a false independence",
    "paper.table_3": "states",
    "studies.ablation": "without each attempt",
    "studies.calibration": "% within 2 errors",
    "benchmarks.effect_covariates": "peak MB",
    "studies.effect_covariates": "% covered",
    "studies.effect_published": "NHEFS, death",
    "studies.effect_coverage": "% covered",
    "studies.fits": "a cell of 0.4, with gaps",
    "studies.large_n": "rms z",
    "studies.posterior_accuracy": "rms z",
    "studies.posterior_calibration": "Brier scores",
    "studies.posterior_college": "most probable graphs",
    "studies.posterior_ablation": "largest shift in an edge",
    "studies.posterior_listable": "edges within 3 errors",
    "studies.regressions": "simulation-based calibration",
    "studies.real_tables": "vitamin A: graph 232",
    "studies.sensitivity_coverage": "the interval at the true amount",
    "studies.verdict_designs": "worse, weighted",
    "studies.verdicts": "rivals that misfit by 20 nats",
}


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.filterwarnings("ignore::admg2pymc.ConvergenceWarning")  # --quick draws too little to converge
@pytest.mark.parametrize("script", HEADINGS)
@pytest.mark.slow
def test_a_script_runs_to_its_last_table(script, monkeypatch, capsys):
    if script in (
        "benchmarks.discovery",
        "benchmarks.discovery_additive",
        "benchmarks.discovery_random",
        "studies.discovery_data",
    ):
        pytest.importorskip("pyagrum")
        pytest.importorskip("causallearn")
        pytest.importorskip("pgmpy")
    monkeypatch.setattr(sys, "argv", [script, "--quick"])
    runpy.run_module(f"examples.{script}", run_name="__main__")
    assert HEADINGS[script] in capsys.readouterr().out
