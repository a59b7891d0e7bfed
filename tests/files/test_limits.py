"""Small files that stand for vast or endless data are refused quickly.

Each is read in a process of its own with little memory, since a failure would be a crash or a hang.
"""

import gzip
import io
import pickle
import struct
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
import pytest

from rollscope.errors import BadInput
from rollscope.files import limits
from rollscope.files.arrays import read_npy
from rollscope.files.bundle import bundle_of, gather
from rollscope.files.pickles import unpickle
from rollscope.files.rebuilders import REBUILDERS
from rollscope.files.text import read_text, read_yaml

READER = """
import resource, sys
from pathlib import Path
from rollscope.errors import BadInput
from rollscope.files import arrays, bundle, pickles, text

mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + (256 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
readers = {".yml": text.read_yaml, ".json": text.read_json, ".npz": arrays.read_npz}
try:
    for file in bundle.gather([Path(sys.argv[1])]):
        readers.get(file.name.suffix, pickles.read_pickle)(file)
    print("was read")
except BadInput as error:
    print(error)
"""

DEEP_TUPLE = b")" + pickle.TUPLE1 * 300_000
DOUBLED_TUPLE = b")" + (pickle.DUP + pickle.TUPLE2) * 80
MEGABYTE = pickle.BINUNICODE + struct.pack("<I", 1 << 20) + b"x" * (1 << 20)
BYTE_ARRAY = b"cnumpy.core.numeric\n_frombuffer\n(C\x01xcnumpy\ndtype\nVu1\n\x85RK\x01\x85VC\ntR"
TENSOR = b"ctorch._utils\n_rebuild_tensor_v2\n"


def expanded_tensor(count):
    return TENSOR + b"(" + BYTE_ARRAY + b"K\x00I%d\n\x85K\x00\x85tR." % count


def arrays_in_arrays(depth, inside_first):
    """Memo 0 makes an array, 1 is the object type, and 2 and 3 are the two arrays in hand."""
    start = b"cnumpy.core.multiarray\n_reconstruct\nq\x00cnumpy\ndtype\nVO\n\x85Rq\x01"
    fill = b"(K\x01K\x01\x85h\x01\x89]%batb"
    if inside_first:
        return start + b"Nq\x02" + (b"0h\x00)R" + fill % b"h\x02" + b"q\x02") * depth + b"."
    return start + b"h\x00)Rq\x02" + (b"h\x02" + fill % b"h\x00)Rq\x02" + b"0") * depth + b"."


def nested_loads(depth):
    data = b"N."
    for _ in range(depth):
        data = b"ctorch.storage\n_load_from_bytes\nB" + struct.pack("<I", len(data)) + data + b"\x85R."
    return data


def aliases(line):
    return "a0: &a0 {x: 1}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {line.replace('@', f'*a{n}')}\n" for n in range(60)
    )


def zipped(members, method=zipfile.ZIP_DEFLATED, declared=None):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
        if declared is not None:
            archive.infolist()[0].file_size = declared
    return stream.getvalue()


def zeros_declared_small(name):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open(name, "w") as member:
            for _ in range(300):
                member.write(bytes(1 << 20))
        archive.infolist()[0].file_size = 100
    return stream.getvalue()


def zips_in_zips(depth):
    data = b"N."
    for _ in range(depth):
        data = zipped({"inner": data})
    return data


def tar_of_zeros(kind, size):
    info = tarfile.TarInfo("x")
    info.type, info.size = kind, size
    return gzip.compress(info.tobuf(tarfile.GNU_FORMAT)) + gzip.compress(bytes(1 << 20)) * 400


def tar_entry(kind, content=b""):
    info = tarfile.TarInfo("x")
    info.type, info.size = kind, len(content)
    return info.tobuf(tarfile.GNU_FORMAT) + content + bytes(-len(content) % 512)


def pax(fields):
    """The extended header alone."""
    info = tarfile.TarInfo("x")
    info.pax_headers = fields
    return info.tobuf(tarfile.PAX_FORMAT)[:-512]


def tar_gz(*entries, times=1):
    return gzip.compress(b"".join(entries), 1) * times + gzip.compress(bytes(1024))


