import os
import signal
import subprocess
import sys

import pytest

# The run would spend its whole budget. It says when its first batch of tasks is done.
ENDLESS = """
import concurrent.futures, contextlib, sys
import admg2pymc as ap
from admg2pymc.inference.mcmc import run

run._progress = lambda *_: print("running", flush=True) or ("", None)
graph = "Z -> X -> Y; X <-> Y"
with concurrent.futures.ProcessPoolExecutor(2) if sys.argv[1] == "pool" else contextlib.nullcontext() as pool:
    ap.score(graph, ap.simulate(graph, random_seed=1), target_mcse=1e-6, executor=pool)
"""


@pytest.mark.skipif(os.name != "posix", reason="signals a process group")
@pytest.mark.parametrize("workers", ["none", "pool"])
def test_ctrl_c_stops_a_run_and_leaves_no_process(workers):
    child = subprocess.Popen(
        [sys.executable, "-c", ENDLESS, workers],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits "ignore"
    )
    try:
        assert child.stdout.readline() == "running\n"
        os.killpg(child.pid, signal.SIGINT)
        errors = child.communicate(timeout=120)[1]
    finally:
        child.kill()
    assert errors.rstrip().endswith("KeyboardInterrupt")
    with pytest.raises(ProcessLookupError):
        os.killpg(child.pid, 0)
