"""Names for the nodes of a GraphDef: their own wherever possible, and always those that the user fetches."""

from collections.abc import Iterable

from graphfold.formats.document import Namespace
from graphfold.ir.graph import Graph, Input, Node, Value


class Names:
    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self.of: dict[Node, str] = {}
        self.copies: dict[str, dict[int, Value]] = {}
        """Fetched names that no node can take, each with the values that its outputs must be."""
        self._taken = Namespace(reserved)

    def assign(self, graph: Graph) -> None:
        of, taken = self.of, self._taken
        for node in graph.nodes:
            if (node.keep or isinstance(node, Input)) and node.name:
                of[node] = node.name if node.op_type == "_Arg" else taken.claim(node.name)
        self._assign_fetched(graph)
        for node in graph.nodes:
            if node not in of and node.name and node.name not in taken:
                of[node] = node.name
                taken.add(node.name)
        for node in graph.nodes:
            if node not in of:
                of[node] = taken.claim(node.name or node.op_type.lstrip("_"))

    def _assign_fetched(self, graph: Graph) -> None:
        fetched: dict[str, dict[int, Value]] = {}
        for name, value in zip(graph.output_names, graph.outputs, strict=True):
            if name is not None:
                node_name, _, index = name.partition(":")
                fetched.setdefault(node_name, {})[int(index or 0)] = value
        self._taken.update(fetched)
        # A node that already has one of the names comes first, so that a second run agrees with the first.
        for name in sorted(fetched, key=lambda name: _first(fetched[name]).name != name):
            node = _first(fetched[name])
            fits = all(value.producer is node and value.index == index for index, value in fetched[name].items())
            if not fits or self.of.setdefault(node, name) != name:
                self.copies[name] = fetched[name]


def _first(outputs: dict[int, Value]) -> Node:
    return next(iter(outputs.values())).producer
