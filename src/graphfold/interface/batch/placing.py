"""Finds where the batch is in each tensor, which proves that no op mixes its rows.

A Reshape may merge the batch with other axes, and a batch of 1 then fits in several places: it can go with the tokens
or with the heads of [tokens, heads, features]. So each node lists the ways in which it could hand the batch on, and
those that a neighbour can't follow are struck out.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from graphfold.errors import OptionError
from graphfold.interface.batch.lanes import Lane, lanes
from graphfold.ir import dims, order
from graphfold.ir.dims import Dim, Shape
from graphfold.ir.graph import Graph, Node, Value
from graphfold.ops.families.generating import Measure
from graphfold.ops.families.indexing import GatherND
from graphfold.ops.families.reshaping import Reshaping
from graphfold.ops.families.selecting import Gather
from graphfold.runtimes.inputs import draws

_MIXES = "mixes the rows of the batch"
_BLOCKS = "SpaceToBatchND", "BatchToSpaceND"
"""The first axis of their wider side is (blocks, first axis of the other side)."""


class Place(NamedTuple):
    """The axis holds the elements of the shape (outer, batch, whatever is left)."""

    axis: int
    outer: Dim = 1

    def before(self, shape: Shape) -> Dim:
        """How often a tensor of this shape runs through the batch."""
        return dims.product(shape[: self.axis]) * self.outer


class Way(NamedTuple):
    """Where the batch is in those of a node's inputs and outputs that have it, by their positions."""

    inputs: Mapping[int, Place]
    outputs: Mapping[int, Place]
    lane: Lane | None = None
    moves: bool = False
    """It needs a Transpose once the batch is more than 1."""


def refusal(node: Node, reason: str) -> OptionError:
    if node is node.graph.sink:
        return OptionError("--free-batch: an output would have the batch scattered along one of its axes")
    return OptionError(f"--free-batch: node {node.label!r} ({node.op_type}) {reason}")


def place_batch(graph: Graph, inputs: Collection[Value], rows: int) -> dict[Node, Way]:
    """The way of each node that the batch reaches, in order. The inputs begin with it, at this size."""
    try:
        return _Search(graph, inputs, rows, may_move=False).choose()
    except OptionError:
        if rows > 1:
            raise
        # An optimizer writes a Reshape for a Transpose that moves only an axis of size 1.
        return _Search(graph, inputs, rows, may_move=True).choose()


