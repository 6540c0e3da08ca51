"""Constant scales and shifts: reading them off nodes, composing them, and writing them back.

Their numbers are float64 arrays that broadcast against the value from the last axis, so a fold
rounds once, when it stores its result.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from graphfold.ir.coefficients import along, compact, fits, narrowed, numbers, peak
from graphfold.ir.dims import Shape
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import Node, Value
from graphfold.ops.families.elementwise import Add, BiasAdd, Div, Mul, Neg, Sub
from graphfold.ops.families.fused import Normalization
from graphfold.ops.families.linear import BatchNorm, Convolution
from graphfold.ops.families.matmul import MatMul
from graphfold.ops.op import Op
from graphfold.passes.analysis import rounding
from graphfold.passes.analysis.rounding import LARGE_SHIFT
from graphfold.rewrite.rewriter import Rewriter

STEP_FAMILIES = (Mul, Div, Add, Sub, Neg, BatchNorm)
_MAX_SCALE = 2.0**24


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
        return self.shift is None or peak(self.shift) <= LARGE_SHIFT

    def then(self, later: Affine) -> Affine:
        scale, shift = self.scale, self.shift
        if later.scale is not None:
            scale = later.scale if scale is None else scale * later.scale
            shift = None if shift is None else shift * later.scale
        if later.shift is not None:
            shift = later.shift if shift is None else shift + later.shift
        return Affine(scale, shift)

    def can_join(self, later: Affine, *, in_sum: bool = False) -> bool:
        """Whether the two shifts may become one. `in_sum` says that this one is added to a long sum."""
        if self.shift is None or later.shift is None:
            return True
        moved = self.shift if later.scale is None else self.shift * later.scale
        if rounding.loses_addend(moved, later.shift, in_sum=in_sum):
            return False
        # A large shift that is taken back, as in (x + 2**23) - 2**23, is there to round x.
        return self.can_spread or not np.any(
            (abs(self.shift) > LARGE_SHIFT) & (abs(moved + later.shift) * LARGE_SHIFT < abs(moved))
        )

    def varies_along(self, *axes: int) -> bool:
        """The axes count from the end."""
        return any(part.ndim >= -axis and part.shape[axis] > 1 for part in self.parts for axis in axes)

    def fits(self, shape: Shape | None) -> bool:
        """Whether it applies to a value of this shape without broadcasting it."""
        scale, shift = self.scale, self.shift
        return (scale is None or fits(scale.shape, shape)) and (shift is None or fits(shift.shape, shape))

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
    if (operands := node.split_constant()) is None:
        return None
    x, constant = operands
    if x.dtype is not dtype or not fits(constant.static_shape or (), x.shape):
        return None
    is_reversed = x is node.inputs[1]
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
