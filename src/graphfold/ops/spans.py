"""Values that are one stretch of an axis of another, whichever op took them."""

from typing import NamedTuple

from graphfold.ir.dims import Dim
from graphfold.ir.graph import Value
from graphfold.ops.builder import Builder
from graphfold.ops.families.selecting import Gather, Split
from graphfold.ops.families.slicing import Cut, Slice

MOST_PARTS = 256
"""Finding where one part starts takes a pass over the others."""


class Span(NamedTuple):
    """A value that is the positions from `start` to `stop` along one axis of `whole`."""

    whole: Value
    axis: int
    start: Dim
    stop: Dim


def span_of(value: Value) -> Span | None:
    node, shape = value.producer, value.shape
    if shape is None:
        return None
    if isinstance(node, Split) and len(node.outputs) <= MOST_PARTS and (axis := node.position) is not None:
        start = sum((part.shape or shape)[axis] for part in node.outputs[: value.index])
        return Span(node.x, axis, start, start + shape[axis])
    if isinstance(node, Slice) and (windows := node.windows) is not None and node.x.shape is not None:
        cut = {axis: taken for axis, taken in windows.items() if taken != (0, node.x.shape[axis], 1)}
        if len(cut) == 1:
            ((axis, taken),) = cut.items()
            if taken is not None and (taken.step == 1 or taken.length == 1):
                return Span(node.x, axis, taken.first, taken.first + taken.length)
    if isinstance(node, Gather) and node.indices.rank == 1 and (start_at := first_index(node)) is not None:
        axis, indices = node.position or 0, node.indices.ints or ()
        if (
            indices
            and indices == tuple(range(indices[0], indices[0] + len(indices)))
            and (indices[0] >= 0 or indices[-1] < 0)
        ):
            return Span(node.x, axis, start_at, start_at + len(indices))
    return None


def span_taken(node: Slice | Gather) -> Span | None:
    """The span whose elements the node gives. A Gather of one index may give them in another rank."""
    if isinstance(node, Gather) and node.indices.size == 1 and (index := first_index(node)) is not None:
        return Span(node.x, node.position or 0, index, index + 1)
    return span_of(node.output)


def first_index(node: Gather) -> Dim | None:
    """The position that a Gather with few, constant indices takes first, if it is proved to exist."""
    indices, shape, axis = node.indices.entries, node.x.shape, node.position
    if not indices or shape is None or axis is None or not isinstance(index := indices[0], int):
        return None
    return index if index >= 0 else shape[axis] + index if node.wraps else None


def slice_span(span: Span, build: Builder) -> Value | None:
    """The span by at most one Slice with constant bounds."""
    whole, axis, start, stop = span
    size = (whole.shape or ())[axis]
    if start == 0 and stop == size:
        return whole
    bounds = [bound if isinstance(bound, int) else bound - size for bound in (start, stop)]
    if not isinstance(bounds[0], int) or not isinstance(bounds[1], int) or not build.supports(Slice, whole.dtype):
        return None
    if (not isinstance(start, int) and bounds[0] >= 0) or (not isinstance(stop, int) and bounds[1] > 0):
        return None
    return build.native(Slice).build(build, whole, {axis: Cut(bounds[0], None if stop == size else bounds[1])})
