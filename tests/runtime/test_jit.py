import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import admg2pymc

PACKAGE = Path(admg2pymc.__file__).parent
JIT = "from admg2pymc.runtime.jit import"
FILES = {
    "constants": "FACTOR = 1\n",
    "leaf": f"{JIT} step\nfrom admg2pymc.constants import FACTOR\n@step\ndef leaf(x): return FACTOR * x + 1\n",
    "middle": f"{JIT} step\nfrom admg2pymc import leaf\n@step\ndef middle(x): return leaf.leaf(x)\n",
    "top": f"{JIT} entry_point\nfrom admg2pymc.middle import middle\n@entry_point\ndef top(x): return middle(x)\n",
}


@pytest.mark.parametrize(("edited", "expected"), [("leaf", "12"), ("constants", "21")])
def test_an_edit_to_a_callee_reaches_a_warm_cache(tmp_path, edited, expected):
    copy = shutil.copytree(PACKAGE, tmp_path / "admg2pymc", ignore=shutil.ignore_patterns("__pycache__"))
    for name, source in FILES.items():
        (copy / f"{name}.py").write_text(source)

    def value_and_cache_hits():
        code = "from admg2pymc.top import top; print(top(10), len(top.stats.cache_hits))"
        return subprocess.check_output([sys.executable, "-B", "-c", code], cwd=tmp_path, text=True).split()

    assert value_and_cache_hits()[0] == "11"
    assert value_and_cache_hits() == ["11", "1"]
    (copy / f"{edited}.py").write_text(FILES[edited].replace("1", "2"))
    assert value_and_cache_hits()[0] == expected


def test_no_kernel_is_cached_in_any_other_way():
    cached = [
        path.name for path in PACKAGE.rglob("*.py") if re.search(r"cache=True", path.read_text("utf-8"))
    ]
    assert cached == ["jit.py"]


def test_a_kernel_runs_where_no_cache_can_be_written_and_says_why_it_waits(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "admg2pymc", ignore=shutil.ignore_patterns("__pycache__"))
    for name, source in FILES.items():
        (copy / f"{name}.py").write_text(source)
    (copy / "__pycache__").touch()  # a file in each folder's place stops root too
    blocked = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(copy / "__pycache__"))
    code = "from admg2pymc import top, runtime\nwith runtime.clock.watching(): print(top.top(10))"
    run = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | blocked, capture_output=True, text=True
    )
    assert (run.stdout, run.stderr.count("compiling kernels")) == ("11\n", 1)