class _Search:
    def __init__(self, graph: Graph, inputs: Collection[Value], rows: int, *, may_move: bool) -> None:
        self.rows, self.may_move = rows, may_move
        self.places = {value: {Place(0): None} for value in inputs}
        """Those that are still possible, for each tensor that has the batch."""
        self.ways = {value.producer: [Way({}, {0: Place(0)})] for value in inputs}
        """The best first."""
        order.sort(graph)
        for node in (*graph.nodes, graph.sink):
            if draws(node) or any(draws(inner) for body in node.bodies for inner in body.walk()):
                raise refusal(node, "draws random numbers, which the rows of a batch would share")
            if any(value in self.places for value in order.captures(node)):
                raise refusal(node, "has the batch in a body, where it is not followed")
            slots = [slot for slot, value in enumerate(node.inputs) if value in self.places]
            if slots or node is graph.sink:
                self.ways[node] = ways = list(self._ways(node, slots))
                if not ways:
                    raise refusal(node, _MIXES)
                for way in ways:
                    for index, place in way.outputs.items():
                        self.places.setdefault(node.outputs[index], {})[place] = None

    def choose(self) -> dict[Node, Way]:
        self._strike_out(self.ways)
        for node, ways in self.ways.items():
            if len(ways) > 1:
                self.ways[node] = ways[:1]
                self._strike_out([node])
        return {node: ways[0] for node, ways in self.ways.items()}

    def _strike_out(self, nodes: Iterable[Node]) -> None:
        pending = dict.fromkeys(nodes)
        while pending:
            node, _ = pending.popitem()
            ways = [way for way in self.ways[node] if all(at in self.places[x] for x, at in _ends(node, way))]
            if not ways:
                raise refusal(node, _MIXES)
            self.ways[node], left = ways, dict[Value, dict[Place, None]]()
            for value, place in (end for way in ways for end in _ends(node, way)):
                left.setdefault(value, {})[place] = None
            for value, places in left.items():
                if len(places) < len(self.places[value]):
                    self.places[value] = places
                    pending |= dict.fromkeys([value.producer, *value.uses])

    def _ways(self, node: Node, slots: list[int]) -> Iterator[Way]:
        is_lookup = self.may_move and slots == [0] and _is_lookup(node)
        if node is node.graph.sink:
            yield from self._of_outputs(node, slots)
        elif isinstance(node, Measure):
            yield Way({}, {})
        elif any(value.shape is None for value in node.outputs if value.uses):
            raise refusal(node, "has a result of unknown shape, so the batch can't be followed")
        elif isinstance(node, Reshaping):
            shape, ways = node.output.shape or (), self._of_reshape(node) if slots == [0] else ()
            yield from sorted(ways, key=lambda way: (way.moves, shape[way.outputs[0].axis] != self.rows))
        elif node.op_type in _BLOCKS:
            yield from self._of_blocks(node) if slots == [0] else ()
        elif (known := lanes(node)) is not None:
            yield from (way for lane in known for way in self._in_lane(node, slots, lane))
        elif not is_lookup:
            raise refusal(node, "is not known to keep the rows of a batch apart")
        if is_lookup:
            yield from (Way({0: place}, {0: Place(0)}, moves=True) for place in self.places[node.inputs[0]])

    def _of_outputs(self, sink: Node, slots: list[int]) -> Iterator[Way]:
        """An output has the batch as an axis of its own, or is the rows' results one after the other."""
        chosen = {}
        for slot in slots:
            shape = sink.inputs[slot].shape or ()
            places = self.places[sink.inputs[slot]]
            fit = [at for at in places if at.outer == 1 and (not at.axis or shape[at.axis] == self.rows)]
            if not fit:
                return
            chosen[slot] = min(fit)
        yield Way(chosen, {})

    def _of_reshape(self, node: Reshaping) -> Iterator[Way]:
        shape = node.output.shape or ()
        for place in self.places[node.x]:
            before = place.before(node.x.shape or ())
            for axis, size in enumerate(shape):
                outer = dims.exact_quotient(before, dims.product(shape[:axis]))
                if outer is not None and dims.exact_quotient(size, outer * self.rows) is not None:
                    yield Way({0: place}, {0: Place(axis, outer)})
                if self.may_move and outer != 1:
                    yield Way({0: place}, {0: Place(axis)}, moves=True)

    def _of_blocks(self, node: Node) -> Iterator[Way]:
        before, after = _size(node.inputs[0], 0) or 0, _size(node.output, 0) or 0
        for place in self.places[node.inputs[0]]:
            if not place.axis and (outer := dims.exact_quotient(place.outer * after, before)):
                yield Way({0: place}, {0: Place(0, outer)})

    def _in_lane(self, node: Node, slots: list[int], lane: Lane) -> Iterator[Way]:
        if not {*slots} <= {*lane.inputs} or any(x.uses and x.index not in lane.outputs for x in node.outputs):
            return
        size = next(filter(None, (_size(node.outputs[index], axis) for index, axis in lane.outputs.items())), None)
        sizes = {slot: _size(node.inputs[slot], axis) for slot, axis in lane.inputs.items()}
        if size is None or any(own != size and not (own == 1 and lane.broadcasts) for own in sizes.values()):
            return
        offered = (at for slot in slots for at in self.places[node.inputs[slot]] if at.axis == lane.inputs[slot])
        for outer in dict.fromkeys(place.outer for place in offered):
            inputs = {slot: Place(lane.inputs[slot], outer if sizes[slot] == size else 1) for slot in slots}
            if all(place in self.places[node.inputs[slot]] for slot, place in inputs.items()):
                yield Way(inputs, {index: Place(axis, outer) for index, axis in lane.outputs.items()}, lane)


def _is_lookup(node: Node) -> bool:
    """It takes any axes behind those that it indexes along, and does more than pick a row of the batch."""
    if isinstance(node, Gather):
        return node.position is not None and _size(node.x, node.position) != 1 and bool(node.output.shape)
    return isinstance(node, GatherND) and not node.batch_dims and bool(node.output.shape)


def _size(value: Value, axis: int) -> Dim | None:
    return value.shape[axis] if value.shape else None


def _ends(node: Node, way: Way) -> Iterator[tuple[Value, Place]]:
    yield from ((node.inputs[slot], place) for slot, place in way.inputs.items())
    yield from ((node.outputs[index], place) for index, place in way.outputs.items())
