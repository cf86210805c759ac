"""Runs the code of the README and the manual, a page at a time."""

import math
import re
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
from matplotlib import pyplot

from admg2pymc.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# A block of code, and the block of output that may follow it directly.
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL)
NUMBER = re.compile(r"-?\d+(?:\.\d*)?(?:e[-+]?\d+)?")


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


def tolerance(shown):
    """Another processor rounds differently, which gives other draws. Four errors of a difference cover that.

    A score's error is at most 0.5 nats, and that of a probability or a share at most 0.025.
    """
    if "." not in shown:
        return 0.5 * abs(float(shown)) if abs(float(shown)) >= 100 else 0  # such as an effective sample size
    is_probability = abs(float(shown)) <= 1.2 and len(shown.partition(".")[2]) >= 3
    return 4 * math.sqrt(2) * (0.025 if is_probability else 0.5)


def agree(printed, shown):
    (words, numbers), (shown_words, shown_numbers) = tokens(printed), tokens(shown)
    return (words, len(numbers)) == (shown_words, len(shown_numbers)) and all(
        abs(float(number) - float(other)) <= tolerance(other)
        for number, other in zip(numbers, shown_numbers, strict=True)
    )


@pytest.mark.parametrize(
    ("printed", "same"),
    [
        ("a 10.9 best\nb 30.1 worse 0.51", True),
        ("a 10.0 worse\nb 30.0 best 0.500", False),
        ("a 10.0 best\nb 35.0 worse 0.500", False),
        ("a 10.0 best\nb 30.0 worse 0.900", False),
    ],
)
def test_a_swapped_verdict_or_a_wrong_number_is_noticed(printed, same):
    assert agree(printed, "a 10.0 best\nb 30.0 worse 0.500") == same


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))],
    ids=lambda page: str(page.relative_to(ROOT)),
)
@pytest.mark.slow
def test_the_code_runs_and_prints_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    (tmp_path / "examples").mkdir()
    shutil.copy(ROOT / "examples" / "vitamin_a.csv", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for language, code, shown in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page, "exec"), namespace)
        else:
            run_shell(code)
        printed = capsys.readouterr().out
        if shown:
            assert agree(printed, shown), printed
    pyplot.close("all")
