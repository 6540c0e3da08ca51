"""Copies of a graph's nodes, as one op runs them on its own arguments."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from graphfold.ir import order
from graphfold.ir.graph import Constant, Graph, Node, Value
from graphfold.ops.op import Op

if TYPE_CHECKING:
    from graphfold.ops.families.control import Control


class Copier:
    """Copies nodes one by one, each reading the copies of its inputs where there are any."""

    order = 0

    def __init__(self) -> None:
        self.values: dict[Value, Value] = {}
        self.copies: dict[Node, Node] = {}

    def mapped(self, values: Sequence[Value]) -> list[Value]:
        return [self.values.get(value, value) for value in values]

    def blank(self, node: Node) -> Node:
        return blank_copy(node)

    def copy(self, node: Node, prefix: str = "") -> Node:
        """The copy has its inputs and bodies, and is in no graph. The prefix tells it from other copies."""
        copy = self.copies[node] = self.blank(node)
        copy.inputs = self.mapped(node.inputs)
        copy.domain, copy.version, copy.device = node.domain, node.version, node.device
        copy.name, copy.keep, copy.order = node.name and prefix + node.name, node.keep, self.order
        if node.controls:
            copy.set_controls(self.copies.get(control, control) for control in node.controls)
        if isinstance(node, Constant) and isinstance(copy, Constant):
            copy.tensor = node.tensor
        for old, new in zip(node.outputs, copy.outputs, strict=True):
            self.values[old] = new
            new.name = old.name and prefix + old.name
            new.dtype = new.dtype or old.dtype
            if not isinstance(node, Op) and new.tensor is None:  # All that is known of it is from the file.
                new.shape = old.shape and tuple(
                    size if isinstance(size, int) else size.space.dim() for size in old.shape
                )
        if node.bodies:
            bodies = {body: self.copy_body(body) for body in node.bodies}
            copy.attrs = {name: _with_bodies(setting, bodies) for name, setting in copy.attrs.items()}
            copy.set_bodies(bodies.values())
        return copy

    def copy_body(self, body: Graph) -> Graph:
        copy = Graph(body.name)
        copy.source, copy.output_names, copy.sink.order = body.source, list(body.output_names), self.order
        order.sort(body)
        for node in body.nodes:
            copy.add(self.copy(node))
        copy.inputs = self.mapped(body.inputs)
        copy.sink.set_inputs(self.mapped(body.outputs))
        copy.sink.set_controls(self.copies[node] for node in body.sink.controls)
        copy.sink.attrs = body.sink.attrs
        return copy


class Instance(Copier):
    """A whole graph as one op runs it."""

    def __init__(self, owner: Control, graph: Graph, arguments: Sequence[Value]) -> None:
        self.owner, self.graph, self.order = owner, graph, owner.order
        self.values = dict(zip(graph.inputs, arguments, strict=True))
        self.copies = {value.producer: self.values[value].producer for value in graph.inputs}

    def blank(self, node: Node) -> Node:
        return self.owner.instance(node)

    def nodes(self, prefix: str = "") -> Iterator[Node]:
        """A copy of each node but the inputs, in order."""
        order.sort(self.graph)
        return (self.copy(node, prefix) for node in list(self.graph.nodes) if node not in self.copies)

    @property
    def outputs(self) -> list[Value]:
        return self.mapped(self.graph.outputs)

    @property
    def effects(self) -> list[Node]:
        """The copies of the nodes that must run whether or not they are read."""
        return [self.copies[node] for node in self.graph.sink.controls]


def blank_copy(node: Node) -> Node:
    copy = type(node)(node.op_type, [], len(node.outputs), node.attrs)
    copy.source, copy.edited, copy.copy_of = node.source, node.edited, node
    return copy


def _with_bodies(setting: Any, bodies: dict[Graph, Graph]) -> Any:
    if isinstance(setting, tuple) and setting and isinstance(setting[0], Graph):
        return tuple(bodies[body] for body in setting)
    return bodies[setting] if isinstance(setting, Graph) else setting
