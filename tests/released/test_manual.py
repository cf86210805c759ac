"""The programs in the last release's manual still run, once the changelog's upgrade steps are made.

manual.txt holds the code of that manual, page by page, and is replaced at each release.
"""

import re
import shutil
import warnings
from pathlib import Path

import pytest

from tests.test_docs import BLOCK, PAGES, ROOT, outputs

_, *PARTS = re.split(
    r"^## (\S+\.md)\n", Path(__file__).with_name("manual.txt").read_text("utf-8"), flags=re.M
)
RELEASED = dict(zip(PARTS[::2], PARTS[1::2], strict=True))
# For each page: the old code, the new code, and words of the changelog's entry that asks for the change.
UPGRADES = {}


def programs(text):
    return [code for _, code, _ in BLOCK.findall(text)]


def is_in_the_present_manual(text):
    """Then test_docs.py runs it."""
    pages = (iter(programs(page.read_text("utf-8"))) for page in PAGES)
    return any(all(code in present for code in programs(text)) for present in pages)


@pytest.mark.parametrize(
    "name", [name for name, text in RELEASED.items() if not is_in_the_present_manual(text)]
)
@pytest.mark.slow
def test_the_page_runs(name, tmp_path, monkeypatch, capsys):
    text = RELEASED[name]
    for old, new, entry in UPGRADES.get(name, ()):
        assert old in text and entry in (ROOT / "docs" / "changelog.md").read_text("utf-8")
        text = text.replace(old, new)
    (tmp_path / "examples").mkdir()
    shutil.copy(ROOT / "examples" / "vitamin_a.csv", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    (page := tmp_path / "page.md").write_text(text, "utf-8")
    with warnings.catch_warnings(action="ignore"):
        assert len(outputs(page, capsys)) == len(programs(text))
