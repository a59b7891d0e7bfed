from pathlib import PurePosixPath

import pytest

from rollscope.files.bundle import File


@pytest.fixture
def file_of(tmp_path):
    """Makes a `File` with the given bytes or text."""

    def make(content, name="upload"):
        location = tmp_path / name
        location.write_bytes(content.encode() if isinstance(content, str) else content)
        return File(PurePosixPath(name), location)

    return make
