"""What is read of a tensor: some part of one axis, and all of the others."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from graphfold.ir import dims
from graphfold.ir.dims import Dim, Shape
from graphfold.ops.families.indexing import Lookup
from graphfold.ops.families.selecting import Gather
from graphfold.ops.families.slicing import Cut, window

MOST_LISTED = 1 << 18
"""So many positions may be handled one by one."""


class Positions(NamedTuple):
    """Ascending, and a range if they are evenly spaced. On a dynamic axis, negative ones count from its end."""

    items: Sequence[int]

    @staticmethod
    def of(items: Iterable[int]) -> Positions:
        listed = items if isinstance(items, range) else sorted(set(items))
        even = range(listed[0], listed[-1] + 1, listed[1] - listed[0] if len(listed) > 1 else 1)
        return Positions(
            even if isinstance(listed, range) or tuple(even[: len(listed) + 1]) == tuple(listed) else tuple(listed)
        )

    def places(self, items: Iterable[int]) -> list[int]:
        """Where each of these is among the positions."""
        place_of = {item: place for place, item in enumerate(self.items)}
        return [place_of[item] for item in items]


class Computed(NamedTuple):
    """The positions that a node's indices name at run time, in their order."""

    node: Gather | Lookup
    sizes: Shape
    """The axes that the indices range over."""
    length: Dim

    def is_same(self, other: Part) -> bool:
        if not isinstance(other, Computed) or (self.sizes, self.length) != (other.sizes, other.length):
            return False
        return type(self.node) is type(other.node) and self.node.inputs[1] is other.node.inputs[1]


type Part = Positions | Cut | Computed
"""A Cut is constant, steps forward, and is of a dynamic axis."""


class Demand(NamedTuple):
    """A part of an axis, which Reshapes may have joined with others or divided.

    The `width` axes of the tensor from `axis` on hold the elements of the shape (outer, size, inner), and the part
    is of the middle one. What is left of them stands on the first of those axes.
    """

    axis: int
    size: Dim
    part: Part
    width: int = 1
    outer: Dim = 1
    inner: Dim = 1

    @property
    def length(self) -> Dim:
        part = self.part
        if isinstance(part, Cut):
            taken = window(part, self.size)
            assert taken is not None
            return taken.length
        return len(part.items) if isinstance(part, Positions) else part.length

    @property
    def survives_broadcast(self) -> bool:
        """Of an axis that turns out to have size 1, the part is that one element."""
        part = self.part
        if isinstance(part, Cut):
            return len(range(1)[part.as_slice()]) == 1
        return isinstance(part, Positions) and len(part.items) == 1 and part.items[0] in (0, -1)

    def is_plain(self, shape: Shape) -> bool:
        """Whether it is simply a part of one of this shape's axes."""
        return self.width == self.outer == self.inner == 1 and shape[self.axis] == self.size

    def narrowed(self, shape: Shape) -> Shape:
        left = self.outer * self.length * self.inner
        return (*shape[: self.axis], left, *[1] * (self.width - 1), *shape[self.axis + self.width :])

    def reshaped(self, shape: Shape, other: Shape) -> Demand | None:
        """The same elements of a tensor of this `shape`, once it has the `other`."""
        before = dims.product(shape[: self.axis]) * self.outer
        after = dims.product(shape[self.axis + self.width :]) * self.inner
        (first, outer), (count, inner) = _leading(other, before), _leading(other[::-1], after)
        width = len(other) - first - count
        if width < 1 or 0 in shape or 0 in other:
            return None
        return Demand(first, self.size, self.part, width, outer, inner)


def _leading(shape: Shape, total: Dim) -> tuple[int, Dim]:
    """How many of the first sizes divide the total, and what is left of it."""
    for count, size in enumerate(shape):
        if (rest := dims.exact_quotient(total, size)) is None:
            return count, total
        total = rest
    return len(shape), total


def along(shape: Shape, axis: int, part: Part) -> Demand | None:
    """The demand for a part of one axis. None if that is all of it, none of it, or outside of it."""
    size = shape[axis]
    if isinstance(size, int) and not isinstance(part, Computed):
        items = range(size)[part.as_slice()] if isinstance(part, Cut) else part.items
        if not items or not -size <= items[0] <= items[-1] < size:
            return None
        part = Positions.of(items if items[0] >= 0 else [item % size for item in items])
        if len(part.items) == size:
            return None
    return Demand(axis, size, part)


def union(demands: Sequence[Demand], *, all_run: bool) -> Demand | None:
    """What serves them all. Positions on a dynamic axis are sure to exist only if their readers `all_run`."""
    first = demands[0]
    if any(demand._replace(part=first.part) != first for demand in demands):
        return None
    parts = list(dict.fromkeys(demand.part for demand in demands))
    if len(parts) == 1 or (isinstance(first.part, Computed) and all(map(first.part.is_same, parts))):
        return first
    lists = [part.items for part in parts if isinstance(part, Positions)]
    if len(lists) < len(parts) or sum(map(len, lists)) > MOST_LISTED or not (all_run or isinstance(first.size, int)):
        return None
    joined = Positions.of(item for items in lists for item in items)
    return None if len(joined.items) == first.size else first._replace(part=joined)


def within(demand: Demand, whole: Demand) -> Demand | None:
    """One of the demands of a union, on the tensor that is narrowed to the union. None if it is all of that."""
    if demand.part == whole.part or not (isinstance(demand.part, Positions) and isinstance(whole.part, Positions)):
        return None
    return demand._replace(size=whole.length, part=Positions.of(whole.part.places(demand.part.items)))
