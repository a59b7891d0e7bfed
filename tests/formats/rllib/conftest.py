import shutil
import zipfile
from pathlib import Path

import pytest

DATA = Path(__file__).parents[2] / "data" / "rllib"


@pytest.fixture
def copy(fixtures, tmp_path):
    """A real trial in a folder that the test may change."""

    def copied(name, to=None):
        target = tmp_path / (to or name)
        shutil.copytree(fixtures / "rllib" / name, target, ignore=shutil.ignore_patterns("reference.*"))
        for path in (target, *target.rglob("*")):
            path.chmod(0o700)
        return target

    return copied


@pytest.fixture
def unpack(tmp_path):
    def unpacked(name):
        with zipfile.ZipFile(DATA / f"{name}.zip") as archive:
            archive.extractall(tmp_path)
        return tmp_path / Path(name).name

    return unpacked
