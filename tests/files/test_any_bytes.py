"""Whatever a reader is given, it returns a result or raises the project's own error."""

import contextlib
import io
import os
import pickle
import tarfile
import zipfile
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from rollscope.curves import find_curves
from rollscope.errors import BadInput
from rollscope.files.arrays import is_npy, is_npz, parse_npy, read_npy, read_npz
from rollscope.files.bundle import bundle_of
from rollscope.files.numbers import parse_number
from rollscope.files.pickles import is_pickle, is_torch_file, mentions, read_pickle, unpickle
from rollscope.files.text import read_json, read_yaml

seeded = settings(
    max_examples=int(os.environ.get("ROLLSCOPE_FUZZ_EXAMPLES", 60)),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
keys = st.text(max_size=5) | st.integers() | st.tuples(st.integers(), st.booleans())
values = st.recursive(
    st.none() | keys | st.floats(allow_nan=False) | st.binary(max_size=5) | st.frozensets(keys, max_size=3),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(keys, inner),
    max_leaves=12,
)
edits = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 4), st.binary(max_size=4)), min_size=1, max_size=3)


def written(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def write_zip(stream):
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("run/é.pkl"), pickle.dumps([1, 2]))
        archive.writestr(zipfile.ZipInfo("run/config.yml"), "a: 1\n" * 9, zipfile.ZIP_DEFLATED)


def write_tar(stream, mode):
    with tarfile.open(fileobj=stream, mode=mode) as archive:
        info = tarfile.TarInfo("run/é.pkl")
        info.size = 2
        archive.addfile(info, io.BytesIO(b"N."))


@cache
def samples():
    state = {"w": torch.ones(2, 3).T, "n": np.arange(3), "o": np.array([None, {1}]), "s": np.float32(1)}
    log = {"timesteps": np.arange(2), "results": np.ones((2, 3))}
    return {
        "pickle 0": pickle.dumps(state, 0),
        "pickle 5": pickle.dumps(state, 5),
        "torch zip": written(lambda to: torch.save(state, to)),
        "torch legacy": written(lambda to: torch.save(state, to, _use_new_zipfile_serialization=False)),
        "npy": written(lambda to: np.save(to, state["o"])),
        "npz": written(lambda to: np.savez_compressed(to, **log)),
        "zip": written(write_zip),
        "tar": written(lambda to: write_tar(to, "w"))[:2048],
        "tar.bz2": written(lambda to: write_tar(to, "w:bz2")),
        "yaml": b"a: &a !!python/tuple [1, 2.5]\nb: {<<: {c: *a}, d: !!python/object:m.C {e: 2001-01-01}}\n",
        "json lines": b'{"timesteps_total": 1, "env_runners": {"episode_return_mean": 2.5}}\n' * 2,
        "table": b'step;episode_reward\n1.000;"2,5"\n2.000;-3\n',
        "monitor": b'#{"t_start": 1.5, "env_id": "A-v0"}\nr,l,t\n1.0,5,0.1\n2.0,6,0.2\n',
        "pairs": b"10:1.5\n20:2.5\n30:-1\n",
    }


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", samples())
@seeded
@given(edits=edits)
def test_edited_files(kind, file_of, edits):
    data = bytearray(samples()[kind])
    for place, length, replacement in edits:
        start = int(place * len(data))
        data[start : start + length] = replacement
    try:
        bundle = bundle_of({"upload": file_of(bytes(data)).location})
    except BadInput:
        return
    for file in bundle:
        assert sum(check(file) for check in (is_pickle, is_torch_file, is_npy, is_npz)) <= 1
        for read in (read_pickle, read_npy, read_npz, read_json, read_yaml, lambda file: mentions(file, "w")):
            with contextlib.suppress(BadInput):
                read(file)
    for curve in find_curves(bundle).curves:
        assert len(curve.steps) == len(curve.values) > 0
        assert np.isfinite(curve.values).all() and (np.diff(curve.steps) >= 0).all()


@seeded
@given(values, st.integers(0, 5))
def test_any_plain_value_comes_back(value, protocol):
    assert unpickle(pickle.dumps(value, protocol), "f") == value


@seeded
@given(
    arrays.arrays(
        arrays.floating_dtypes() | arrays.integer_dtypes() | arrays.boolean_dtypes(),
        arrays.array_shapes(min_dims=0, min_side=0, max_side=3),
    ),
    st.integers(0, 5),
)
def test_any_array_comes_back(array, protocol):
    np.testing.assert_array_equal(unpickle(pickle.dumps(array.T, protocol), "f"), array.T)
    np.testing.assert_array_equal(parse_npy(written(lambda to: np.save(to, array.T)), "f"), array.T)


@seeded
@given(st.floats(allow_nan=False, allow_infinity=False))
def test_any_number_comes_back_under_either_mark(number):
    for text in (repr(number), f"{number:,}"):
        assert parse_number(text, ".") == number
        assert parse_number(text.translate(str.maketrans(".,", ",.")), ",") == number
