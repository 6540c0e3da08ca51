"""Cutting and renaming TensorFlow graphs as messages, before they are read into the IR and after they are written."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache

from graphfold.errors import ModelError
from graphfold.formats.graphdef.library import mentions
from graphfold.formats.graphdef.schema import Proto
from graphfold.formats.savedmodel.schema import GraphDef

CALLS = ("PartitionedCall", "StatefulPartitionedCall")


def node_name(reference: str) -> str:
    return reference.removeprefix("^").partition(":")[0]


def output_index(reference: str) -> int:
    """Of `node`, `node:1`, or a function's `node:output:1`, which counts within that named output."""
    digits = reference.rpartition(":")[2]
    return int(digits) if ":" in reference and digits.isdecimal() and len(digits) < 10 else 0


def data_inputs(node: Proto) -> list[str]:
    return [reference for reference in node.input if reference[:1] != "^"]


def bodies(graph: Proto) -> list[Proto]:
    """The nodes of the main graph, and those of each function."""
    return [graph.node, *(function.node_def for function in graph.library.function)]


def renamed(reference: str, names: Mapping[str, str]) -> str:
    name = node_name(reference)
    return "^" * reference.startswith("^") + names.get(name, name) + reference.removeprefix("^")[len(name) :]


def rename(nodes: Iterable[Proto], names: Mapping[str, str]) -> None:
    for node in nodes if names else ():
        node.name = names.get(node.name, node.name)
        node.input[:] = [renamed(reference, names) for reference in node.input]


def closure[T](roots: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> dict[T, None]:
    found = dict.fromkeys(roots)
    pending = list(found)
    for item in pending:
        for other in neighbours(item):
            if other not in found:
                found[other] = None
                pending.append(other)
    return found


class Index:
    """A graph by name."""

    def __init__(self, graph: Proto) -> None:
        self.graph = graph
        self.nodes: dict[str, Proto] = {node.name: node for node in graph.node}
        self.functions: dict[str, Proto] = {function.signature.name: function for function in graph.library.function}
        if len(self.nodes) != len(graph.node):
            raise ModelError("one graph defines a node twice")
        self._companions: dict[str, list[str]] = {name: [] for name in self.functions}
        variants: dict[bytes, list[str]] = {}
        for name, function in self.functions.items():
            if "api_implements" in function.attr:
                self._companions[name] = variants.setdefault(function.attr["api_implements"].s, [])
                self._companions[name].append(name)
        for entry in graph.library.gradient:
            self._companions.get(entry.function_name, []).append(entry.gradient_func)
        self.callees = cache(self._callees)

    def node(self, reference: str) -> Proto:
        if (name := node_name(reference)) not in self.nodes:
            raise ModelError(f"{reference!r} is named, but nothing defines it")
        return self.nodes[name]

    def needed(self, roots: Iterable[str], cuts: Iterable[str] = ()) -> list[Proto]:
        """The nodes that running these takes, in the graph's order, if the tensors `cuts` are fed."""
        fed = {(node_name(reference), output_index(reference)) for reference in cuts}

        def producers(references: Iterable[str]) -> Iterator[str]:
            for reference in references:
                if reference[:1] == "^" or (node_name(reference), output_index(reference)) not in fed:
                    yield self.node(reference).name

        names = closure(producers(roots), lambda name: producers(self.nodes[name].input))
        return [node for name, node in self.nodes.items() if name in names]

    def extract(self, nodes: Iterable[Proto]) -> Proto:
        """A new graph of these nodes and the functions that they may run."""
        graph = GraphDef(node=nodes, versions=self.graph.versions)
        names = closure((name for name in mentions(graph.node) if name in self.functions), self.callees)
        graph.library.function.extend(self.functions[name] for name in sorted(names))
        graph.library.gradient.extend(entry for entry in self.graph.library.gradient if entry.function_name in names)
        return graph

    def _callees(self, name: str) -> list[str]:
        named = dict.fromkeys([*mentions(self.functions[name].node_def), *self._companions[name]])
        return [callee for callee in named if callee in self.functions]
