"""Control flow as TensorFlow 2 writes it: nodes that run functions of the graph's library.

Many nodes may run one function, so it is no node's body: it is optimized by itself, or inlined.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from graphfold.ir import dtypes
from graphfold.ir.graph import Graph, Model, Node
from graphfold.ops.families.control import Call, Conditional, Control, truth
from graphfold.ops.graphdef import signatures
from graphfold.ops.graphdef.types import Callees, Undecoded
from graphfold.ops.op import TensorType


class Functional(Control):
    callee_attrs: ClassVar[Sequence[str]] = ()
    callees: Sequence[Graph] = ()

    @property
    def graphs(self) -> Sequence[Graph]:
        return self.callees

    @property
    def foldable(self) -> bool:
        return False

    def callee_names(self) -> list[str]:
        settings = [self.attrs.get(name) for name in self.callee_attrs]
        return [name for setting in settings for name in (setting.names if isinstance(setting, Callees) else [""])]

    def fits(self) -> bool:
        """Whether it has as many inputs and outputs as its functions need."""
        raise NotImplementedError

    def instance(self, node: Node) -> Node:
        copy = super().instance(node)
        vars(copy).update({name: vars(node)[name] for name in ("callees", "result_names") if name in vars(node)})
        return copy

    def infer(self) -> Sequence[TensorType]:
        return []


class PartitionedCall(Functional, Call):
    callee_attrs = ("f",)

    @property
    def function(self) -> Graph:
        return self.callees[0]

    @property
    def may_inline(self) -> bool:
        """A function that is compiled as a unit, or that has its own gradient, must stay one."""
        function = self.function
        marks = (self.attrs, function.sink.attrs)
        return not any(attrs.get(mark) for attrs in marks for mark in _STAYS_A_CALL)

    def fits(self) -> bool:
        return _counts(self.function) == (len(self.inputs), len(self.outputs))


class DirectCall(PartitionedCall):
    """Its op type is the function's name."""

    def callee_names(self) -> list[str]:
        return [self.op_type]


class If(Functional, Conditional):
    callee_attrs = ("then_branch", "else_branch")

    @property
    def branches(self) -> Sequence[Graph]:
        return self.callees

    @property
    def taken(self) -> Graph | None:
        """A scalar is true unless it is zero or an empty string, and any other tensor unless it is empty."""
        condition = self.condition
        if condition.rank != 0:
            holds = condition.size != 0 if isinstance(condition.size, int) else None
        else:
            holds = truth(condition) if condition.scalar is None else bool(condition.scalar)
        return None if holds is None else self.branches[not holds]

    def fits(self) -> bool:
        return all(_counts(branch) == (len(self.inputs) - 1, len(self.outputs)) for branch in self.callees)


class Case(If):
    callee_attrs = ("branches",)

    @property
    def taken(self) -> Graph | None:
        index = self.condition.ints
        if index is None or len(index) != 1 or self.condition.dtype is not dtypes.INT32:
            return None
        return self.branches[index[0] if 0 <= index[0] < len(self.branches) else -1]


class While(Functional):
    callee_attrs = ("cond", "body")

    @property
    def condition(self) -> Graph:
        return self.callees[0]

    @property
    def body(self) -> Graph:
        return self.callees[1]

    def fits(self) -> bool:
        count = len(self.inputs)
        return _counts(self.condition) == (count, 1) and _counts(self.body) == (count, count)


_STAYS_A_CALL = ("_noinline", "_XlaMustCompile", "_XlaCompile", "_implements", "api_implements")


def _counts(function: Graph) -> tuple[int, int]:
    return len(function.inputs), len(function.outputs)


def direct_call(op_type: str, attrs: Mapping[str, Any], result_names: Sequence[str]) -> Node:
    node = DirectCall(op_type, [], len(result_names), attrs)
    vars(node)["result_names"] = result_names
    return node


def flat_output(node: Node, name: str, index: int) -> int | None:
    """The position among the node's outputs of what a function calls `node:name:index`."""
    names: Sequence[str] | None = vars(node).get("result_names")
    if names is None:
        return signatures.flat_output(node.op_type, node.attrs, name, index)
    return names.index(name) if name in names and not index else None


def named_output(node: Node, flat: int) -> tuple[str, int] | None:
    names: Sequence[str] | None = vars(node).get("result_names")
    return signatures.named_output(node.op_type, node.attrs, flat) if names is None else (names[flat], 0)


def mentioned(node: Node) -> list[str]:
    """Every name by which the node may refer to a function."""
    settings = (setting for setting in node.attrs.values() if isinstance(setting, Undecoded))
    return [node.op_type, *(name for setting in settings for name in setting.functions)]


MAX_CALL_DEPTH = 32


def link(model: Model) -> None:
    """Give each node its functions. It is opaque if one is missing, unread, recursive or nested too deep."""
    calls = {graph: [node for node in graph.nodes if isinstance(node, Functional)] for graph in model.graphs}
    linked: set[Graph | None] = set()
    for _ in range(MAX_CALL_DEPTH if model.functions else 0):
        linked |= {graph for graph, nodes in calls.items() if not nodes and not graph.sink.keep}
        for graph, nodes in calls.items():
            for node in nodes:
                callees = [model.functions.get(name) for name in node.callee_names()]
                if linked.issuperset(callees):
                    node.callees = list(filter(None, callees))
            calls[graph] = [node for node in nodes if not node.callees]
    for node in [node for graph in model.graphs for node in graph.nodes if isinstance(node, Functional)]:
        if not node.callees or not node.fits():
            node.__class__ = Node  # type: ignore[assignment]


TABLE: dict[str, type[Node]] = {
    **dict.fromkeys(["PartitionedCall", "StatefulPartitionedCall"], PartitionedCall),
    **{f"{prefix}{kind.__name__}": kind for kind in (If, Case, While) for prefix in ("", "Stateless")},
}
