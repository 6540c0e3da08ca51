"""The ops that a scale or a shift can change places with, and what it becomes on their other side."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphfold.ir.coefficients import MAX_SIZE, reshaped, with_rank
from graphfold.ir.dims import Shape
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Node, Value
from graphfold.ops.axes import inverse
from graphfold.ops.families.elementwise import Relu
from graphfold.ops.families.fused import LeakyRelu, PRelu
from graphfold.ops.families.generating import ShapeOf
from graphfold.ops.families.linear import AveragePool, GlobalAveragePool, MaxPool
from graphfold.ops.families.reducing import ReduceMean, ReduceSum
from graphfold.ops.families.reshaping import Reshaping, Transpose
from graphfold.ops.families.selecting import Concat, Gather, Pad, Split
from graphfold.ops.families.slicing import Slice
from graphfold.ops.op import Op
from graphfold.ops.spans import span_taken
from graphfold.passes.analysis.affine import Affine

FAMILIES = (
    *(Reshaping, Transpose, Split, Concat, Slice, Gather, Pad),
    *(Relu, LeakyRelu, PRelu, ReduceMean, ReduceSum, MaxPool, AveragePool, GlobalAveragePool),
)
_MAX_SIBLINGS = 16


class Part(NamedTuple):
    """A run of positions along one axis."""

    axis: int
    start: int
    stop: int


def data_uses(value: Value) -> list[Node]:
    """A reader for each use of the value's elements. Past a few, not all of them."""
    if len(value.uses) == 1:
        ((reader, places),) = value.uses.items()
        return [] if isinstance(reader, ShapeOf) else [reader] * min(len(places), _MAX_SIBLINGS + 1)
    readers = (reader for reader, places in value.uses.items() if not isinstance(reader, ShapeOf) for _ in places)
    return list(itertools.islice(readers, _MAX_SIBLINGS + 1))


def upstream(value: Value, change: Affine) -> tuple[Value, Affine, bool] | None:
    """The input of the value's producer, the change there, and whether its other readers are unaffected."""
    node = value.producer
    if not isinstance(node, Op):
        return None
    moved: Affine | None = None
    if isinstance(node, Reshaping):
        moved = _reshaped(change, value.shape, node.x.shape)
    elif isinstance(node, Transpose):
        moved = _transposed(change, node.perm and inverse(node.perm))
    elif isinstance(node, Split):
        parts = _parts(node.outputs, node.position)
        moved = None if parts is None else _widened(change, parts[value.index], node.x.shape)
    elif (part := _part_taken(node)) is not None and _is_disjoint(node, part):
        shape = node.x.shape or ()
        moved = _reshaped(change, value.shape, (*shape[: part.axis], part.stop - part.start, *shape[part.axis + 1 :]))
        moved = moved and _widened(moved, part, shape)
        return None if moved is None else (node.x, moved, True)
    elif _commutes(node, change):
        moved = change
    return None if moved is None else (node.x, moved, False)


def downstream(node: Node, value: Value, change: Affine) -> list[tuple[Value, Affine]] | None:
    """The node's results, each with what it lacks if its input `value` lacks the change."""
    if isinstance(node, Concat):
        parts = _parts(node.data, node.position)
        moved = None if parts is None else _widened(change, parts[node.data.index(value)], node.output.shape)
    elif not isinstance(node, Op) or not node.inputs or value is not node.x:
        return None
    elif isinstance(node, Split):
        shares = split_among(node.outputs, node.position, change)
        return None if shares is None else list(zip(node.outputs, shares, strict=True))
    elif isinstance(node, Reshaping):
        moved = _reshaped(change, value.shape, node.output.shape)
    elif isinstance(node, Transpose):
        moved = _transposed(change, node.perm)
    else:
        moved = change if _commutes(node, change) else None
    return None if moved is None else [(node.output, moved)]


def split_among(values: Sequence[Value], axis: int | None, change: Affine) -> list[Affine] | None:
    """The share of the change for each of some values that lie side by side."""
    rank = values[0].rank
    if axis is None or rank is None or len(values) > _MAX_SIBLINGS:
        return None
    if not change.varies_along(axis - rank):
        return [change] * len(values)
    parts = _parts(values, axis)
    if parts is None or any(part.start == part.stop for part in parts):
        return None
    if any(with_rank(array, rank).shape[axis] not in (1, parts[-1].stop) for array in change.parts):
        return None  # The parts of an invalid Split don't add up to its input.
    shares = [change.mapped(lambda array, _, part=part: _narrowed(array, part, rank)) for part in parts]  # type: ignore[misc]
    return [share for share in shares if share is not None]


