"""Gives float16 to all that can take it, with the fewest Casts, and leaves the interface as it is.

Products are halved unless they are among the exceptions. Every other node follows its neighbours: a value
needs a Cast if its producer and its readers are not all of one type, so the choice is a minimum cut.
"""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from importlib import import_module
from typing import Any, NamedTuple, Protocol

from graphfold.ir.dtypes import FLOAT16, FLOAT32
from graphfold.ir.graph import Constant, Node, Value
from graphfold.ir.tensor import deferred
from graphfold.ops.families.casts import Cast
from graphfold.ops.families.control import Conditional, Control, Loop
from graphfold.ops.op import Op, origin
from graphfold.passes.converting import prepared
from graphfold.passes.layout.solver.mincut import SINK, SOURCE, Network
from graphfold.passes.precision.exceptions import Exceptions, copies, final_readers, is_weight
from graphfold.passes.precision.magnitudes import PRODUCTS
from graphfold.rewrite.context import Context
from graphfold.rewrite.rewriter import Rewriter

RULE = "float16"
HALF, FULL = SOURCE, SINK
"""Of equal cuts, the one with the most halved nodes is taken."""

type Port = tuple[Node, int]
"""A node, and the position of one of its inputs."""


class Halves(Protocol):
    """The module `halves` of a dialect's package."""

    GROWING: Sequence[str]

    def slots(self, node: Op) -> tuple[Sequence[int], Sequence[int]] | None:
        """The inputs and outputs that have the type that the node computes in, if that can be float16."""

    def restated(self, node: Node) -> Mapping[str, Any]:
        """Its attributes, for the types that its inputs and outputs have now."""


class Group(NamedTuple):
    """What must have one type."""

    ports: Sequence[Port]
    values: list[Value]


def halve(context: Context) -> None:
    halves: Halves = import_module(f"graphfold.passes.{context.dialect.name}.halves")
    is_untyped = any(x.dtype is None for function in context.model.functions.values() for x in function.inputs)
    nodes = {rw: rw.nodes() for rw in prepared(context, RULE, inlines=is_untyped)}
    halved = _Choice(next(iter(nodes)), halves, [node for own in nodes.values() for node in own]).halved()
    for rw, own in nodes.items():
        with rw.gates.suspended():  # A Cast runs whenever its input exists, so nothing moves.
            _convert(rw, own, halved, halves)


class _Choice:
    def __init__(self, rw: Rewriter, halves: Halves, nodes: Sequence[Node]) -> None:
        self.rw, self.halves, self.network = rw, halves, Network()
        self.exceptions = Exceptions(rw.context.model, nodes, halves.GROWING)
        self.values = [value for node in nodes for value in node.outputs if value.dtype is FLOAT32]
        self.weights = [x for x in self.values if is_weight(x) and self.exceptions.may_store_halved(x)]
        self.vertices: dict[Value | Port, int] = dict.fromkeys(self.weights, HALF)
        """What has none stays float32."""
        readers = {reader for weight in self.weights for reader in final_readers(weight)}
        halvable = set()
        for node in nodes:
            for group in self._groups(node):
                vertex = HALF if node in readers or isinstance(node, PRODUCTS) else self.network.vertex()
                self.vertices |= dict.fromkeys([*group.ports, *group.values], vertex)
                halvable.add(node)
        # Where a loop needs a weight as float32, it is cast once, and not in each trip.
        unhalved = (weight for weight in self.weights if halvable.isdisjoint(final_readers(weight)))
        self.held = [each for weight in unhalved for each in copies(weight)[1:]]

    def halved(self) -> set[Value | Port]:
        network, vertices, endless = self.network, self.vertices, len(self.values) + 1
        for value in self.held:
            if (vertex := vertices.get(value, FULL)) not in (HALF, FULL):
                network.connect(vertex, FULL, endless)
        for value in self.values:
            if isinstance(value.producer, Constant) and not is_weight(value):
                continue
            ends = dict.fromkeys([vertices.get(value, FULL), *(vertices.get(port, FULL) for port in _ports(value))])
            if len(ends) > 1 and not (HALF in ends and FULL in ends):
                gathering, spreading = network.vertex(), network.vertex()
                network.connect(gathering, spreading, 1)
                for end in ends:
                    network.connect(end, gathering, endless)
                    network.connect(spreading, end, endless)
        is_full = network.sink_side()
        return {end for end, vertex in vertices.items() if not is_full[vertex]}

    def _groups(self, node: Node) -> Iterator[Group]:
        if isinstance(node, Control):
            for group in _borders(node) if node.bodies else ():
                values = [*group.values, *(reader.inputs[position] for reader, position in group.ports)]
                if all(value.dtype is FLOAT32 and self.exceptions.holds(value) for value in values):
                    yield group
        elif isinstance(node, Op) and not node.keep and (slots := self.halves.slots(node)) is not None:
            ports = [(node, position) for position in slots[0] if node.inputs[position].dtype is FLOAT32]
            outputs = [node.outputs[index] for index in slots[1] if node.outputs[index].dtype is FLOAT32]
            group = Group(ports, outputs)
            if not ports and not outputs:
                return
            inputs = [node.inputs[position] for _, position in ports]
            if reason := self.exceptions.reason(node, inputs, outputs) or self._refusal(node, group):
                self.rw.decline(node, reason)
            else:
                yield group

    def _refusal(self, node: Op, group: Group) -> str | None:
        """What a target that the user has named says against the node's half form."""
        audience = self.rw.audience
        if not audience.named:
            return None
        twin = copy(node)
        twin.inputs = [_as_half(x) if (node, place) in group.ports else x for place, x in enumerate(node.inputs)]
        twin.outputs = [_as_half(x) if x in group.values else x for x in node.outputs]
        twin.output, twin.attrs = twin.outputs[0], self.halves.restated(twin)
        return next((str(limit) for limit in audience.lacks(twin) if limit not in audience.lacks(node)), None)


