"""Archives as people make them, and the bundles that they become."""

import gc
import io
import os
import stat
import tarfile
import unicodedata
import zipfile
from pathlib import PurePosixPath

import numpy as np
import pytest

from rollscope.errors import BadInput
from rollscope.files.bundle import bundle_of, gather, nearest
from rollscope.files.links import STAND_IN

RUN = {"run/model.pkl": b"weights" * 100, "run/réglages/config.yml": b"lr: 1"}


def zipped(members, method=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return stream.getvalue()


def tarred(members, mode="w", extra=(), **options):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=mode, **options) as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
        for info in extra:
            archive.addfile(info)
    return stream.getvalue()


def from_finder():
    """Decomposed UTF-8 names without the flag that says UTF-8, beside resource forks."""
    name = unicodedata.normalize("NFD", "réglages").encode()
    stand_in = "x" * len(name)
    members = {path.replace("réglages", stand_in): data for path, data in RUN.items()}
    clutter = {"run/": b"", "run/.DS_Store": b"x", "__MACOSX/run/._model.pkl": b"x"}
    return zipped(members | clutter).replace(stand_in.encode(), name)


def from_windows():
    members = {name.replace("/", "\\"): data for name, data in RUN.items()}
    return zipped(members | {"run\\": b"", "run\\Thumbs.db": b"x"})


@pytest.fixture
def contents(file_of):
    def unpack(data, name="a"):
        bundle = bundle_of({name: file_of(data).location})
        return {str(file.name).removeprefix(f"{name}/"): file.read() for file in bundle}

    return unpack


@pytest.mark.parametrize(
    "make",
    [
        lambda: zipped(RUN),
        lambda: zipped(RUN, zipfile.ZIP_STORED),
        from_finder,
        from_windows,
        lambda: tarred(RUN, format=tarfile.GNU_FORMAT),
        lambda: tarred(
            {f"./{name}": data for name, data in RUN.items()} | {"./run/._model.pkl": b"x"}, "w:gz"
        ),
        lambda: tarred(RUN, "w:bz2"),
        lambda: tarred(RUN, "w:xz"),
    ],
    ids=["zip", "stored", "Finder", "Windows", "tar", "macOS tar.gz", "tar.bz2", "tar.xz"],
)
def test_every_kind_of_archive_gives_the_same_files(make, contents):
    assert contents(make()) == RUN


def test_large_members_arrive_whole(contents):
    members = {"big": np.random.default_rng(0).bytes(3 << 20)}
    assert contents(tarred(members)) == contents(zipped(members)) == members


def test_an_archive_in_an_archive_is_a_folder(contents):
    assert contents(tarred({"logs/ppo.zip": zipped({"data": b"{}"})}, "w:gz")) == {"logs/ppo.zip/data": b"{}"}


def test_torch_and_npz_files_stay_whole(contents):
    for data in (zipped({"m/data.pkl": b"N.", "m/version": b"3"}), zipped({"x.npy": b""})):
        assert contents(data) == {"a": data}


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_no_name_leads_out_of_the_folder(pack, tmp_path, file_of):
    names = ["../../up", str(tmp_path / "absolute"), "..\\..\\back", "x/../../inner", "new\nline"]
    bundle = bundle_of({"a": file_of(pack(dict.fromkeys(names, b"x"))).location})
    assert len(bundle) == len(names)
    for file in bundle:
        assert file.name.parts[0] == "a" and ".." not in file.name.parts and str(file).isprintable()
        assert str(file.location.resolve().parent) == os.path.realpath(file.scratch.name)
    assert not (tmp_path / "absolute").exists()


