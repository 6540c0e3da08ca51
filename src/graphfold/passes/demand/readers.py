"""The nodes that read only a part of their input, where a demand begins."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from graphfold.ir import dims
from graphfold.ir.dims import Dim, Shape
from graphfold.ir.graph import Node, Value
from graphfold.ops.families.indexing import Lookup
from graphfold.ops.families.linear import Conv, Pool
from graphfold.ops.families.selecting import Gather, Split, Unstack
from graphfold.ops.families.slicing import Cut, Slice
from graphfold.ops.op import axis_in
from graphfold.ops.spans import span_of
from graphfold.passes.analysis.sizes import NOMINAL_SIZE
from graphfold.passes.demand.parts import MOST_LISTED, Computed, Demand, Positions, along
from graphfold.passes.demand.taking import Workshop, built

READERS = Slice, Gather, Lookup, Split, Unstack, Conv, Pool
_MOST_KEPT = 0.75
"""A cut that keeps more of a dynamic axis gains next to nothing once that is long."""


class Reading(NamedTuple):
    result: Value
    demand: Demand
    finish: Callable[[Workshop, Value], Value]
    """Makes the result from the narrowed input."""


def readings(node: Node, *, wraps: bool) -> dict[int, list[Reading]]:
    """For each axis of its data that the node reads only part of, how each of its results follows from that part.

    With `wraps`, a Gather can count from the end.
    """
    if not isinstance(node, READERS) or not node.x.shape or node.output.shape is None:
        return {}
    if node.output.entries is not None or (not isinstance(node, (Split, Unstack)) and len(node.outputs) > 1):
        return {}
    shape = node.x.shape
    if isinstance(node, (Split, Unstack)):
        pieces = list(_of_pieces(node, shape))
        return (
            {pieces[0].demand.axis: pieces} if pieces and len(pieces) == sum(bool(x.uses) for x in node.outputs) else {}
        )
    if isinstance(node, Slice):
        found = _of_slice(node, shape, wraps)
    elif isinstance(node, (Conv, Pool)):
        found = _of_window(node, shape)
    else:
        found = _of_indices(node, shape)
    return {reading.demand.axis: [reading] for reading in found}


def _in_shape(result: Value, demand: Demand) -> Reading:
    """The result is the part, but for its shape."""
    return Reading(result, demand, lambda shop, x: shop.reshape(x, built(result.shape)))


def _of_slice(node: Slice, shape: Shape, wraps: bool) -> Iterator[Reading]:
    subscripts = {axis: _constant(item, shape[axis]) for axis, item in (node.subscripted or {}).items()}
    cuts = {
        axis: item if isinstance(item, Cut) else Cut(item, item + 1 or None)
        for axis, item in subscripts.items()
        if item is not None
    }
    if len(cuts) < len(subscripts):
        return
    dropped = [axis for axis, item in subscripts.items() if isinstance(item, int)]
    for axis, item in subscripts.items():
        is_position = isinstance(item, int) and (wraps or item >= 0)
        if (
            not isinstance(shape[axis], int)
            and len(range(NOMINAL_SIZE)[cuts[axis].as_slice()]) > _MOST_KEPT * NOMINAL_SIZE
        ):
            continue
        if demand := along(shape, axis, Positions.of([item]) if isinstance(item, int) and is_position else cuts[axis]):
            others = {other: cut for other, cut in cuts.items() if other != axis and cut != Cut()}
            yield Reading(node.output, demand, partial(_rest_of_slice, node, others, dropped))


def _constant(item: Cut | Dim | None, size: Dim) -> Cut | int | None:
    """A subscript in numbers that step forward, and in one spelling."""

    def number(bound: Dim) -> int | None:
        back = bound - size
        if isinstance(bound, int):
            return bound
        return back if isinstance(back, int) and back < 0 and dims.at_least(bound, 0) else None

    if not isinstance(item, Cut):
        return None if item is None else number(item)
    start, stop = None if item.start == 0 else item.start, None if item.stop == size else item.stop
    if item.step < 1 or any(bound is not None and number(bound) is None for bound in (start, stop)):
        return None
    return Cut(None if start is None else number(start), None if stop is None else number(stop), item.step)


def _rest_of_slice(node: Slice, cuts: Mapping[int, Cut], dropped: list[int], shop: Workshop, x: Value) -> Value:
    rw = shop.rw
    x = rw.native(Slice).build(rw, x, cuts) if cuts else x
    return shop.reshape(rw.squeeze(x, dropped), built(node.output.shape))


def _of_indices(node: Gather | Lookup, shape: Shape) -> Iterator[Reading]:
    first, count = (node.position, 1) if isinstance(node, Gather) else (0, node.indexed_axes)
    if first is None or not count:
        return
    if isinstance(node, Gather) and (items := _listed(node, shape[first])) is not None:
        if items and (demand := along(shape, first, Positions.of(items))):
            yield Reading(node.output, demand, partial(_rest_of_gather, node, demand, items))
        return
    result, sizes = node.output.shape or (), shape[first : first + count]
    length = dims.product(result[first : len(result) - len(shape) + first + count])
    yield _in_shape(node.output, Demand(first, dims.product(sizes), Computed(node, sizes, length), count))


def _listed(node: Gather, size: Dim) -> list[int] | None:
    """Its indices, if they are known. Empty if they are no use."""
    indices = node.indices
    if indices.tensor is not None and indices.tensor.size > MOST_LISTED:
        return []
    known = indices.ints or indices.entries
    # An index that is computed as size - 1 is -1, and is not negative itself since the node runs.
    items = [item if isinstance(item, int) else item - size for item in known or ()]
    numbers = [item for item in items if isinstance(item, int)]
    if known is None or len(numbers) < len(items):
        return None
    if any(item != own and (own != -1 or not node.wraps) for item, own in zip(known, numbers, strict=True)):
        return None
    if isinstance(size, int) and node.wraps:
        numbers = [item + size if -size <= item < 0 else item for item in numbers]
    return numbers if node.wraps or min(numbers, default=0) >= 0 else []


def _rest_of_gather(node: Gather, demand: Demand, items: list[int], shop: Workshop, x: Value) -> Value:
    assert isinstance(demand.part, Positions)
    if list(demand.part.items) == items:
        return shop.reshape(x, built(node.output.shape))
    places = np.reshape(demand.part.places(items), built(node.indices.static_shape))
    return shop.rw.with_data(node, x, shop.rw.ints(places.tolist(), node.indices.dtype))


def _of_pieces(node: Split | Unstack, shape: Shape) -> Iterator[Reading]:
    if all(value.uses for value in node.outputs):
        return
    for value in node.outputs:
        if isinstance(node, Unstack):
            place = axis_in(node.axis, len(shape)), value.index, value.index + 1
        elif value.uses and (span := span_of(value)) and isinstance(span.start, int) and isinstance(span.stop, int):
            place = span.axis, span.start, span.stop
        else:
            continue
        axis, start, stop = place
        if value.uses and isinstance(shape[axis], int) and (demand := along(shape, axis, Cut(start, stop))):
            yield _in_shape(value, demand)


def _of_window(node: Conv | Pool, shape: Shape) -> Iterator[Reading]:
    """A window of one pixel with a stride reads every so many."""
    if node.spatial_sizes(node.x) == node.spatial_sizes(node.output):
        return
    sliding = node.stated_sliding or ()
    for place, own in enumerate(sliding):
        skips = own.kernel == 1 and own.stride > 1 and own.padding == (0, 0)
        if skips and (demand := along(shape, node.first_spatial_axis + place, Cut(step=own.stride))):
            dense = [*sliding[:place], own._replace(stride=1), *sliding[place + 1 :]]
            yield Reading(node.output, demand, lambda shop, x, dense=dense: built(node.with_sliding(shop.rw, x, dense)))  # type: ignore[misc]
