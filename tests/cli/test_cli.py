import io
import json
import subprocess
import sys
import warnings
from contextvars import copy_context

import pandas as pd
import pytest

import admg2pymc as ap
from admg2pymc.cli import main
from admg2pymc.errors import AT_SHELL, option

TABLE = "X,Y,n\n0,0,40\n0,1,10\n1,0,5\n1,1,45\n"
QUICK = ["data.csv", "--counts", "n", "--prior", "latent-class", "--seed", "1"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text(TABLE)

    def run(*argv):
        try:
            with warnings.catch_warnings(action="always", category=UserWarning):
                status = main(argv)
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def test_score_gives_what_the_library_gives(run):
    options = ["data.csv", "--graph", "X <-> Y", "--counts", "n", "--seed", "3", "--concentration", "0.5"]
    status, out, _ = run("score", *options, "--json")
    prior = ap.Canonical(concentration=0.5)
    score = ap.score("X <-> Y", pd.read_csv("data.csv"), counts="n", prior=prior, random_seed=3)
    result = json.loads(out)
    assert status == 0
    assert (result["wbic"], result["mcse"], result["converged"]) == (score.wbic, score.mcse, True)
    assert result["prior"] == {"name": "Canonical", "concentration": 0.5}
    assert result["components"][0]["members"] == ["X", "Y"]
    assert f"wbic {score.wbic:.2f}" in run("score", *options)[1]


def test_json_is_strict_where_a_diagnostic_does_not_apply(run):
    out = run("score", *QUICK, "--graph", "X -> Y", "--json")[1]
    assert json.loads(out, parse_constant=pytest.fail)["components"][0]["rhat"] is None


def test_compare_takes_text_and_files(run, tmp_path):
    (tmp_path / "linked.dot").write_text("digraph { X -> Y }")
    options = [*QUICK, "--graph", "X; Y", "--graph", "linked.dot", "--criterion", "evidence"]
    rows = json.loads(run("compare", *options, "--json")[1])["graphs"]
    assert [(row["name"], row["graph"], row["verdict"]) for row in rows] == [
        ("linked.dot", "X -> Y", "best"),
        ("X; Y", "X; Y", "worse"),
    ]
    assert run("compare", *options)[1].splitlines()[1].startswith("linked.dot")


def test_dropped_rows_are_one_line_on_stderr(run, tmp_path):
    (tmp_path / "data.csv").write_text(TABLE + "1,NA,7\n")
    status, out, err = run(
        "score", *QUICK, "--graph", "X -> Y", "--na", "missing", "--missing", "drop", "--json"
    )
    assert (status, json.loads(out)["n"]) == (0, 100)
    assert err == "admg2pymc: warning: dropped 7 rows with missing values (7 in 'Y')\n"


def test_discover_keeps_to_the_knowledge(run, tmp_path):
    (tmp_path / "known.txt").write_text("/knowledge\naddtemporal\n1 Y\n2 X\n")
    options = [*QUICK, "--knowledge", "known.txt", "--forbidden", "X <-> Y"]
    assert json.loads(run("discover", *options, "--json")[1])["graph"] == "Y -> X"
    assert run("discover", *options)[1].startswith("Y -> X\n")


def test_a_stopped_search_says_so_and_is_not_scored(run):
    _, out, err = run("discover", *QUICK, "--max-time", "1e-9", "--json")
    assert (json.loads(out)["complete"], json.loads(out)["score"]) == (False, None)
    assert "--max-time stopped the search" in err


def test_posterior_keeps_to_the_knowledge(run):
    options = [*QUICK, "--randomized", "Y", "--belief", "Y -> X", "0.6"]
    best = json.loads(run("posterior", *options, "--json")[1])["edges"][0]
    assert (best["source"], best["kind"], best["target"]) == ("Y", "->", "X")
    assert best["probability"] > 0.99
    assert run("posterior", *options)[1].splitlines()[1].startswith("Y -> X")


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE, ["--graph", "X -> Y -> X"], "cycle: X -> Y -> X"),
        (TABLE, ["--graph", "X\nY ->"], "line 2"),
        (TABLE, ["--graph", "x -> Y"], "did you mean 'X'"),
        (TABLE, ["--graph", "absent.dot"], "absent.dot: No such file"),
        (TABLE, ["--graph", "X", "--graph", "Y"], "one --graph"),
        (TABLE, [], "required: --graph"),
        (TABLE, ["--graph", "X", "--draws", "0"], "--draws must be"),
        (TABLE, ["--graph", "X", "--states", "0"], "--states must be"),
        (TABLE, ["--graph", "X", "--seed", "-1"], "--seed must be"),
        (TABLE, ["--graph", "X", "--table-concentration", "1"], "--prior latent-class"),
        (TABLE + "1,,2\n", ["--graph", "X -> Y"], "--missing drop"),
        (TABLE + "1,NA,2\n", ["--graph", "X -> Y"], "--na missing or --na level"),
        (TABLE + "1,1,-2\n", ["--graph", "X -> Y"], "negative in row 6"),
        ("A title\n" + TABLE, ["--graph", "X -> Y"], "--skip-rows 1"),
    ],
    ids=range(14),
)
def test_a_refusal_is_one_line_that_names_flags(run, tmp_path, table, options, message):
    (tmp_path / "data.csv").write_text(table)
    status, out, err = run("score", "data.csv", "--counts", "n", *options)
    assert (status > 0, out, err.count("\n")) == (True, "", 1)
    assert message in err


