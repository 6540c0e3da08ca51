"""Constant scales and shifts: reading them off nodes, composing them, and writing them back.

Their numbers are float64 arrays that broadcast against the value from the last axis, so a fold
rounds once, when it stores its result.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from graphfold.ir import dims
from graphfold.ir.dims import Shape
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import Node, Value
from graphfold.ir.memo import remembered
from graphfold.ir.tensor import SMALL_BYTES, Tensor
from graphfold.ops.families.elementwise import Add, BiasAdd, Div, Mul, Neg, Sub
from graphfold.ops.families.fused import Normalization
from graphfold.ops.families.linear import BatchNorm, Convolution
from graphfold.ops.families.matmul import MatMul
from graphfold.ops.op import Op
from graphfold.rewrite.rewriter import Rewriter

STEP_FAMILIES = (Mul, Div, Add, Sub, Neg, BatchNorm)
MAX_SIZE = 1 << 18
"""A larger constant is data, not a scale or a shift."""
_MAX_SCALE = 2.0**24
_MAX_SHIFT = 256.0
"""x + shift is exact near its root. Spread over a sum it has the shift's rounding error, here 3e-5."""


class Affine:
    """x * scale + shift. None is no operation at all, unlike adding 0, which clears a -0."""

    __slots__ = ("_is_moderate", "parts", "scale", "shift")

    def __init__(self, scale: Array | None = None, shift: Array | None = None) -> None:
        self.scale, self.shift = scale, shift
        self.parts = [] if scale is None else [scale]
        if shift is not None:
            self.parts.append(shift)
        self._is_moderate = True if scale is None else None

    def __iter__(self) -> Iterator[Array | None]:
        return iter((self.scale, self.shift))

    @property
    def is_moderate(self) -> bool:
        """The scale may move to another place in a product without overflow or underflow."""
        if self._is_moderate is None:
            self._is_moderate = 1 / _MAX_SCALE <= peak(self.parts[0]) <= _MAX_SCALE
        return self._is_moderate

    @property
    def is_uniform_scale(self) -> bool:
        return self.shift is None and self.scale is not None and self.scale.ndim == 0

    @property
    def is_positive(self) -> bool:
        return self.scale is None or bool((self.scale > 0).all())

    @property
    def can_spread(self) -> bool:
        """What follows may be applied to x and to the shift apart."""
        return self.shift is None or peak(self.shift) <= _MAX_SHIFT

    def then(self, later: Affine) -> Affine:
        scale, shift = self.scale, self.shift
        if later.scale is not None:
            scale = later.scale if scale is None else scale * later.scale
            shift = None if shift is None else shift * later.scale
        if later.shift is not None:
            shift = later.shift if shift is None else shift + later.shift
        return Affine(scale, shift)

    def cancels(self, later: Affine) -> bool:
        """Whether `later` takes back a large shift, as in (x + 2**23) - 2**23, which rounds x."""
        if self.shift is None or later.shift is None or self.can_spread:
            return False
        moved = self.shift if later.scale is None else self.shift * later.scale
        return bool(((abs(self.shift) > _MAX_SHIFT) & (abs(moved + later.shift) * _MAX_SHIFT < abs(moved))).any())

    def varies_along(self, *axes: int) -> bool:
        """The axes count from the end."""
        return any(part.ndim >= -axis and part.shape[axis] > 1 for part in self.parts for axis in axes)

    def fits(self, shape: Shape | None) -> bool:
        """Whether it applies to a value of this shape without broadcasting it."""
        scale, shift = self.scale, self.shift
        return (scale is None or _fits(scale.shape, shape)) and (shift is None or _fits(shift.shape, shape))

    def mapped(self, function: Callable[[Array, float], Array | None]) -> Affine | None:
        """With each part rearranged by a function that also gets the part's neutral number."""
        parts = []
        for part, neutral in zip(self, (1.0, 0.0), strict=True):
            moved = None if part is None else function(part, neutral)
            if moved is None and part is not None:
                return None
            parts.append(None if moved is None else compact(moved))
        return Affine(*parts)


class Step(NamedTuple):
    """A node that scales or shifts one value, and keeps its shape."""

    node: Op
    x: Value
    change: Affine

    @property
    def input(self) -> Value:
        """What the node reads now, which is not `x` once that is replaced."""
        return next(value for value in self.node.inputs if value.tensor is None)