def test_links_in_archives_are_never_followed(contents, tmp_path):
    outside = tmp_path / "outside"
    outside.write_text("private")
    special = []
    for kind in (tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE):
        special.append(tarfile.TarInfo(f"link{len(special)}"))
        special[-1].type, special[-1].linkname = kind, str(outside)
    link = zipfile.ZipInfo("link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    assert contents(tarred(RUN, extra=special)) == RUN | {"link0": STAND_IN, "link1": STAND_IN}
    assert contents(zipped(RUN | {link: str(outside)})) == RUN | {"link": STAND_IN}
    assert contents(zipped(RUN | {link: "run/model.pt"})) == RUN


def test_a_damaged_archive_stays_one_file(contents):
    stored = tarred(RUN, "w:gz", compresslevel=0)
    for data in (
        zipped(RUN)[:-30],
        zipped(RUN, zipfile.ZIP_STORED).replace(b"weights", b"Weights", 1),
        tarred(RUN)[:1000],
        tarred(RUN, "w:gz")[:-30],
        stored.replace(b"weights", b"Weights", 1),
        b"BZh9 is only text",
        b"\x1f\x8b is not gzip",
    ):
        assert contents(data) == {"a": data}


def test_passwords_and_rare_methods_are_named(contents):
    locked = bytearray(zipped({"x": b"1"}))
    locked[locked.rindex(b"PK\x01\x02") + 8] |= 1
    with pytest.raises(BadInput, match="password"):
        contents(bytes(locked))
    with pytest.raises(BadInput, match="other than Deflate"):
        contents(zipped(RUN, zipfile.ZIP_BZIP2))


def test_unpacked_files_last_as_long_as_they_are_used(file_of):
    file = bundle_of({"a": file_of(zipped(RUN)).location}).get("a/run/model.pkl")
    gc.collect()
    assert file.read() == RUN["run/model.pkl"]
    location = file.location
    del file
    gc.collect()
    assert not location.exists()


def test_gathering_a_folder(tmp_path):
    for name in ("run/a/Model.PT", "run/a/stats.pkl", "run/b/stats.pkl", "run/.git/HEAD"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    os.mkfifo(tmp_path / "run/pipe")
    bundle = gather([tmp_path / "run"])
    assert [str(file) for file in bundle] == ["run/a/Model.PT", "run/a/stats.pkl", "run/b/stats.pkl"]
    [model] = bundle.named("*.pt")
    assert str(bundle.full_path(model)) == str(tmp_path / "run/a/Model.PT")
    assert nearest(bundle.named("stats.pkl"), model.name) == [bundle.get("run/a/stats.pkl")]
    assert len(bundle.under(PurePosixPath("run/b"))) == 1
    loose = gather([tmp_path / "run/a/stats.pkl", tmp_path / "run/b/stats.pkl"])
    assert [file.read() for file in loose] == [b"run/a/stats.pkl", b"run/b/stats.pkl"]


def test_links_on_disk_are_followed_as_far_as_is_allowed(tmp_path):
    for name in ("run/model_9.pt", "other/secret"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(name)
    links = {"file": "../other/secret", "folder": "../other", "gone": "../nothing", "loop": "loop"}
    # Second names, and ways back to where the walk began.
    links |= {"latest.pt": "model_9.pt", "above": "..", "../other/back": "../run"}
    for name, target in links.items():
        (tmp_path / "run" / name).symlink_to(target)

    def gathered(*allowed):
        return {
            file.name.relative_to("run").as_posix(): file.read()
            for file in gather([tmp_path / "run"], *allowed)
        }

    always = {"model_9.pt": b"run/model_9.pt", "gone": STAND_IN, "loop": STAND_IN}
    assert gathered() == always | {"file": b"other/secret", "folder/secret": b"other/secret"}
    confined = gathered(lambda path: path.resolve().is_relative_to(tmp_path / "run"))
    assert confined == always | {"file": STAND_IN, "folder": STAND_IN}


def test_paths_that_cannot_be_gathered(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for paths, cause in [
        ([], "No files"),
        ([tmp_path / "absent"], "does not exist"),
        ([tmp_path / ("x" * 300)], "does not exist"),
        ([tmp_path / "pipe"], "pipe"),
    ]:
        with pytest.raises(BadInput, match=cause):
            gather(paths)