@pytest.mark.parametrize(
    ("given", "in_python", "at_shell"),
    [
        (("sheet", "wave 1"), "sheet='wave 1'", "--sheet 'wave 1'"),
        (("prior", "LatentClass"), "prior=LatentClass()", "--prior latent-class"),
        (("target_mcse",), "target_mcse", "--target-mcse"),
        (("random_seed",), "random_seed", "--seed"),
    ],
)
def test_an_option_is_named_as_its_reader_writes_it(given, in_python, at_shell):
    shell = copy_context()
    shell.run(AT_SHELL.set, True)
    assert (option(*given), shell.run(option, *given)) == (in_python, at_shell)


@pytest.mark.parametrize("wrapped", [False, True])
def test_ctrl_c_exits_cleanly(run, monkeypatch, wrapped):
    def interrupted(_):
        if wrapped:
            raise SystemError from KeyboardInterrupt()
        raise KeyboardInterrupt

    monkeypatch.setattr("admg2pymc.cli.commands.score.run", interrupted)
    assert run("score", "data.csv", "--graph", "X") == (130, "", "admg2pymc: error: interrupted\n")


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "admg2pymc", "compare", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--criterion" in done.stdout
    assert "argparse" in imported
    assert not imported & {"pymc", "numba", "numpy", "pandas"}


def test_missing_codes_are_the_users_to_name(run, tmp_path):
    (tmp_path / "data.csv").write_text(TABLE + "-9,0,3\n1,99.0,4\n1,1,99\n")
    options = ["--graph", "X -> Y", "--na-values", "-9", "99", "--missing", "drop", "--json"]
    _, out, err = run("score", *QUICK, *options)
    assert json.loads(out)["n"] == 199
    assert "(3 in 'X', 4 in 'Y')" in err


def test_a_column_of_counts_that_no_flag_names_is_warned_of_once(run):
    _, _, err = run("score", "data.csv", "--graph", "X -> Y", "--prior", "latent-class")
    assert err.count("add --counts n") == 1


def test_a_doubt_that_a_flag_has_settled_is_not_raised_again(run, tmp_path):
    (tmp_path / "data.csv").write_text("X,Y,n\nAA,NA,40\nAa,EU,10\n")
    status, _, err = run("score", *QUICK, "--graph", "X -> Y", "--na", "level", "--letter-case", "keep")
    assert (status, err) == (0, "")


STUDY = "X,Y,set,w\n" + "0,0,,1\n0,1,X,2\n1,1,,1\n1,,X,2\n" * 5
DESIGN = ["--intervened", "set", "--weights", "w", "--missing", "model"]


def test_regimes_weights_and_gaps_reach_the_score(run, tmp_path):
    (tmp_path / "data.csv").write_text(STUDY + ",,,1\n")
    _, out, err = run("score", "data.csv", "--graph", "X -> Y", "--prior", "latent-class", *DESIGN)
    design = {"intervened": "set", "weights": "w", "missing": "model"}
    score = ap.score("X -> Y", pd.read_csv(io.StringIO(STUDY)), prior=ap.LatentClass(), **design)
    assert f"wbic {score.wbic:.2f}" in out
    assert "effective n = 18.0" in out
    assert "dropped 1 row in which nothing was observed" in err


@pytest.mark.parametrize(
    ("words", "row", "message"),
    [
        (["score", "--graph", "X -> Y"], "0,0,Z,1", "'set' names 'Z' in row 22"),
        (
            ["compare", "--graph", "X -> Y", "--saturated"],
            ",0,X,1",
            "'X' was set in row 22, but has no value",
        ),
        (["check", "--graph", "X -> Y"], "0,0,,-1", "'w' is negative in row 22"),
        (["fit", "--graph", "X -> Y"], "0,0,,heavy", "not a number in row 22 (heavy)"),
        (["effect", "--graph", "X -> Y", "--query", "E(Y(X=1))"], "0,,Y,1", "'Y' was set in row 22"),
        (["discover"], "0,0,,", "'w' is missing or not a number in row 22 (empty)"),
        (["posterior"], "0,0,y,1", "'y' (did you mean 'Y'?) in row 22"),
    ],
)
def test_every_command_refuses_a_faulty_design_with_its_row(run, tmp_path, words, row, message):
    (tmp_path / "data.csv").write_text(STUDY + row)
    status, _, err = run(words[0], "data.csv", *words[1:], *DESIGN)
    assert status == 1
    assert message in err
