"""A tensor gives the same elements whole, by regions and in pieces, however it was derived."""

import numpy as np
import pytest

from graphfold.formats.stores import MemoryStore
from graphfold.ir import dtypes, tensor
from graphfold.ir.comparing import same_elements, uniform_element
from graphfold.ir.tensor import ArrayTensor, StoredTensor

ARRAY = np.arange(6 * 1 * 40 * 300, dtype=np.float32).reshape(6, 1, 40, 300)
DERIVATIONS = {
    "stored": lambda x: x,
    "transposed": lambda x: x.transposed((3, 1, 0, 2)),
    "reshaped": lambda x: x.transposed((0, 1, 3, 2)).reshaped((12, 6000)),
    "squeezed": lambda x: x.transposed((2, 1, 0, 3)).reshaped((40, 6, 300, 1)).transposed((2, 3, 0, 1)),
}


class Plain:
    def __init__(self, array):
        self.array = array

    def transposed(self, perm):
        return Plain(self.array.transpose(perm))

    def reshaped(self, shape):
        return Plain(self.array.reshape(shape))


@pytest.mark.parametrize("piece_bytes", [256, 5000, 1 << 20])
@pytest.mark.parametrize("derive", DERIVATIONS.values(), ids=DERIVATIONS)
def test_pieces_regions_and_head(derive, piece_bytes, monkeypatch):
    monkeypatch.setattr(tensor, "PIECE_BYTES", piece_bytes)
    derived = derive(StoredTensor(dtypes.FLOAT32, ARRAY.shape, MemoryStore(ARRAY.tobytes()), 0))
    expected = derive(Plain(ARRAY)).array
    box = tuple(slice(size // 3, size) for size in expected.shape)
    assert b"".join(derived.chunks()) == expected.tobytes()
    assert np.array_equal(derived.region(box), expected[box])
    assert np.array_equal(derived.head(70), expected.ravel()[:70])


@pytest.mark.parametrize("name", ["int4", "uint2", "float6_e2m3fn"])
def test_narrow_elements_are_packed_and_unpacked(name):
    dtype = dtypes.BY_NAME[name]
    array = np.array([1, 0, 2, 3, 1]).astype(dtype.numpy)
    packed = tensor.pack(array, dtype)
    assert len(packed) == dtype.bytes_for(5)
    assert np.array_equal(tensor.unpack(packed, dtype, [5]), array)


def test_one_last_element_tells_tensors_apart():
    zeros = np.zeros(400_000, np.float32)
    other = zeros.copy()
    other[-1] = -0.0
    assert same_elements(ArrayTensor(zeros), ArrayTensor(zeros.copy()))
    assert not same_elements(ArrayTensor(zeros), ArrayTensor(other))
    assert (uniform_element(ArrayTensor(zeros)), uniform_element(ArrayTensor(other))) == (0, None)