FOLDER = tar_entry(tarfile.DIRTYPE)
SPARSE = {"GNU.sparse.major": "1", "GNU.sparse.minor": "0"}
DOUBLED_FROZENSET = b"(\x91" + b"q\x000(h\x00K\x01\x86h\x00K\x02\x86\x91" * 60

CASES = {
    "deep-list.pkl": (lambda: b"]" * 100_000 + b"a" * 99_999 + b".", "nested more than"),
    "deep-key.pkl": (lambda: b"}" + DEEP_TUPLE + b"Ns.", "a key of more than"),
    "deep-set.pkl": (lambda: b"(" + DEEP_TUPLE + pickle.FROZENSET + b".", "a key of more than"),
    "doubled-key.pkl": (lambda: b"(" + DOUBLED_TUPLE + b"Nd.", "a key of more than"),
    "doubled-set.pkl": (lambda: b"cbuiltins\nset\n]" + DOUBLED_TUPLE + b"a\x85R.", "a key of more than"),
    "doubled-frozenset.pkl": (lambda: b"(" + (DOUBLED_FROZENSET + b"N") * 2 + b"d.", "a key of more than"),
    "long-key.pkl": (
        lambda: b"(" + pickle.dumps(1 << 8_000_000, 2)[2:-1] + b"q\x00N" + b"h\x00N" * 100_000 + b"d.",
        "a key of more than",
    ),
    "doubled.pkl": (lambda: DOUBLED_TUPLE + b".", "repeats its own parts"),
    "doubled-records.pkl": (lambda: b"cm\nC\nq\x00Nq\x01" + b"h\x00h\x012\x86Rq\x01" * 80 + b".", "repeats"),
    "doubled-entry.pkl": (lambda: BYTE_ARRAY + b"K\x00" + DOUBLED_TUPLE + b"s.", "not a dictionary"),
    "loop.pkl": (lambda: b"]2a.", "contains itself"),
    "copies.pkl": (
        lambda: b"c_codecs\nencode\nq\x00" + MEGABYTE + b"\x85q\x01" + b"h\x00h\x01R" * 5000 + b".",
        "expands to far more",
    ),
    "names.pkl": (lambda: MEGABYTE + b"q\x00" + b"h\x00h\x00\x93" * 5000 + b".", "expands to far more"),
    "bytes.pkl": (lambda: b"cbuiltins\nbytes\nI8000000000\n\x85R.", "not bytes"),
    "length.pkl": (lambda: pickle.BYTEARRAY8 + struct.pack("<Q", 1 << 33) + b".", "cut off"),
    "huge-tensor.pkl": (lambda: expanded_tensor(1 << 40), "larger than the limit of 4 GiB"),
    "expanded-tensor.pkl": (lambda: expanded_tensor(1 << 30), "expands to far more"),
    "tensor-chain.pkl": (
        lambda: TENSOR + b"q\x00" + b"h\x00(" * 60_000 + BYTE_ARRAY + b"K\x00K\x01\x852tR" * 60_000 + b".",
        "was read",
    ),
    "arrays-outward.pkl": (lambda: arrays_in_arrays(100_000, True), "nested too deeply"),
    "arrays-inward.pkl": (lambda: arrays_in_arrays(100_000, False), "nested too deeply"),
    "loads.pkl": (lambda: nested_loads(50), "nested too deeply"),
    "aliases.yml": (lambda: aliases("[@, @]"), "repeats its own parts"),
    "merges.yml": (lambda: aliases("{<<: [@, @]}"), "repeats its own parts"),
    "loop.yml": (lambda: "&a [*a]", "contains itself"),
    "deep.yml": (lambda: "- " * 100_000, "nested too deeply"),
    "deep.json": (lambda: "[" * 100_000, "nested too deeply"),
    "large.zip": (lambda: zipped({"x": b"0"}, declared=9 * limits.GIB), "more than 8 GiB"),
    "large.npz": (lambda: zipped({"x.npy": b"0"}, declared=5 * limits.GIB), "more than 4 GiB"),
    "understated.npz": (lambda: zeros_declared_small("x.npy"), "damaged"),
    "bzip2.npz": (lambda: zipped({"x.npy": b"0"}, zipfile.ZIP_BZIP2), "other than Deflate"),
    "members.zip": (lambda: zipped(dict.fromkeys(map(str, range(50_001)), b""), 0), "more than 50,000 files"),
    "name.zip": (lambda: zipped({"a/" * 20_000 + "x": b""}), "a name of more than"),
    "nested.zip": (lambda: zips_in_zips(20), "4 archives deep"),
    "large.tar.gz": (lambda: tar_of_zeros(tarfile.REGTYPE, 9 * limits.GIB), "more than 8 GiB"),
    "long-header.tar.gz": (lambda: tar_of_zeros(tarfile.GNUTYPE_LONGNAME, 400 << 20), "damaged"),
    "long-number.tar.gz": (lambda: tar_gz(pax({"a": "1" * 500_000}), FOLDER), "damaged"),
    "overlap.tar.gz": (lambda: tar_gz(tar_entry(tarfile.XHDTYPE, b"2 " * 400_000 + b"="), FOLDER), "damaged"),
    "many-headers.tar.gz": (lambda: tar_gz(pax({"a": "b" * 1_000_000}), FOLDER, times=400), "damaged"),
    "global-header.tar.gz": (
        lambda: tar_gz(
            tarfile.TarInfo.create_pax_global_header(dict.fromkeys(map(str, range(50_000)), "")),
            FOLDER * 5000,
        ),
        "damaged",
    ),
    "sparse-map.tar.gz": (
        lambda: tar_gz(pax(SPARSE), tar_entry(tarfile.REGTYPE, b"9999999999\n" + b"999\n" * 9_000_000)),
        "damaged",
    ),
}


