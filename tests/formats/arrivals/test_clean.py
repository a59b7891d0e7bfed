"""However sound files were packed, named or saved, they give the card and the actions of the original."""

import io
import pickle
import pickletools
import tarfile
from itertools import product
from pathlib import PurePosixPath

import pytest

from rollscope.errors import BadInput
from tests.formats.arrivals.resaving import TORCH_KINDS, resaved
from tests.formats.arrivals.specimens import MAKERS, behaviour, unzipped, zipped

pytestmark = pytest.mark.filterwarnings("ignore")


def finder(files):
    forks = {
        f"__MACOSX/Läufe/{PurePosixPath(n).with_name('._' + PurePosixPath(n).name)}": b"\0\5\26\7"
        for n in files
    }
    inside = {f"Läufe/{name}": data for name, data in files.items()}
    return {"Archive.zip": zipped({**inside, **forks, "Läufe/.DS_Store": b"\0\0\0\1Bud1"})}


def tarred(files):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz", compresslevel=1) as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(f"./{name}")
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return {"run.tar.gz": stream.getvalue()}


def renamed(change):
    def rename(files):
        paths = {PurePosixPath(name): data for name, data in files.items()}
        return {str(path.with_name(change(path))): data for path, data in paths.items()}

    return rename


def texts(change):
    suffixes = (".yml", ".yaml", ".json", ".csv")
    return lambda files: {
        name: change(data) if name.endswith(suffixes) else data for name, data in files.items()
    }


def unpacked(files):
    """Safari opens a zip as soon as it has been downloaded."""
    name = next(name for name in files if name.endswith(".zip"))
    rest = {other: data for other, data in files.items() if other != name}
    return rest | {f"{name[:-4]}/{member}": data for member, data in unzipped(files[name]).items()}


def other_numpy(data):
    """The pickle with NumPy 1's module names for NumPy 2's, and the reverse."""

    def swap(text):
        old, new = ("numpy._core", "numpy.core") if "numpy._core" in text else ("numpy.core", "numpy._core")
        return text.replace(old, new)

    if not data.startswith(b"\x80") or b"numpy" not in data:
        return data
    operations, pieces = list(pickletools.genops(data)), []
    ends = [start for _, _, start in operations[1:]] + [len(data)]
    for (operation, value, start), end in zip(operations, ends, strict=True):
        if operation.name == "GLOBAL":
            pieces.append(swap(data[start:end].decode()).encode())
        elif operation.name == "SHORT_BINUNICODE" and value.startswith("numpy."):
            pieces.append(pickle.SHORT_BINUNICODE + bytes([len(swap(value))]) + swap(value).encode())
        elif operation.name == "BINBYTES" and b"ray.rllib" in value:
            inner = other_numpy(value)
            pieces.append(pickle.BINBYTES + len(inner).to_bytes(4, "little") + inner)
        elif operation.name != "FRAME":
            pieces.append(data[start:end])
    return b"".join(pieces)


WAYS = {
    "finder": finder,
    "windows": lambda files: {
        "RUN.ZIP": zipped({name.replace("/", "\\"): data for name, data in files.items()})
    },
    "tar": tarred,
    "nested": lambda files: {f"Mes essais/été 2/run (1)/{name}": data for name, data in files.items()},
    "loose": lambda files: {PurePosixPath(name).name: data for name, data in files.items()},
    "second-download": renamed(lambda path: f"{path.stem} (2){path.suffix}"),
    "accents": renamed(lambda path: f"mon été {path.name}"),
    "upper-case": renamed(lambda path: path.stem + path.suffix.upper()),
    "no-extension": renamed(lambda path: "model" if path.suffix == ".zip" else path.stem),
    "bom-crlf": texts(lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")),
    "utf-16": texts(lambda data: data.decode().encode("utf-16")),
    "other-numpy": lambda files: {name: other_numpy(data) for name, data in files.items()},
}

# These layouts tie their files together by name alone, so losing the names must stop the run.
TIED_BY_NAME = [("rllib-1.0", "no-extension"), ("rllib-module", "loose"), ("mlagents-ckpt", "no-extension")]


@pytest.mark.parametrize(("kind", "way"), TIED_BY_NAME)
def test_files_that_lost_their_ties_are_refused(kind, way, specimens, bring):
    with pytest.raises(BadInput):
        bring(WAYS[way](specimens(kind).files), {}).require_ready()


@pytest.mark.parametrize(
    ("kind", "way"),
    [
        # A third of the pairs already has every kind and every way several times.
        pytest.param(kind, way, marks=[pytest.mark.slow] * bool((row + column) % 3))
        for (row, kind), (column, way) in product(enumerate(MAKERS), enumerate(WAYS))
        if (kind, way) not in TIED_BY_NAME
    ],
)
def test_packed_or_renamed(kind, way, specimens, original, bring, cache):
    specimen = specimens(kind)
    # CleanRL records the environment only in its folder's name.
    lost = {"recorded env": None} if (kind, way) == ("cleanrl", "loose") else {}
    assert behaviour(bring(WAYS[way](specimen.files), specimen.answers), cache) == original(kind) | lost


@pytest.mark.parametrize("loose", [False, True])
@pytest.mark.parametrize("kind", [kind for kind in MAKERS if kind.startswith("sb3")])
def test_a_zip_that_the_browser_unpacked(kind, loose, specimens, original, bring, cache):
    files = unpacked(specimens(kind).files)
    assert behaviour(bring(WAYS["loose"](files) if loose else files, {}), cache) == original(kind)


@pytest.mark.parametrize("way", ["cuda", "module.", "_orig_mod.", "_orig_mod.module."])
@pytest.mark.parametrize("kind", TORCH_KINDS)
def test_saved_from_a_gpu_or_a_wrapper(kind, way, specimens, original, bring, cache):
    specimen = specimens(kind)
    files = resaved(specimen, cuda=True) if way == "cuda" else resaved(specimen, prefix=way)
    assert behaviour(bring(files, specimen.answers), cache) == original(kind)


@pytest.mark.parametrize("precision", ["half", "bfloat16"])
@pytest.mark.parametrize("kind", TORCH_KINDS)
def test_half_precision_acts_like_its_values_in_single(kind, precision, specimens, bring, cache):
    specimen = specimens(kind)
    half = resaved(specimen, lambda tensor: getattr(tensor, precision)())
    single = resaved(specimen, lambda tensor: getattr(tensor, precision)().float())
    assert behaviour(bring(half, specimen.answers), cache) == behaviour(
        bring(single, specimen.answers), cache
    )
