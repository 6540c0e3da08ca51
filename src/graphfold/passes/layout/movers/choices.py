"""The solver's variables. A node that can work in several layouts offers one or more choices."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

from graphfold.ir.graph import Node, Value
from graphfold.ops.axes import Labels, Order, is_identity, permute, span
from graphfold.passes.layout.movers.charges import Charges
from graphfold.rewrite.rewriter import Rewriter

type Layout = tuple[int, ...]
"""A tensor's axes in the order in which they are stored: the `perm` of the Transpose that gives it."""
MAX_TRANSPOSED_RANK = 8
"""TensorFlow transposes no more axes than this."""


class Port(NamedTuple):
    """A tensor whose layout a choice decides: as one node reads it, or as it is written."""

    value: Value
    labels: Labels
    reader: Node | None = None
    position: int = 0


class Choice:
    """An order for some labels, which lays out every port that carries them."""

    __slots__ = ("accepts", "mover", "ports", "rank", "start", "state")

    def __init__(
        self, mover: Mover, rank: int, ports: Sequence[Port], accepts: Callable[[Order], bool] | None = None
    ) -> None:
        self.mover = mover
        self.rank = rank
        self.ports = [port for port in ports if len(port.labels) > 1 and port.value.shape is not None]
        self.accepts = accepts
        self.start: Any = span(rank)
        self.state: Any = self.start

    @property
    def has_moved(self) -> bool:
        return bool(self.state != self.start)

    def layout(self, state: Any, port: int) -> Layout:
        return arrange(self.ports[port].labels, state)

    def doubt(self, port: int) -> int:
        """From 0 to 2, how much a layout of this port leaves to guess. A move takes the surest ways first."""
        return int(len(self.ports[port].labels) < self.rank) + self.mover.is_last_resort

    def propose(self, port: int, layout: Layout) -> Any:
        """A state that gives the port this layout, or None."""
        if is_identity(layout):
            return self.start
        orders = _completions(permute(self.ports[port].labels, layout), self.rank)
        return next(filter(self.accepts, orders), None)


class Mover:
    """How one node is rebuilt for the states of its choices."""

    is_last_resort: ClassVar[bool] = False
    """Moving it drags along tensors that have little to do with each other."""
    only_builds: ClassVar[bool] = False
    """Its `rebuild` changes nothing that exists, so it can be rehearsed."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.choices: list[Choice] = []
        self.is_rebuilt = False

    @property
    def is_current(self) -> bool:
        """False once a node that it rebuilds has been replaced."""
        return not self.is_rebuilt and self.node.alive and self.node.is_used

    def charge(self, choice: Choice, state: Any, charges: Charges) -> int:
        """What a state other than the first costs, besides Transposes."""
        return 0

    def rebuild(self, rw: Rewriter, inputs: list[Value]) -> Sequence[Value]:
        """The node's new outputs, from inputs whose ports are in their new layouts."""
        raise NotImplementedError

    def reads(self, position: int, labels: Labels | None = None) -> Port:
        value = self.node.inputs[position]
        return Port(value, span(value.rank or 0) if labels is None else labels, self.node, position)

    def writes(self, index: int = 0, labels: Labels | None = None) -> Port:
        value = self.node.outputs[index]
        return Port(value, span(value.rank or 0) if labels is None else labels)


@lru_cache(maxsize=1024)
def arrange(labels: Labels, order: Order) -> Layout:
    """The layout of a tensor with these labels, which ascend."""
    return tuple([labels.index(label) for label in order if label in labels])


def with_unit_axes_in_place(layout: Sequence[int], shape: Sequence[object]) -> Layout:
    """The layout with the same order of elements that moves no axis of size 1."""
    long = iter([axis for axis in layout if shape[axis] != 1])
    return tuple([axis if size == 1 else next(long) for axis, size in enumerate(shape)])


def _completions(partial: Labels, rank: int) -> Iterator[Order]:
    """Orders of all labels that have these ones in this order, the likeliest first."""
    missing = [label for label in range(rank) if label not in partial]
    if not missing:
        yield partial
        return
    following = list(partial)
    for label in missing:
        following.insert(following.index(label - 1) + 1 if label else 0, label)
    yield tuple(following)
    given = iter(partial)
    yield tuple([label if label in missing else next(given) for label in range(rank)])
    if len(missing) == 1:
        yield from ((*partial[:place], *missing, *partial[place:]) for place in range(rank))
