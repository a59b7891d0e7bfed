from functools import cache as remembered
from itertools import count

import pytest

from rollscope.checkpoints.checkpoint import load
from rollscope.errors import BadInput
from rollscope.files.bundle import bundle_of
from rollscope.workspace.workspace import Workspace
from tests.formats.arrivals.specimens import MAKERS, behaviour, write


@pytest.fixture(scope="session")
def specimens(fixtures):
    return remembered(lambda kind: MAKERS[kind](fixtures))


@pytest.fixture(scope="session")
def original(specimens, tmp_path_factory, cache):
    """The behaviour of a specimen as its framework left it."""

    def original(kind):
        root = tmp_path_factory.mktemp("original")
        write(specimens(kind).files, root)
        return behaviour(load([root], specimens(kind).answers), cache)

    return remembered(original)


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("store"), inline=True) as workspace:
        yield workspace


@pytest.fixture(params=["disk", "upload"])
def bring(request, tmp_path_factory, workspace):
    """The checkpoint that files make up: from a folder, or sent by a browser and read back from the store."""
    library, numbers, scratch = workspace.library, count(), tmp_path_factory.mktemp("brought")

    def bring(files, answers):
        root = scratch / str(next(numbers))
        if request.param == "disk":
            write(files, root)
            return load([root], answers)
        for earlier in (*workspace.store.library.entries(), *workspace.store.library.shared_files()):
            library.delete(getattr(earlier, "id", None) or earlier.hash)
        received = write({str(index): data for index, data in enumerate(files.values())}, root)
        added = library.add(bundle_of(dict(zip(files, received.values(), strict=True))))
        if len(added.entries) != 1 or added.problems:
            raise BadInput(f"{len(added.entries)} checkpoints. {' '.join(added.problems)}")
        return library.checkpoint(added.entries[0].id).answering(answers)

    return bring
