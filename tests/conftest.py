import os
from pathlib import Path

import pytest

FIXTURES = Path(__file__).resolve().parents[2] / "shared" / "fixtures"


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


@pytest.fixture(autouse=True)
def data_dir(tmp_path, monkeypatch):
    """No test touches the user's own data folder."""
    folder = tmp_path / "rollscope-data"
    monkeypatch.setitem(os.environ, "ROLLSCOPE_DATA_DIR", str(folder))
    return folder
