import pytest

from rollscope.curves import find_curves
from rollscope.files.bundle import bundle_of


@pytest.fixture
def curves_in(tmp_path):
    """Finds the curves among files given as {name: bytes or text}."""

    def find(files):
        locations = {name: tmp_path / str(number) for number, name in enumerate(files)}
        for name, content in files.items():
            locations[name].write_bytes(content.encode() if isinstance(content, str) else content)
        return find_curves(bundle_of(locations))

    return find
