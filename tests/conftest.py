from pathlib import Path

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

matplotlib.use("Agg")
# No deadline, since the first example may wait for numba to compile.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """Other people's files, which are no part of the project."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the outside data is absent")
    return folder


def pytest_collection_modifyitems(items):
    """A case that samples with PyMC's steppers waits for PyTensor to compile it."""
    for item in items:
        if "pymc" in item.name.partition("[")[2]:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def no_word_of_compiling(monkeypatch):
    """What a test prints must not depend on whether numba's cache is warm."""
    monkeypatch.setattr("admg2pymc.runtime.linking.announce", lambda reason: None)