def _commutes(node: Op, change: Affine) -> bool:
    """Whether the op gives the same result with the change in front of it as behind it."""
    scales_up = change.shift is None and change.is_positive
    if isinstance(node, (Relu, LeakyRelu, PRelu)):
        return scales_up
    is_uniform, rank = all(part.ndim == 0 for part in change.parts), node.output.rank
    if isinstance(node, (ReduceMean, ReduceSum)):
        return is_uniform and scales_up
    if isinstance(node, (Slice, Gather)) and is_uniform:
        return isinstance(node, Slice) or node.wraps  # Elsewhere, an index out of range may give 0.
    if rank is None:
        return False
    if isinstance(node, Slice):
        return node.cuts is not None and not change.varies_along(*(axis - rank for axis in node.cuts))
    if isinstance(node, Pad):
        padded = [axis - rank for axis, pair in enumerate(node.amounts or [(1, 1)] * rank) if pair != (0, 0)]
        return not change.varies_along(*padded) and (node.mode != "constant" or (node.fill == 0 and scales_up))
    if isinstance(node, (MaxPool, AveragePool, GlobalAveragePool)):
        if len(node.outputs) > 1 or change.varies_along(*(a - rank for a in range(rank) if a != node.channel_axis)):
            return False
        if isinstance(node, GlobalAveragePool):
            return change.can_spread
        return scales_up if isinstance(node, AveragePool) else change.is_positive and node.sliding is not None
    return False


def _reshaped(change: Affine, source: Shape | None, target: Shape | None) -> Affine | None:
    return change.mapped(lambda array, _: reshaped(array, source, target))


def _transposed(change: Affine, perm: Sequence[int] | None) -> Affine | None:
    return change.mapped(lambda array, _: with_rank(array, len(perm)).transpose(perm)) if perm else None


def _parts(values: Sequence[Value], axis: int | None) -> list[Part] | None:
    if axis is None or len(values) > _MAX_SIBLINGS:
        return None
    parts, start = [], 0
    for value in values:
        size = None if value.shape is None else value.shape[axis]
        if not isinstance(size, int):
            return None
        parts.append(Part(axis, start, start + size))
        start += size
    return parts


def _part_taken(node: Node) -> Part | None:
    """The run of its input that a Slice or a Gather takes, where that is known in numbers."""
    if not isinstance(node, (Slice, Gather)) or (span := span_taken(node)) is None:
        return None
    whole, axis, start, stop = span
    size = (whole.shape or ())[axis]
    if isinstance(start, int) and isinstance(stop, int) and isinstance(size, int) and 0 <= start <= stop <= size:
        return Part(axis, start, stop)
    return None


def _is_disjoint(node: Op, part: Part) -> bool:
    """Whether the other readers of the node's input take other parts of it."""
    readers = data_uses(node.x)
    others = [_part_taken(reader) for reader in readers if reader is not node]
    return len(readers) <= _MAX_SIBLINGS and all(
        other is not None and other.axis == part.axis and (other.stop <= part.start or other.start >= part.stop)
        for other in others
    )


def _widened(change: Affine, part: Part, whole: Shape | None) -> Affine | None:
    """The change on one part of a tensor, as a change of the whole."""
    size = None if whole is None else whole[part.axis]
    if whole is None or not isinstance(size, int) or not size:
        return None

    def widen(array: Array, neutral: float) -> Array | None:
        own = with_rank(array, len(whole)).swapaxes(0, part.axis)
        if size * own[0].size > MAX_SIZE:
            return None
        wide = np.full((size, *own.shape[1:]), neutral or -0.0)  # Adding -0 changes nothing.
        wide[part.start : part.stop] = own
        return wide.swapaxes(0, part.axis)

    return change.mapped(widen)


def _narrowed(array: Array, part: Part, rank: int) -> Array:
    array = with_rank(array, rank)
    return array if array.shape[part.axis] == 1 else array.take(range(part.start, part.stop), part.axis)