def _as_half(value: Value) -> Value:
    twin = copy(value)
    twin.dtype = FLOAT16
    return twin


def _ports(value: Value) -> list[Port]:
    return [(reader, position) for reader, positions in value.uses.items() for position in positions]


def _borders(node: Control) -> Iterator[Group]:
    """What passes into or out of a body. A loop's state that changes is not among it, since it may be a sum."""
    if isinstance(node, Conditional):
        for index in range(len(node.arguments)):
            yield Group([(node, index + 1)], [branch.inputs[index] for branch in node.branches])
        for value in node.outputs:
            yield Group([(branch.sink, value.index) for branch in node.branches], [value])
    elif isinstance(node, Loop):
        for index, state in enumerate(node.carried):
            if origin(state.result) is state.argument:
                ports = [(node, node.first_initial + index), (node.body.sink, node.first_result + index)]
                yield Group(ports, [*node.arguments_of(state), state.final])


def _convert(rw: Rewriter, nodes: Sequence[Node], halved: set[Value | Port], halves: Halves) -> None:
    """One change for each node, which leaves a valid graph only once all are made."""
    for node in nodes:
        rw.site = node
        for value in [value for value in node.outputs if value.dtype is FLOAT32]:
            _serve_readers(rw, value, halved)
        if any(end in halved for end in (*node.outputs, *((node, place) for place in range(len(node.inputs))))):
            if isinstance(node, Op):
                rw.assign(node, attrs=halves.restated(node), edited=True)
            if isinstance(node, Cast) and node.to is node.x.dtype and not node.is_pinned:
                rw.replace(node.output, node.x)
        rw.commit()


def _serve_readers(rw: Rewriter, value: Value, halved: set[Value | Port]) -> None:
    """Give the value its type, and each reader the type that it takes."""
    node, ports, is_half = value.producer, _ports(value), value in halved
    if isinstance(node, Constant) and (is_half or not is_weight(value)):
        moved = ports if is_half else [port for port in ports if port in halved]
        if not moved:
            return
        original, value = value, _halved_constant(rw, node)
        if len(moved) == len(ports):
            rw.replace(original, value)
        else:
            for reader, position in moved:
                rw.set_input(reader, position, value)
        ports, is_half = moved, True
    elif is_half:
        rw.assign(value, dtype=FLOAT16, tensor=None)
    if others := [port for port in ports if (port in halved) != is_half]:
        cast = rw.make(Cast, value, to=FLOAT32 if is_half else FLOAT16)
        for reader, position in others:
            rw.set_input(reader, position, cast)


def _halved_constant(rw: Rewriter, node: Constant) -> Value:
    tensor = node.tensor
    value = rw.constant(deferred(FLOAT16, tensor.shape, tensor.region, [tensor]))
    if node.controls:
        rw.set_controls(value.producer, node.controls)
    return value
