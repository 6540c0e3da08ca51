"""Constant tensors, whose elements are read or computed only when someone asks.

A large tensor is never needed whole: `region` gives a box of it and `chunks` gives its bytes a
piece at a time, so memory does not grow with the weights.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

import numpy as np

from graphfold.ir import dtypes
from graphfold.ir.dtypes import Array, DType

type Region = tuple[slice, ...]
"""A box: one slice per axis, each with a start and a stop and no step."""

PIECE_BYTES = 1 << 20
"""Small enough to stay in the cache from one step to the next."""
_COLUMN_PIECES = 32
_VAST_BYTES = 64 << 20
SMALL_BYTES = 64 << 10
"""Up to this size, computing a tensor now is cheaper than remembering how to."""


class Tensor:
    """An immutable tensor. Subclasses say where the elements come from."""

    reads_columns = False
    """Any region of it may take a pass over all that is stored, so its pieces are large."""
    depth = 0
    """How many deferred computations lie between this tensor and stored elements."""

    def __init__(self, dtype: DType, shape: Sequence[int]) -> None:
        self.dtype = dtype
        self.shape = tuple(shape)
        self.size = math.prod(shape)
        self.nbytes = dtype.bytes_for(self.size)

    @property
    def stored_bytes(self) -> int:
        """What it takes in a file, which a compact encoding can make less than `nbytes`."""
        return self.nbytes

    @property
    def is_vast(self) -> bool:
        """A short encoding describes it, but reading all its elements could take for ever."""
        return self.nbytes > _VAST_BYTES and self.stored_bytes < self.nbytes // 16

    def array(self) -> Array:
        """All elements. The caller must not write to them."""
        raise NotImplementedError

    def region(self, box: Region) -> Array:
        return self.array()[box] if box else self.array()

    def head(self, count: int) -> Array:
        """The first elements in row-major order."""
        axis = next(axis for axis in reversed(range(len(self.shape))) if math.prod(self.shape[axis:]) >= count)
        rows = -(-count // math.prod(self.shape[axis + 1 :]))
        box = (*[slice(0, 1)] * axis, slice(0, rows), *(slice(0, dim) for dim in self.shape[axis + 1 :]))
        return self.region(box).reshape(-1)[:count]

    def boxes(self) -> Iterable[Region]:
        """Regions of a bounded size that cover it in row-major order."""
        limit = PIECE_BYTES * (_COLUMN_PIECES if self.reads_columns else 1)
        if self.nbytes <= limit or self.dtype.bits < 8:
            return [tuple(slice(0, dim) for dim in self.shape)]
        return _boxes(self.shape, limit * 8 // self.dtype.bits)

    def pieces(self) -> Iterator[Array]:
        return map(self.region, self.boxes())

    def chunks(self) -> Iterator[bytes | memoryview]:
        """The little-endian, packed bytes of a tensor that is not of strings."""
        return (pack(piece, self.dtype) for piece in self.pieces())

    def reshaped(self, shape: Sequence[int]) -> Tensor:
        if self.nbytes <= SMALL_BYTES:
            return ArrayTensor(self.array().reshape(shape), self.dtype)
        return _Reshaped(self, shape)

    def transposed(self, perm: Sequence[int]) -> Tensor:
        back = [perm.index(axis) for axis in range(len(perm))]
        shape = [self.shape[axis] for axis in perm]

        def compute(box: Region) -> Array:
            return _contiguous(self.region(tuple(box[axis] for axis in back)).transpose(perm))

        tensor = deferred(self.dtype, shape, compute, [self])
        tensor.reads_columns |= tensor.depth > 0 and perm[0] != 0
        return tensor

    def cropped(self, starts: Sequence[int], shape: Sequence[int]) -> Tensor:
        def compute(box: Region) -> Array:
            return self.region(tuple(slice(cut.start + at, cut.stop + at) for cut, at in zip(box, starts, strict=True)))

        return deferred(self.dtype, shape, compute, [self])

    def broadcast_region(self, box: Region) -> Array:
        """The part of this tensor that broadcasts onto `box` of a larger one."""
        own = box[len(box) - len(self.shape) :]
        return self.region(tuple(slice(0, 1) if dim == 1 else cut for dim, cut in zip(self.shape, own, strict=True)))


class ArrayTensor(Tensor):
    def __init__(self, array: Array, dtype: DType | None = None) -> None:
        self.dtype = dtype or dtypes.of(array)
        self.shape = array.shape
        self.size = array.size
        self.nbytes = self.dtype.bytes_for(self.size)
        self._array = array

    def array(self) -> Array:
        return self._array

    def head(self, count: int) -> Array:
        return self._array.flat[:count]


class Store(Protocol):
    """Bytes that stay where they are, usually in a file."""

    def read(self, offset: int, length: int) -> bytes | memoryview: ...


class StoredTensor(Tensor):
    """A range of little-endian, packed bytes."""

    def __init__(self, dtype: DType, shape: Sequence[int], store: Store, offset: int) -> None:
        super().__init__(dtype, shape)
        self.store = store
        self.offset = offset

    def array(self) -> Array:
        return unpack(self.store.read(self.offset, self.nbytes), self.dtype, self.shape)

    def head(self, count: int) -> Array:
        return unpack(self.store.read(self.offset, self.dtype.bytes_for(count)), self.dtype, (count,))

    def region(self, box: Region) -> Array:
        if self.nbytes <= SMALL_BYTES or self.dtype.bits < 8:
            return super().region(box)
        shape, start, last = [cut.stop - cut.start for cut in box], 0, 0
        for cut, dim in zip(box, self.shape, strict=True):
            start, last = start * dim + cut.start, last * dim + cut.stop - 1
        if last + 1 - start == math.prod(shape):  # Its elements lie side by side.
            return StoredTensor(self.dtype, shape, self.store, self.offset + self.dtype.bytes_for(start)).array()
        rows, rest = box[0], box[1:]
        row_bytes = self.nbytes // self.shape[0]
        step = max(1, PIECE_BYTES // row_bytes)
        result = np.empty(shape, self.dtype.numpy)
        for first in range(rows.start, rows.stop, step):
            count = min(step, rows.stop - first)
            offset = self.offset + first * row_bytes
            block = result[first - rows.start :][:count]
            if row_bytes > PIECE_BYTES:
                block[0] = StoredTensor(self.dtype, self.shape[1:], self.store, offset).region(rest)
            else:
                whole_rows = StoredTensor(self.dtype, (count, *self.shape[1:]), self.store, offset).array()
                block[...] = whole_rows[(slice(None), *rest)]
        return result

    def chunks(self) -> Iterator[bytes | memoryview]:
        for start in range(0, self.nbytes, PIECE_BYTES):
            yield self.store.read(self.offset + start, min(PIECE_BYTES, self.nbytes - start))

    def reshaped(self, shape: Sequence[int]) -> Tensor:
        return StoredTensor(self.dtype, shape, self.store, self.offset)


class _Deferred(Tensor):
    def __init__(self, dtype: DType, shape: Sequence[int], compute: Callable[[Region], Array], depth: int) -> None:
        super().__init__(dtype, shape)
        self._compute = compute
        self.depth = depth

    def array(self) -> Array:
        return self.region(tuple(slice(0, dim) for dim in self.shape))

    def region(self, box: Region) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self._compute(box), self.dtype.numpy)


class _Reshaped(Tensor):
    def __init__(self, base: Tensor, shape: Sequence[int]) -> None:
        super().__init__(base.dtype, shape)
        self._base: Tensor = base._base if isinstance(base, _Reshaped) else base
        self.depth = self._base.depth + 1
        self._keeps_axes = [dim for dim in shape if dim != 1] == [dim for dim in self._base.shape if dim != 1]
        self.reads_columns = self._base.reads_columns or not self._keeps_axes

    def array(self) -> Array:
        return self._base.array().reshape(self.shape)

    def region(self, box: Region) -> Array:
        if not self._keeps_axes:
            return super().region(box)
        cuts = (cut for cut, dim in zip(box, self.shape, strict=True) if dim != 1)
        part = self._base.region(tuple(slice(0, 1) if dim == 1 else next(cuts) for dim in self._base.shape))
        return part.reshape([cut.stop - cut.start for cut in box])

    def head(self, count: int) -> Array:
        return self._base.head(count)

    def pieces(self) -> Iterator[Array]:
        return self._base.pieces()


_MAX_DEPTH = 12
_FAR_STRIDE = 1024
_TILE = 32


def deferred(
    dtype: DType, shape: Sequence[int], compute: Callable[[Region], Array], sources: Sequence[Tensor]
) -> Tensor:
    """The tensor whose regions `compute` makes from `sources`, run when it is written out."""
    # A tensor that reads two deferred ones counts both, or a chain of such could cost 2**n.
    tensor = _Deferred(dtype, shape, compute, 1 + sum(source.depth for source in sources))
    tensor.reads_columns = any(source.reads_columns for source in sources)
    if tensor.nbytes <= SMALL_BYTES or tensor.depth > _MAX_DEPTH:
        return ArrayTensor(tensor.array(), dtype)
    return tensor


def concatenated(tensors: Sequence[Tensor], axis: int) -> Tensor:
    """Of tensors that are not empty."""
    ends = list(itertools.accumulate(tensor.shape[axis] for tensor in tensors))

    def compute(box: Region) -> Array:
        pieces = []
        for tensor, start, end in zip(tensors, [0, *ends], ends, strict=False):
            cut = slice(max(box[axis].start, start) - start, min(box[axis].stop, end) - start)
            if cut.start < cut.stop:
                pieces.append(tensor.region((*box[:axis], cut, *box[axis + 1 :])))
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis)

    # Each element comes from one part, so only the costliest counts.
    costliest, shape = max(tensors, key=lambda part: (part.reads_columns, part.depth)), tensors[0].shape
    return deferred(costliest.dtype, (*shape[:axis], ends[-1], *shape[axis + 1 :]), compute, [costliest])


def _contiguous(view: Array) -> Array:
    """NumPy copies a transposed matrix a whole row at a time, which misses the cache on every element."""
    if view.ndim < 2 or view.strides[-1] < _FAR_STRIDE or view.nbytes <= SMALL_BYTES:
        return view
    result = np.empty(view.shape, view.dtype)
    for start in range(0, view.shape[-1], _TILE):
        result[..., start : start + _TILE] = view[..., start : start + _TILE]
    return result


def _boxes(shape: tuple[int, ...], limit: int) -> Iterator[Region]:
    """Boxes of at most `limit` elements that cover `shape` in row-major order."""
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= limit)
    step = limit // math.prod(shape[axis + 1 :])
    inner = tuple(slice(0, dim) for dim in shape[axis + 1 :])
    for outer in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], step):
            yield (*(slice(i, i + 1) for i in outer), slice(start, min(start + step, shape[axis])), *inner)


def unpack(data: bytes | memoryview, dtype: DType, shape: Sequence[int]) -> Array:
    if dtype.bits >= 8:
        return np.frombuffer(data, dtype.numpy).reshape(shape)
    bits = np.unpackbits(np.frombuffer(data, np.uint8), count=math.prod(shape) * dtype.bits, bitorder="little")
    return np.packbits(bits.reshape(-1, dtype.bits), axis=1, bitorder="little").view(dtype.numpy).reshape(shape)


def pack(array: Array, dtype: DType) -> memoryview:
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    if dtype.bits < 8:
        bits = np.unpackbits(data[:, None], axis=1, count=dtype.bits, bitorder="little")
        data = np.packbits(bits, bitorder="little")
    return data.data
