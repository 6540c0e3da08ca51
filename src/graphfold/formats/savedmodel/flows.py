"""Follows tensors through the ops that only hand them on: copies, calls, conditionals and loops.

Tensors that may be one another form a group. So a group's `uses` are all that can happen to a variable's handle.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from graphfold.formats.graphdef.library import mentions
from graphfold.formats.graphdef.schema import Proto
from graphfold.formats.savedmodel.graphs import CALLS, data_inputs, node_name, output_index

type Slot = tuple[str | None, str, int]
"""A tensor: its function or None, its node or argument, and its index."""
type VariableName = tuple[bytes, bytes]

_ANONYMOUS = b"cd2c89b7-88b7-44c8-ad83-06c2a9158347"
"""The shared name of a resource that shares nothing."""


class Site(NamedTuple):
    """A node that gives or takes a tensor, and in which position. It is None for what can't be seen."""

    scope: str | None
    node: Proto | None
    position: int = 0

    @property
    def op(self) -> str:
        return "" if self.node is None else str(self.node.op)


class Group(NamedTuple):
    sources: list[Site]
    uses: list[Site]


def slot(scope: str | None, reference: str) -> Slot:
    return scope, node_name(reference), output_index(reference)


def variable_name(node: Proto) -> VariableName:
    """Nodes that agree in this are one variable."""
    container, shared = (node.attr[key].s if key in node.attr else b"" for key in ("container", "shared_name"))
    return container, node.name.encode() if shared in (b"", _ANONYMOUS) else shared


class Flows:
    def __init__(self, graph: Proto) -> None:
        self.functions: dict[str, Proto] = {function.signature.name: function for function in graph.library.function}
        self.carriers: list[tuple[str | None, Proto]] = []
        """The nodes that hand tensors on."""
        self._parents: dict[Slot, Slot] = {}
        self._variables: dict[VariableName, Slot] = {}
        self._ends: dict[tuple[str | None, str], Proto] = {}
        self._hidden = {
            name for name, item in self.functions.items() if "api_implements" in item.attr or item.signature.attr
        }
        """Functions whose arguments and results must keep their types, as not all that runs them can be followed."""
        for scope, nodes in [(None, graph.node), *((name, item.node_def) for name, item in self.functions.items())]:
            for node in nodes:
                self._link(scope, node)
        self._groups: defaultdict[Slot, Group] = defaultdict(lambda: Group([], []))
        self._fill_groups()

    def group(self, tensor: Slot) -> Group:
        return self._groups[self._root(tensor)]

    def arguments(self, name: str) -> list[Slot]:
        return [(name, argument.name, 0) for argument in self.functions[name].signature.input_arg]

    def results(self, name: str) -> list[Slot]:
        function = self.functions[name]
        return [slot(name, function.ret.get(result.name, "")) for result in function.signature.output_arg]

    def _link(self, scope: str | None, node: Proto) -> None:
        try:
            pairs = list(self._passages(scope, node))
        except KeyError, ValueError:  # It does not fit its functions.
            pairs = []
        if pairs:
            self.carriers.append((scope, node))
        else:
            self._ends[scope, node.name] = node
            self._hidden.update(name for name in mentions([node]) if name in self.functions)
        if node.op in ("VarHandleOp", "VariableV2", "Variable"):
            own = scope, node.name, 0
            pairs.append((own, self._variables.setdefault(variable_name(node), own)))
        for one, other in pairs:
            self._parents[self._root(one)] = self._root(other)

    def _passages(self, scope: str | None, node: Proto) -> Iterator[tuple[Slot, Slot]]:
        def outputs(count: int) -> list[Slot]:
            return [(scope, node.name, index) for index in range(count)]

        def callee(key: str) -> Proto:
            return dict(node.attr)[key]

        inputs, op = [slot(scope, reference) for reference in data_inputs(node)], node.op.removeprefix("Stateless")
        if op in ("Identity", "Enter", "IdentityN"):
            yield from zip(inputs, outputs(len(inputs)), strict=True)
        elif op == "Switch":
            yield from zip(inputs[:1] * 2, outputs(2), strict=True)
        elif op == "While":
            condition, body = callee("cond").func.name, callee("body").func.name
            for others in self.arguments(condition), self.arguments(body), self.results(body), outputs(len(inputs)):
                yield from zip(inputs, others, strict=True)
        elif op in (*CALLS, "If", "Case"):
            keys = {"If": ("then_branch", "else_branch"), "Case": ()}.get(op, ("f",))
            for function in [callee(key).func for key in keys] or callee("branches").list.func:
                yield from zip(inputs[op not in CALLS :], self.arguments(function.name), strict=True)
                results = self.results(function.name)
                yield from zip(results, outputs(len(results)), strict=True)

    def _fill_groups(self) -> None:
        tensors = dict.fromkeys(self._parents)
        for (scope, _), node in self._ends.items():
            for position, reference in enumerate(data_inputs(node)):
                self.group(tensor := slot(scope, reference)).uses.append(Site(scope, node, position))
                tensors[tensor] = None
        for scope, name, index in tensors:
            if (scope, name) in self._ends:
                self.group((scope, name, index)).sources.append(Site(scope, self._ends[scope, name], index))
        for name in self._hidden:
            for tensor in (*self.arguments(name), *self.results(name)):
                for sites in self.group(tensor):
                    sites.append(Site(name, None))

    def _root(self, tensor: Slot) -> Slot:
        parents = self._parents
        while (parent := parents.get(tensor, tensor)) != tensor:
            parents[tensor] = parents.get(parent, parent)
            tensor = parent
        return tensor