def as_step(node: Node) -> Step | None:
    if not isinstance(node, STEP_FAMILIES):
        return None
    dtype = node.output.dtype
    if dtype is None or not dtype.is_float:
        return None
    if isinstance(node, Neg):
        return Step(node, node.x, Affine(np.array(-1.0))) if node.x.tensor is None else None
    if isinstance(node, BatchNorm):
        change = _of_batch_norm(node) if node.x.tensor is None else None
        return None if change is None else Step(node, node.x, change)
    if len(node.inputs) != 2:
        return None
    x, constant = node.inputs
    is_reversed = constant.tensor is None
    if is_reversed:
        x, constant = constant, x
    if (
        constant.tensor is None
        or x.tensor is not None
        or x.dtype is not dtype
        or not _fits(constant.tensor.shape, x.shape)
    ):
        return None
    array = numbers(constant)
    if array is None:
        return None
    if isinstance(node, Div):
        return None if is_reversed or np.count_nonzero(array) < array.size else Step(node, x, Affine(1 / array))
    if isinstance(node, Sub):
        return Step(node, x, Affine(np.array(-1.0), array) if is_reversed else Affine(None, -array))
    return Step(node, x, Affine(array) if isinstance(node, Mul) else Affine(None, array))


def statistics(node: BatchNorm) -> list[Array] | None:
    """The scale, offset, mean and variance of a batch norm that is an affine map, shaped to broadcast."""
    axis, rank = node.channel_axis, node.output.rank
    if not node.is_inference or axis is None or rank is None or rank < 2 or any(v.uses for v in node.outputs[1:]):
        return None
    vectors = [numbers(value) for value in node.inputs[1:5] if value.rank == 1]
    found = [along(vector, axis - rank) for vector in vectors if vector is not None]
    return found if len(found) == 4 else None


def _of_batch_norm(node: BatchNorm) -> Affine | None:
    found = statistics(node)
    if found is None:
        return None
    scale, offset, mean, variance = found
    scale = scale / np.sqrt(variance + node.epsilon)
    return Affine(scale, offset - mean * scale) if np.isfinite(scale).all() else None


def is_sum(value: Value) -> bool:
    """Whether it comes out of a long sum, so that its last digits and the sign of its zeros are rounding."""
    return isinstance(value.producer, (Convolution, MatMul, Normalization))


def has_no_negative_zero(value: Value) -> bool:
    """Or only one that is rounding."""
    step = as_step(value.producer)
    if step is None:
        return is_sum(value)
    return is_sum(step.x) or (step.change.shift is not None and bool(step.change.shift.all()))


# Writing


def node_count(change: Affine) -> int:
    return 1 if _is_subtraction(change) else len(change.parts)


def stored_bytes(change: Affine, dtype: DType) -> int:
    return dtype.bytes_for(sum(part.size for part in change.parts))


def can_write(rw: Rewriter, change: Affine, dtype: DType) -> bool:
    return rw.supports(Mul, dtype) and all(narrowed(part, dtype) is not None for part in change.parts)


def write(rw: Rewriter, x: Value, change: Affine, dtype: DType | None = None) -> Value:
    """`dtype` is needed where that of x is not known."""
    dtype = dtype or x.dtype
    assert dtype is not None
    scale, shift = (None if part is None else part.astype(dtype.numpy) for part in change)
    if shift is not None and _is_subtraction(change):
        return rw.make(Sub, rw.constant(shift), x)
    if scale is not None:
        x = rw.make(Mul, x, rw.constant(scale))
    if shift is None:
        return x
    channels = x.shape[-1] if x.shape is not None and len(x.shape) > 1 else None
    if is_sum(x) and shift.ndim <= 1 and isinstance(channels, int) and rw.supports(BiasAdd, x.dtype):
        return rw.make(BiasAdd, x, rw.constant(np.broadcast_to(shift, channels)))
    return rw.make(Add, x, rw.constant(shift))


def _is_subtraction(change: Affine) -> bool:
    return change.shift is not None and change.scale is not None and change.scale.ndim == 0 and change.scale == -1


# Arrays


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
    if array.size == 1:
        return abs(array.item())  # type: ignore[no-any-return]
    magnitudes = np.abs(array)
    return magnitudes.item(magnitudes.argmax())  # type: ignore[no-any-return]


def compact(array: Array) -> Array:
    """The smallest array that broadcasts to the same, bit for bit."""
    array = np.asarray(array)
    if array.size == 1:
        return array.reshape(())
    if array.size == array.shape[0] and array.item(0) != array.item(-1) == array.item(-1):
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


def _fits(own: Sequence[int], shape: Shape | None) -> bool:
    if not own:
        return True
    if shape is None or len(own) > len(shape):
        return False
    return own == shape[-len(own) :] or all(
        size in (1, full) for size, full in zip(own[::-1], shape[::-1], strict=False)
    )
