import gc
import os
import random
import sys
from pathlib import Path

import pytest

FIXTURES = Path(__file__).resolve().parents[2] / "shared" / "fixtures"

# Before NumPy loads, here and in every process that a test starts. The tests keep all cores busy, and a
# thread that waits for one spins.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")


def pytest_collection():
    """The test modules import millions of objects that live to the end, which the collector need not walk."""
    gc.disable()


def pytest_collection_modifyitems(items):
    """Long files start early, or one process would still be at them when the others have finished."""
    items.sort(key=lambda item: not item.nodeid.startswith(("tests/test_manual", "tests/workers/test_ray")))


def pytest_collection_finish():
    gc.freeze()
    gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """A network that a test or its fixtures make has the same weights in every run."""
    random.seed(0)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(0)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(0)


@pytest.fixture(scope="session")
def fixtures():
    """The real checkpoints that lie beside the checkout."""
    if not FIXTURES.is_dir():
        pytest.skip("the real checkpoints are not at ../shared/fixtures")
    return FIXTURES


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    """One cache for the whole session, so that a GP is solved once."""
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="session")
def door_cache(fixtures, tmp_path_factory):
    """With the door GP solved, which takes so long that all of pytest's processes share it."""
    from tests import door

    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "door-cache"
    folder.mkdir(exist_ok=True)
    door.solve(fixtures, folder, "mean")
    return folder


@pytest.fixture(autouse=True)
def data_dir(tmp_path, monkeypatch):
    """No test touches the user's own data folder."""
    folder = tmp_path / "rollscope-data"
    monkeypatch.setitem(os.environ, "ROLLSCOPE_DATA_DIR", str(folder))
    return folder
