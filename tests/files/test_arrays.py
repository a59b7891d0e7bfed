import io

import numpy as np
import pytest
from numpy.lib import format as npy

from rollscope.errors import BadInput
from rollscope.files.arrays import is_npy, is_npz, parse_npy, read_npy, read_npz
from rollscope.files.records import Record

BLOCK = np.arange(24.0).reshape(2, 3, 4)
ARRAYS = {
    "plain": BLOCK,
    "fortran": np.asfortranarray(BLOCK),
    "big_endian": BLOCK.astype(">f4"),
    "half": BLOCK.astype("f2"),
    "scalar": np.array(True),
    "empty": np.empty((0, 2)),
    "text": np.array(["a", "été"]),
    "fields": np.array([(1, 2.5)], "i4,f8"),
}


def written(array, version=None):
    stream = io.BytesIO()
    npy.write_array(stream, array, version)
    return stream.getvalue()


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("name", ARRAYS)
def test_npy(name, version, file_of):
    file = file_of(written(ARRAYS[name], version))
    assert is_npy(file) and not is_npz(file)
    np.testing.assert_array_equal(read_npy(file), ARRAYS[name], strict=True)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(save, file_of):
    stream = io.BytesIO()
    save(stream, **ARRAYS, paths=np.array([{"obs": BLOCK}, range(3)], object))
    file = file_of(stream.getvalue())
    assert is_npz(file) and not is_npy(file)
    arrays = read_npz(file)
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(arrays[name], array, strict=True)
    np.testing.assert_array_equal(arrays["paths"][0]["obs"], BLOCK)
    assert isinstance(arrays["paths"][1], Record), "objects pass through the restricted unpickler"


def test_a_shape_that_the_file_cannot_hold_is_refused():
    with pytest.raises(BadInput, match="cut off"):
        parse_npy(written(BLOCK)[:-1], "x.npy")
    for shape, cause in [((10**12,), "cut off"), ((-1,), "impossible shape")]:
        stream = io.BytesIO()
        npy.write_array_header_1_0(stream, {"descr": "<f8", "fortran_order": False, "shape": shape})
        with pytest.raises(BadInput, match=cause):
            parse_npy(stream.getvalue() + bytes(16), "x.npy")
