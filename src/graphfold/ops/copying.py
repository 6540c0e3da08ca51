"""Copies of a graph's nodes, as one op runs them on its own arguments."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from graphfold.ir import order
from graphfold.ir.graph import Constant, Graph, Node, Value
from graphfold.ops.families.control import Control
from graphfold.ops.op import Op


class Copier:
    def __init__(self, owner: Control, graph: Graph, arguments: Sequence[Value], prefix: str = "") -> None:
        self.owner = owner
        self.graph = graph
        self.prefix = prefix
        """Goes before every name, to tell apart the copies of one function."""
        self.values = dict(zip(graph.inputs, arguments, strict=True))
        self.copies: dict[Node, Node] = {value.producer: self.values[value].producer for value in graph.inputs}

    def nodes(self) -> Iterator[Node]:
        """A copy of each node but the inputs, in order. It has its inputs and bodies, and is in no graph."""
        order.sort(self.graph)
        return (self._copy(node) for node in list(self.graph.nodes) if node not in self.copies)

    @property
    def outputs(self) -> list[Value]:
        return self._mapped(self.graph.outputs)

    @property
    def effects(self) -> list[Node]:
        """The copies of the nodes that must run whether or not they are read."""
        return [self.copies[node] for node in self.graph.sink.controls]

    def _mapped(self, values: Sequence[Value]) -> list[Value]:
        return [self.values.get(value, value) for value in values]

    def _copy(self, node: Node) -> Node:
        copy = self.copies[node] = self.owner.instance(node)
        copy.inputs = self._mapped(node.inputs)
        copy.domain, copy.version, copy.device = node.domain, node.version, node.device
        copy.name, copy.keep, copy.order = node.name and self.prefix + node.name, node.keep, self.owner.order
        if node.controls:
            copy.set_controls(self.copies.get(control, control) for control in node.controls)
        if isinstance(node, Constant) and isinstance(copy, Constant):
            copy.tensor = node.tensor
        for old, new in zip(node.outputs, copy.outputs, strict=True):
            self.values[old] = new
            new.name = old.name and self.prefix + old.name
            if not isinstance(node, Op) and new.tensor is None:  # All that is known of it is from the file.
                new.dtype = old.dtype
                new.shape = old.shape and tuple(
                    size if isinstance(size, int) else size.space.dim() for size in old.shape
                )
        if node.bodies:
            bodies = {body: self._copy_body(body) for body in node.bodies}
            copy.attrs = {name: _with_bodies(setting, bodies) for name, setting in copy.attrs.items()}
            copy.set_bodies(bodies.values())
        return copy

    def _copy_body(self, body: Graph) -> Graph:
        copy = Graph(body.name)
        copy.source, copy.output_names, copy.sink.order = body.source, list(body.output_names), self.owner.order
        order.sort(body)
        for node in body.nodes:
            copy.add(self._copy(node))
        copy.inputs = self._mapped(body.inputs)
        copy.sink.set_inputs(self._mapped(body.outputs))
        return copy


def _with_bodies(setting: Any, bodies: dict[Graph, Graph]) -> Any:
    if isinstance(setting, tuple) and setting and isinstance(setting[0], Graph):
        return tuple(bodies[body] for body in setting)
    return bodies[setting] if isinstance(setting, Graph) else setting
