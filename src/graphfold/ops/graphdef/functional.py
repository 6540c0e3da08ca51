"""Control flow as TensorFlow 2 writes it: nodes that run functions of the graph's library.

An If, Case or While owns copies of its functions as its bodies. They read no outer values.
"""

from collections.abc import Sequence
from typing import ClassVar

from graphfold.ir import dtypes
from graphfold.ir.dims import Space
from graphfold.ir.graph import Graph, Input, Node, Value
from graphfold.ops.families import calls
from graphfold.ops.families.control import Conditional, Control, Loop, truth
from graphfold.ops.graphdef import signatures
from graphfold.ops.graphdef.flow import Flow
from graphfold.ops.inference import Inference
from graphfold.ops.trials import foresee, infer_branches, infer_loop

LOWERING = "_lower_using_switch_merge"
"""Asks TensorFlow to run a While or an If as Switch and Merge nodes."""
RESULT_NAMES = "result names"
"""The key among a node's attributes for the outputs of the function that is its op type. No file holds it."""
_STAYS_A_CALL = ("_noinline", "_XlaMustCompile", "_XlaCompile", "_implements", "api_implements")


class Functional(Control):
    is_closed = True
    callee_attrs: ClassVar[Sequence[str]]

    @property
    def pure(self) -> bool:  # type: ignore[override]
        return bool(self.bodies) and all(map(is_pure, self.bodies))

    @property
    def foldable(self) -> bool:
        return False

    def arities(self, count: int) -> list[tuple[int, int]]:
        """How many inputs and outputs each of so many functions must have."""
        raise NotImplementedError


class Call(calls.Call, Functional):
    """TensorFlow inlines it anyway when it loads the graph."""

    callee_attrs = ("f",)
    tiny, spare_nodes = 6, 4096

    @property
    def is_marked(self) -> bool:  # type: ignore[override]
        """A function that is compiled as a unit, or that converters know by its name, must stay one."""
        return any(attrs.get(mark) for attrs in (self.attrs, self.callee.sink.attrs) for mark in _STAYS_A_CALL)

    @property
    def may_inline(self) -> bool:
        return not self.is_marked

    def arities(self, count: int) -> list[tuple[int, int]]:
        return [(len(self.inputs), len(self.outputs))]


class If(Functional, Conditional):
    callee_attrs: ClassVar[Sequence[str]] = ("then_branch", "else_branch")

    @property
    def is_boolean(self) -> bool:
        return self.condition.dtype is dtypes.BOOL and self.condition.rank == 0

    @property
    def taken(self) -> Graph | None:
        holds = _holds(self.condition)
        return None if holds is None else self.branches[not holds]

    @property
    def can_drop_outputs(self) -> bool:
        return self.pure and not self.is_pinned  # An effect may run only for the sake of one output.

    def attrs_without(self, outputs: Sequence[int]) -> dict[str, object]:
        lists = {name: enumerate(self.attrs.get(name) or ()) for name in ("Tout", "output_shapes")}
        return {**self.attrs, **{name: tuple(x for i, x in lists[name] if i not in outputs) for name in lists}}

    def arities(self, count: int) -> list[tuple[int, int]]:
        return [(len(self.inputs) - 1, len(self.outputs))] * max(count, 1)

    def infer_inside(self, inference: Inference) -> None:
        infer_branches(self, inference)


class Case(If):
    callee_attrs = ("branches",)

    @property
    def branches(self) -> Sequence[Graph]:
        return self.bodies

    @property
    def taken(self) -> Graph | None:
        index = self.condition.ints
        if index is None or len(index) != 1:
            return None
        return self.branches[index[0] if 0 <= index[0] < len(self.branches) else -1]


class While(Functional, Loop):
    """Its second body is the condition, which is asked before each trip."""

    callee_attrs = ("body", "cond")

    @property
    def can_drop_outputs(self) -> bool:
        return False  # Converters know the counter and the limit by their positions.

    def count_trips(self, space: Space) -> int | None:
        body, condition = self.bodies
        holds = _holds(foresee(condition, self.inputs, space)[0]) if is_pure(condition) else None
        if not holds:
            return None if holds is None else 0
        return 1 if _holds(foresee(condition, foresee(body, self.inputs, space), space)[0]) is False else None

    def arities(self, count: int) -> list[tuple[int, int]]:
        return [(len(self.inputs), len(self.inputs)), (len(self.outputs), 1)]

    def infer_inside(self, inference: Inference) -> None:
        infer_loop(self, inference)


def _holds(condition: Value) -> bool | None:
    """A scalar is true unless it is zero or an empty string, and any other tensor unless it is empty."""
    if condition.rank != 0:
        return condition.size != 0 if isinstance(condition.size, int) else None
    return truth(condition) if condition.scalar is None else bool(condition.scalar)


def is_pure(function: Graph) -> bool:
    return all(isinstance(node, (Input, Flow)) or node.pure for node in function.nodes)


def runs_functions(node: Node) -> bool:
    """Also true of a node that is opaque because its functions are."""
    return node.op_type in TABLE or RESULT_NAMES in node.attrs


def flat_output(node: Node, name: str, index: int) -> int | None:
    """The position among the node's outputs of what a function calls `node:name:index`."""
    names: Sequence[str] | None = node.attrs.get(RESULT_NAMES)
    if names is None:
        return signatures.flat_output(node.op_type, node.attrs, name, index)
    return names.index(name) if name in names and not index else None


def named_output(node: Node, flat: int) -> tuple[str, int] | None:
    names: Sequence[str] | None = node.attrs.get(RESULT_NAMES)
    return signatures.named_output(node.op_type, node.attrs, flat) if names is None else (names[flat], 0)


TABLE: dict[str, type[Node]] = {
    **dict.fromkeys(["PartitionedCall", "StatefulPartitionedCall"], Call),
    **{f"{prefix}{kind.__name__}": kind for kind in (If, Case, While) for prefix in ("", "Stateless")},
}
