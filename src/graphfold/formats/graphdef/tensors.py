"""TensorProto to Tensor and back.

The elements are either raw bytes or a typed list. A list that is too short repeats its last value,
so a few bytes can describe a huge tensor, which is then never built.
"""

import math
from collections.abc import Sequence

import numpy as np

from graphfold.errors import ModelError
from graphfold.formats.graphdef.schema import Proto
from graphfold.formats.payloads import STUB_BYTES, Payloads, joined
from graphfold.ir import dtypes
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.tensor import ArrayTensor, Region, StoredTensor, Tensor, unpack
from graphfold.ops.graphdef.types import CODES, DTYPES
from graphfold.ops.inference import MAX_RANK

_MAX_SIZE = 2**58
"""More elements than this have more bytes than NumPy can count."""
_WRITTEN_IN_FULL = 2**16
"""Up to so many bytes, equal elements are not made a short list, which not every reader expands."""
_LISTS = {
    **dict.fromkeys([dtypes.INT8, dtypes.INT16, dtypes.INT32, dtypes.UINT8, dtypes.UINT16], ("int_val", "<i4")),
    **dict.fromkeys([dtypes.FLOAT16, dtypes.BFLOAT16], ("half_val", "<i4")),
    dtypes.FLOAT32: ("float_val", "<f4"),
    dtypes.FLOAT64: ("double_val", "<f8"),
    dtypes.COMPLEX64: ("scomplex_val", "<f4"),
    dtypes.COMPLEX128: ("dcomplex_val", "<f8"),
    dtypes.INT64: ("int64_val", "<i8"),
    dtypes.UINT32: ("uint32_val", "<u4"),
    dtypes.UINT64: ("uint64_val", "<u8"),
    dtypes.BOOL: ("bool_val", "?"),
    dtypes.STRING: ("string_val", "O"),
}


class RepeatedTensor(Tensor):
    """Some first elements, the last of which fills the rest."""

    def __init__(self, dtype: DType, shape: Sequence[int], first: Array) -> None:
        super().__init__(dtype, shape)
        self.first = first

    @property
    def stored_bytes(self) -> int:
        return self.dtype.bytes_for(self.first.size)

    def array(self) -> Array:
        return self.region(tuple(slice(0, dim) for dim in self.shape))

    def region(self, box: Region) -> Array:
        if self.first.size == 1:
            return np.broadcast_to(self.first.reshape(()), [cut.stop - cut.start for cut in box])
        positions = np.ravel_multi_index(np.ogrid[box], self.shape)
        return self.first.take(positions, mode="clip")

    def reshaped(self, shape: Sequence[int]) -> Tensor:
        return RepeatedTensor(self.dtype, shape, self.first)


def read(proto: Proto, payloads: Payloads, owner: str) -> Tensor | None:
    """None for a tensor that can only be passed on as it is."""
    dtype, shape = DTYPES.get(proto.dtype), tuple([dim.size for dim in proto.tensor_shape.dim])
    if len(shape) > MAX_RANK:
        raise ModelError(f"node {owner!r} holds a tensor of rank {len(shape):,}, and the limit is {MAX_RANK}")
    if shape and (min(shape) < 0 or math.prod(filter(None, shape)) > _MAX_SIZE):
        raise ModelError(f"node {owner!r} holds a tensor of the impossible shape {list(shape)}")
    if dtype is None or dtype.kind == "handle" or proto.tensor_shape.unknown_rank:
        return None
    data, size = proto.tensor_content, math.prod(shape)
    if not data or not size:
        return _listed(proto, dtype, shape, size)
    if dtype is dtypes.STRING:
        return None
    stored = payloads.find(data)
    found, needed = len(data) if stored is None else stored.nbytes, dtype.bytes_for(size)
    if found != needed:
        raise ModelError(f"node {owner!r} holds {found:,} bytes, but its shape {list(shape)} needs {needed:,}")
    if stored is not None and (stored.dtype, stored.shape) == (dtype, shape):  # A variable's value.
        return stored
    if isinstance(stored, StoredTensor):
        return StoredTensor(dtype, shape, stored.store, stored.offset)
    return ArrayTensor(unpack(data, dtype, shape), dtype)


def _listed(proto: Proto, dtype: DType, shape: tuple[int, ...], size: int) -> Tensor | None:
    if dtype not in _LISTS:
        return None
    field, stored = _LISTS[dtype]
    items = np.array(getattr(proto, field)[:], stored)
    if dtype.kind == "complex":
        items = items[: items.size // 2 * 2].view(dtype.numpy)
    elif field == "half_val":
        items = items.astype(np.uint16).view(dtype.numpy)
    elif field == "int_val":
        items = items.astype(dtype.numpy)
    if items.size >= size:
        return ArrayTensor(items[:size].reshape(shape), dtype)
    if not items.size:
        items = np.array([b""], object) if dtype is dtypes.STRING else np.zeros(1, dtype.numpy)
    if dtype is dtypes.STRING and size > STUB_BYTES:  # Strings are always compared and copied one by one.
        return None
    return RepeatedTensor(dtype, shape, items)


def write(proto: Proto, tensor: Tensor, payloads: Payloads) -> None:
    dtype = tensor.dtype
    proto.dtype = CODES[dtype]
    proto.tensor_shape.SetInParent()
    for size in tensor.shape:
        proto.tensor_shape.dim.add(size=size)
    if not tensor.size:
        return
    items = _as_list(tensor)
    if items is None:
        proto.tensor_content = payloads.stub(tensor) if tensor.nbytes >= STUB_BYTES else joined([tensor])
        return
    field, stored = _LISTS[dtype]
    if field == "half_val":
        items = items.view(np.uint16)
    getattr(proto, field).extend((items.view(stored) if dtype.kind == "complex" else items).tolist())


def _as_list(tensor: Tensor) -> Array | None:
    """The elements to list, where a list is needed or is shorter than the bytes."""
    if tensor.dtype is dtypes.STRING:
        return tensor.array().ravel()
    if isinstance(tensor, RepeatedTensor):
        return tensor.first
    if tensor.dtype not in _LISTS or (tensor.size > 1 and tensor.nbytes <= _WRITTEN_IN_FULL):
        return None
    first = np.array(tensor.head(min(tensor.size, 8)) if tensor.shape else tensor.array().reshape(1))
    bits = first[:1].tobytes()
    # A NaN would lose its payload on the way through a Python float.
    if first.tobytes() != bits * first.size or first[0] != first[0]:
        return None
    is_splat = tensor.size == first.size or all(piece.tobytes() == bits * piece.size for piece in tensor.pieces())
    return first[:1] if is_splat else None
