"""Small arrays that broadcast against a value from its last axis, such as scales and shifts."""

import math
from collections.abc import Sequence

import numpy as np

from graphfold.ir import dims
from graphfold.ir.dims import Shape
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import Value
from graphfold.ir.memo import remembered
from graphfold.ir.tensor import SMALL_BYTES, Tensor

MAX_SIZE = 1 << 18
"""A larger constant is data, not a scale or a shift."""


def numbers(value: Value) -> Array | None:
    """The elements of a finite float constant."""
    tensor = value.tensor
    if tensor is None or not tensor.dtype.is_float or not 0 < tensor.size <= MAX_SIZE:
        return None
    return _few_numbers(tensor) if tensor.nbytes <= SMALL_BYTES else _numbers(tensor)


def _numbers(tensor: Tensor) -> Array | None:
    array = tensor.array().astype(np.float64)
    return compact(array) if math.isfinite(peak(array)) else None


_few_numbers = remembered(_numbers)


def narrowed(array: Array, dtype: DType) -> Array | None:
    """The array in this type, unless that overflows or, in half precision, rounds."""
    result = np.asarray(array).astype(dtype.numpy)
    is_close = (result.astype(np.float64) == array).all() if dtype.bits < 32 else math.isfinite(peak(result))
    return result if is_close else None


def peak(array: Array) -> float:
    """The largest magnitude, or NaN if there is one. `argmax` takes a third of the time of `max` on a vector."""
    if array.size <= 1:
        return abs(array.item()) if array.size else 0
    magnitudes = np.abs(array)
    return magnitudes.item(magnitudes.argmax())  # type: ignore[no-any-return]


def compact(array: Array) -> Array:
    """The smallest array that broadcasts to the same, bit for bit."""
    array = np.asarray(array)
    if array.size == 1:
        return array.reshape(())
    if array.size == array.shape[0] and abs(array.item(0) - array.item(-1)) > 0:
        return array
    for axis, size in enumerate(array.shape):
        if size > 1:
            rows = array.swapaxes(0, axis).view(np.int64)
            if rows.flat[0] == rows[-1].flat[0] and (rows == rows[0]).all():
                array = array.take([0], axis)
    leading = next((axis for axis, size in enumerate(array.shape) if size > 1), array.ndim)
    return array.reshape(array.shape[leading:])


def along(vector: Array, axis: int) -> Array:
    """A vector or a scalar, shaped to broadcast along an axis that counts from the end."""
    return vector.reshape(-1, *[1] * (-1 - axis)) if vector.ndim else vector


def as_vector(array: Array, axis: int, size: int) -> Array | None:
    """The inverse of `along`, at full length. None if the array varies along another axis."""
    if array.size == 1:
        return np.full(size, array.item())
    return array.reshape(size) if array.size == size and array.ndim >= -axis and array.shape[axis] == size else None


def with_rank(array: Array, rank: int) -> Array:
    return array.reshape((1,) * (rank - array.ndim) + array.shape)


def reshaped(array: Array, source: Shape | None, target: Shape | None) -> Array | None:
    """What broadcasts onto the same elements once a value is reshaped from `source` to `target`."""
    if array.size == 1:
        return array.reshape(())
    if source is None or target is None:
        return None
    array = compact(array)
    spanned = max((axis + 1 for axis, size in enumerate(array.shape) if size > 1), default=0)
    own = source[len(source) - array.ndim :]
    block, inner = dims.product(own[:spanned]), dims.product(own[spanned:])
    for end in range(1, len(target) + 1):
        repeats = dims.exact_quotient(inner, dims.product(target[end:]))
        if not isinstance(repeats, int) or not isinstance(block, int) or not block * repeats:
            continue
        for start in reversed(range(end)):
            size = dims.product(target[start:end])
            if isinstance(size, int) and 0 < size <= MAX_SIZE and size % (block * repeats) == 0:
                pattern = np.broadcast_to(array.reshape(array.shape[:spanned]), _ints(own[:spanned])).repeat(repeats)
                return np.resize(pattern, _ints([*target[start:end], *[1] * (len(target) - end)]))
        break
    return None


def _ints(sizes: Sequence[dims.Dim]) -> list[int]:
    return [size for size in sizes if isinstance(size, int)]


def fits(own: Sequence[int], shape: Shape | None) -> bool:
    """Whether an array of the first shape broadcasts to the second."""
    if not own:
        return True
    if shape is None or len(own) > len(shape):
        return False
    return own == shape[-len(own) :] or all(
        size in (1, full) for size, full in zip(own[::-1], shape[::-1], strict=False)
    )
