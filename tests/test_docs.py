"""Runs the code of the README and the manual, a page at a time."""

import re
import shlex
import shutil
import sys
import warnings
from decimal import Decimal
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot

from admg2pymc import simulation
from admg2pymc.cli import main
from admg2pymc.runtime import seeds

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# A block of code, and the block of output that may follow it directly.
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL)
NUMBER = re.compile(r"-?\d+(?:\.\d*)?(?:e[-+]?\d+)?")
FEWEST_RUNS, MOST_RUNS, ERRORS = 3, 8, 7  # a spread from so few runs is itself unsure, hence so many errors


def run_shell(script):
    """Our own commands. CI runs those that install and test, and test_examples.py runs the scripts."""
    for line in script.replace("\\\n", " ").splitlines():
        for command in line.split("&&"):
            match shlex.split(command, comments=True):
                case [program, *arguments] if Path(program).name == "admg2pymc":
                    assert main(arguments) == 0
                case ["python", "-m", module, *_]:
                    assert find_spec(module)


def tokens(output):
    """The words in order, and the numbers."""
    return NUMBER.sub(" ", output).split(), NUMBER.findall(output)


def last_digit(shown):
    """A whole number is exact, and a fraction may have been rounded the other way."""
    return 0 if shown.lstrip("-").isdigit() else 1.001 * 10.0 ** Decimal(shown).as_tuple().exponent


def agree(runs, shown):
    """The first run has the page's own seeds. Each number may be off by its own spread over the others, if any."""
    (words, numbers), (shown_words, shown_numbers) = tokens(runs[0]), tokens(shown)
    if (words, len(numbers)) != (shown_words, len(shown_numbers)):
        return False
    alike = np.array(
        [others for same, others in map(tokens, runs) if (same, len(others)) == (words, len(numbers))], float
    )
    errors = alike.std(axis=0, ddof=1) if len(alike) >= FEWEST_RUNS else 0
    gaps = np.abs(alike[0] - np.array(shown_numbers, float))
    return bool((gaps <= ERRORS * errors + np.array(list(map(last_digit, shown_numbers)))).all())


RUNS = ["best 10.2 0.62 0.0032 n = 500", "best 9.8 0.61 0.0032 n = 500", "best 10.5 0.63 0.0032 n = 500"]


@pytest.mark.parametrize(
    ("shown", "same"),
    [
        ("best 11.0 0.60 0.0032 n = 500", True),
        ("worse 10.2 0.62 0.0032 n = 500", False),
        ("best 15.0 0.62 0.0032 n = 500", False),
        ("best 10.2 0.01 0.0032 n = 500", False),
        ("best 10.2 0.62 -0.1000 n = 500", False),
        ("best 10.2 0.62 0.0034 n = 500", False),
        ("best 10.2 0.62 0.0032 n = 501", False),
    ],
)
def test_a_swapped_verdict_or_a_wrong_number_is_noticed(shown, same):
    assert agree(RUNS, shown) == same


def outputs(page, capsys):
    """Of each block of code."""
    namespace, printed = {"__name__": "__main__"}, []
    for language, code, _ in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page, "exec"), namespace)
        else:
            run_shell(code)
        printed.append(capsys.readouterr().out)
    pyplot.close("all")
    return printed


def with_other_draws(page, capsys, run):
    """The samplers get other random numbers, and simulated data stay as they were."""
    stream = seeds.stream
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        for name, module in list(sys.modules.items()):
            if (
                name.startswith("admg2pymc")
                and module not in (seeds, simulation)
                and vars(module).get("stream") is stream
            ):
                patch.setattr(module, "stream", lambda seed, *purpose: stream(seed, run, *purpose))
        return outputs(page, capsys)


def test_other_draws_move_a_score_and_leave_the_data(tmp_path, capsys):
    (page := tmp_path / "page.md").write_text(
        "```python\nimport admg2pymc as ap\n"
        "data = ap.simulate('A -> B', 100, random_seed=1)\nprint(data.to_csv())\n```\n"
        "```python\nprint(ap.score('A -> B', data, random_seed=1).wbic)\n```\n"
    )
    first, other = outputs(page, capsys), with_other_draws(page, capsys, 1)
    assert first[0] == other[0] and first[1] != other[1]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))],
    ids=lambda page: str(page.relative_to(ROOT)),
)
@pytest.mark.slow
def test_the_code_runs_and_prints_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    """Another processor rounds differently, which gives other draws. Only then are the errors measured."""
    (tmp_path / "examples").mkdir()
    shutil.copy(ROOT / "examples" / "vitamin_a.csv", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    runs = [outputs(page, capsys)]
    for block, (*_, shown) in enumerate(BLOCK.findall(page.read_text("utf-8"))):
        if shown:
            assert tokens(runs[0][block])[0] == tokens(shown)[0], runs[0][block]
            while not agree([run[block] for run in runs], shown):
                assert len(runs) < MOST_RUNS, runs[0][block]
                runs.append(with_other_draws(page, capsys, len(runs)))