@pytest.mark.skipif(sys.platform != "linux", reason="memory is capped by Linux's means")
@pytest.mark.parametrize("name", CASES)
def test_under_a_memory_cap(name, file_of):
    make, outcome = CASES[name]
    command = [sys.executable, "-c", READER, file_of(make(), name).location]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert outcome in result.stdout


def test_a_pickle_of_too_many_objects(monkeypatch):
    monkeypatch.setattr(limits, "PICKLE_OPERATIONS", 1000)
    assert unpickle(pickle.dumps([None] * 900), "f") == [None] * 900
    with pytest.raises(BadInput, match="too many"):
        unpickle(pickle.dumps([None] * 1100), "f")


@pytest.mark.parametrize("build", [dict.fromkeys, frozenset])
def test_colliding_keys_use_up_a_pickles_time(build, monkeypatch):
    compared = []

    class Key(bytes):
        def __hash__(self):
            return 0

        def __eq__(self, other):
            compared.append(None)
            return self is other

    # A clock on which only comparing keys takes time.
    monkeypatch.setattr("time.thread_time", lambda: len(compared) / 1000)
    monkeypatch.setitem(REBUILDERS, "builtins.complex", lambda *_: Key())
    with pytest.raises(BadInput, match="more than 120 s"):
        unpickle(pickle.dumps(build(complex(n) for n in range(5000))), "f")
    assert len(compared) < 1500**2


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_honest_pickles_fit_in_what_their_size_allows(protocol, monkeypatch):
    monkeypatch.setattr(limits, "COPIED_BYTES", 0)
    steps = [{"obs": np.zeros(2, "f4"), "reward": np.float32(n), "done": np.bool_(n)} for n in range(500)]
    ours = unpickle(pickle.dumps([steps, np.ones(100_000)], protocol), "f")
    assert ours[0][-1]["reward"] == 499 and ours[1].sum() == 100_000


def test_limits_count_all_archives_together(file_of, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1500)
    location = file_of(zipped({"x": bytes(1000)})).location
    assert len(bundle_of({"a": location})) == 1
    with pytest.raises(BadInput, match="b unpacks to more"):
        bundle_of({"a": location, "b": location})


def test_too_many_loose_files(file_of, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MEMBERS", 2)
    for name in "abc":
        file_of(b"", name)
    with pytest.raises(BadInput, match="more than 2 files"):
        gather([tmp_path])


@pytest.mark.parametrize(
    ("read", "limit"), [(read_text, "TEXT_BYTES"), (read_yaml, "YAML_BYTES"), (read_npy, "TENSOR_BYTES")]
)
def test_a_file_past_its_size_limit(read, limit, file_of):
    file = file_of(b"")
    with file.location.open("wb") as stream:
        stream.truncate(getattr(limits, limit) + 1)
    with pytest.raises(BadInput, match="larger than"):
        read(file)
