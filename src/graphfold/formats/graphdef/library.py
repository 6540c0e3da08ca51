"""Gives each node the functions that it runs, and each function that has changed a new name."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping

from graphfold.formats.graphdef import attributes
from graphfold.formats.graphdef.schema import GraphDef, Proto
from graphfold.formats.payloads import Payloads, joined
from graphfold.ir.graph import Constant, Graph, Input, Model, Node
from graphfold.ops.copying import Copier
from graphfold.ops.families.calls import mentioned
from graphfold.ops.graphdef import signatures
from graphfold.ops.graphdef.flow import Enter
from graphfold.ops.graphdef.functional import RESULT_NAMES, Call, Case, Functional, is_pure
from graphfold.ops.graphdef.types import Callees

UNREAD, COMPANIONS = "unread", "companions"
"""Attributes of a function's sink: what it names if it could not be read, and the functions that go with it."""
MAX_CALL_DEPTH = 32
MAX_COPIED_BYTES = 1 << 20
"""For all further copies of functions that are the bodies of several nodes."""
_NODE_BYTES = 64


class Linker:
    """Callees come before their callers. A node is opaque if one is missing, unread, recursive or nested too deep."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.calls: dict[Graph, type[Call]] = {}
        """The class for the calls of each function that is linked."""
        self.copied: dict[Graph, int] = {}
        """The functions that have become bodies, with what another copy takes."""
        self.room = MAX_COPIED_BYTES

    def link(self) -> None:
        graphs = [graph for graph in self.model.graphs if UNREAD not in graph.sink.attrs]
        waiting = {graph: {n: self._callees(n) for n in graph.nodes if isinstance(n, Functional)} for graph in graphs}
        for _ in range(MAX_CALL_DEPTH):
            for graph in [g for g, nodes in waiting.items() if not any(f in waiting for n in nodes for f in nodes[n])]:
                for node, callees in waiting.pop(graph).items():
                    self._link(node, callees)
                if graph is not self.model.graph:
                    self.calls[graph] = _call_of(graph)
        for nodes in waiting.values():
            for node, callees in nodes.items():
                self._link(node, callees)
        graphs = self.model.graphs if self.copied else []
        named = {name for graph in graphs for node in (*graph.nodes, graph.sink) for name in mentioned(node)}
        for name in {function.name for function in self.copied} - named:
            del self.model.functions[name]

    def _callees(self, node: Functional) -> list[Graph]:
        settings = [node.attrs.get(name) for name in node.callee_attrs]
        names = [name for setting in settings for name in (setting.names if isinstance(setting, Callees) else [""])]
        found = [self.model.functions.get(name) for name in ([node.op_type] if RESULT_NAMES in node.attrs else names)]
        return [] if None in found else list(filter(None, found))

    def _link(self, node: Functional, callees: list[Graph]) -> None:
        arities = [(len(callee.inputs), len(callee.outputs)) for callee in callees if callee in self.calls]
        fits = arities == node.arities(len(callees))
        if fits and isinstance(node, Call):
            node.__class__ = self.calls[callees[0]]
        elif fits and all(map(self._may_copy, callees)):
            node.set_bodies(Copier().copy_body(callee) for callee in callees)
            settings = [node.bodies] if isinstance(node, Case) else node.bodies
            node.attrs = {**node.attrs, **dict(zip(node.callee_attrs, settings, strict=True))}
        else:
            node.__class__ = Node  # type: ignore[assignment]

    def _may_copy(self, function: Graph) -> bool:
        """Copies of a loop of plain nodes would share its frame, and companions know a function by its name."""
        if function in self.copied:
            self.room -= self.copied[function]
            return self.room >= 0
        has_loop = any(isinstance(node, Enter) or node.feeds_back for node in function.nodes)
        if has_loop or function.sink.attrs[COMPANIONS].functions:
            return False
        sizes = (node.tensor.stored_bytes if isinstance(node, Constant) else _NODE_BYTES for node in function.walk())
        self.copied[function] = sum(sizes)
        return True


def _call_of(function: Graph) -> type[Call]:
    nodes = (node for node in function.walk() if not isinstance(node, (Constant, Input)))
    size = sum(node.expanded_size if isinstance(node, Call) else 1 for node in nodes)
    return type("Call", (Call,), {"callee": function, "is_pure": is_pure(function), "expanded_size": size})


def rename_changed(proto: Proto, source: Proto, payloads: Payloads) -> None:
    """TensorFlow and its converters take two functions of one name for the same, even in two models of a process."""
    before = {function.signature.name: function for function in source.library.function}
    after = {function.signature.name: function for function in proto.library.function}
    callees = {name: set(mentions(function.node_def)) for name, function in after.items()}
    changed: set[str] = set()
    more = {name for name in after if after[name] != before.get(name)}
    while more:
        changed |= more
        more = {name for name in after.keys() - changed if callees[name] & more}
    if not changed:
        return
    suffix = hashlib.sha256(joined(payloads.serialize(GraphDef(library=proto.library)))).hexdigest()[:8]
    names = {name: f"{name}_{suffix}" for name in changed}
    rename_callees(proto.node, names)
    for name, function in after.items():
        function.signature.name = names.get(name, name)
        rename_callees(function.node_def, names)
    for entry in (*proto.library.gradient, *proto.library.registered_gradients):
        for field, name in entry.ListFields():
            setattr(entry, field.name, names.get(name, name))


def mentions(nodes: Iterable[Proto]) -> Iterator[str]:
    """Every name that may be a function's."""
    return (getattr(*place) for place in _places(nodes))


def rename_callees(nodes: Iterable[Proto], names: Mapping[str, str]) -> None:
    for message, field in _places(nodes) if names else ():
        if (name := getattr(message, field)) in names:
            setattr(message, field, names[name])


def _places(nodes: Iterable[Proto]) -> Iterator[tuple[Proto, str]]:
    for node in nodes:
        if signatures.signature(node.op) is None:
            yield node, "op"
        for setting in node.attr.values():
            if setting.WhichOneof("value") in ("func", "list"):
                yield from ((function, "name") for function in attributes.functions_in(setting))
