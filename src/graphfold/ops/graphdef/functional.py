"""Control flow as TensorFlow 2 writes it: nodes that run functions of the graph's library.

Many nodes may run one function, so it is no node's body: it is optimized by itself, or inlined.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from graphfold.ir.graph import Graph, Input, Node, Value
from graphfold.ops.families.control import (
    MAX_EXPANDED_SIZE,
    Call,
    Conditional,
    Control,
    blank_copy,
    common_shape,
    truth,
)
from graphfold.ops.families.elementwise import Identity
from graphfold.ops.graphdef import signatures
from graphfold.ops.graphdef.types import Callees
from graphfold.ops.op import PartialShape, TensorType
from graphfold.ops.trials import instantiate

if TYPE_CHECKING:
    from graphfold.ops.inference import Inference

_STAYS_A_CALL = ("_noinline", "_XlaMustCompile", "_XlaCompile", "_implements", "api_implements")
_MAX_TRIALS = 4
_LINKED = ("callees", "is_pure", "size", "result_names")
"""What a node is told of its functions."""


class Functional(Control):
    """`library.link` fills in what it needs to know of its functions."""

    callee_attrs: ClassVar[Sequence[str]] = ()
    visits: ClassVar[int] = 1
    """How often inference may have to go through each function."""
    callees: Sequence[Graph] = ()
    is_pure = False
    size = MAX_EXPANDED_SIZE + 1
    """How many nodes it takes to follow every call. Functions that can't be copied count as too many."""
    result_names: Sequence[str] | None = None
    types: Sequence[TensorType] = ()

    @property
    def graphs(self) -> Sequence[Graph]:
        return self.callees

    @property
    def pure(self) -> bool:  # type: ignore[override]
        return self.is_pure

    @property
    def foldable(self) -> bool:
        return False

    @property
    def can_expand(self) -> bool:
        return self.size <= MAX_EXPANDED_SIZE

    def callee_names(self) -> list[str]:
        settings = [self.attrs.get(name) for name in self.callee_attrs]
        return [name for setting in settings for name in (setting.names if isinstance(setting, Callees) else [""])]

    def fits(self) -> bool:
        """Whether it has as many inputs and outputs as its functions need."""
        raise NotImplementedError

    def given(self) -> list[tuple[PartialShape, Value | None]]:
        """For each input of its functions: the shape that it always has, and the value if that is always the same."""
        return [(value.shape, value) for value in self.inputs[len(self.inputs) - len(self.callees[0].inputs) :]]

    def instance(self, node: Node) -> Node:
        return linked_copy(node)

    def infer(self) -> Sequence[TensorType]:
        return self.types


class PartitionedCall(Functional, Call):
    callee_attrs = ("f",)

    @property
    def function(self) -> Graph:
        return self.callees[0]

    @property
    def may_inline(self) -> bool:
        """A function that is compiled as a unit, or that converters know by its name, must stay one."""
        marks = (self.attrs, self.function.sink.attrs)
        return self.can_expand and not any(attrs.get(mark) for attrs in marks for mark in _STAYS_A_CALL)

    def fits(self) -> bool:
        return _counts(self.function) == (len(self.inputs), len(self.outputs))

    def infer_inside(self, inference: Inference) -> None:
        if self.can_expand:
            self.types = [(value.dtype, value.shape) for value in _results(self.function, self.inputs, inference)]


class DirectCall(PartitionedCall):
    """Its op type is the function's name."""

    def callee_names(self) -> list[str]:
        return [self.op_type]


class If(Functional, Conditional):
    callee_attrs: ClassVar[Sequence[str]] = ("then_branch", "else_branch")

    @property
    def branches(self) -> Sequence[Graph]:
        return self.callees

    @property
    def taken(self) -> Graph | None:
        holds = _holds(self.condition)
        return None if holds is None or not self.can_expand else self.branches[not holds]

    def fits(self) -> bool:
        return all(_counts(branch) == (len(self.inputs) - 1, len(self.outputs)) for branch in self.callees)

    def infer_inside(self, inference: Inference) -> None:
        if self.can_expand:
            results = zip(*(_results(branch, self.arguments, inference) for branch in self.branches), strict=True)
            self.types = [(None, common_shape(values)) for values in results]


class Case(If):
    callee_attrs = ("branches",)

    @property
    def taken(self) -> Graph | None:
        index = self.condition.ints
        if index is None or len(index) != 1 or not self.can_expand:
            return None
        return self.branches[index[0] if 0 <= index[0] < len(self.branches) else -1]


class While(Functional):
    callee_attrs = ("cond", "body")
    visits = _MAX_TRIALS + 2
    trips: int | None = None
    """How often the body runs, if that is never or once."""

    @property
    def condition(self) -> Graph:
        return self.callees[0]

    @property
    def body(self) -> Graph:
        return self.callees[1]

    def fits(self) -> bool:
        count = len(self.inputs)
        return _counts(self.condition) == (count, 1) and _counts(self.body) == (count, count)

    def given(self) -> list[tuple[PartialShape, Value | None]]:
        shapes = [shape for _, shape in self.types] or [None] * len(self.inputs)
        states = zip(shapes, self.inputs, self.body.inputs, self.body.outputs, strict=True)
        return [(shape, first if _uncopied(last) is argument else None) for shape, first, argument, last in states]

    def infer_inside(self, inference: Inference) -> None:
        if not self.can_expand:
            return
        holds = _holds(_results(self.condition, self.inputs, inference)[0])
        if holds:
            second = _results(self.body, self.inputs, inference)
            self.trips = 1 if _holds(_results(self.condition, second, inference)[0]) is False else None
        elif holds is not None:
            self.trips = 0
        self.types = self._steady_types(inference)

    def _steady_types(self, inference: Inference) -> list[TensorType]:
        """By induction: the sizes that the body gives back as it got them."""
        shapes = [None if value.shape is None else [*value.shape] for value in self.inputs]
        assumed: list[TensorType] = [(value.dtype, shape) for value, shape in zip(self.inputs, shapes, strict=True)]
        for _ in range(_MAX_TRIALS):
            state = [Input("Input", [], 1, {}).output for _ in assumed]
            for value, (dtype, shape) in zip(state, assumed, strict=True):
                value.dtype = dtype
                inference.refine_shape(value, shape)
            pairs = zip(state, _results(self.body, state, inference), self.inputs, strict=True)
            previous, assumed = assumed, [(values[0].dtype, common_shape(values)) for values in pairs]
            if assumed == previous:
                return assumed
        return []


def _uncopied(value: Value) -> Value:
    while isinstance(value.producer, Identity):
        value = value.producer.x
    return value


def _counts(function: Graph) -> tuple[int, int]:
    return len(function.inputs), len(function.outputs)


def _holds(condition: Value) -> bool | None:
    """A scalar is true unless it is zero or an empty string, and any other tensor unless it is empty."""
    if condition.rank != 0:
        return condition.size != 0 if isinstance(condition.size, int) else None
    return truth(condition) if condition.scalar is None else bool(condition.scalar)


def _results(function: Graph, arguments: Sequence[Value], inference: Inference) -> list[Value]:
    call = PartitionedCall("PartitionedCall", list(arguments), 0, {})
    call.callees = [function]
    return instantiate(call, inference).outputs


def linked_copy(node: Node) -> Node:
    """A copy of a node with no inputs yet, which still knows its functions."""
    copy = blank_copy(node)
    vars(copy).update({name: vars(node)[name] for name in _LINKED if name in vars(node)})
    return copy


def runs_functions(node: Node) -> bool:
    """Also true of a node that is opaque because its functions are."""
    return node.op_type in TABLE or "result_names" in vars(node)


def flat_output(node: Node, name: str, index: int) -> int | None:
    """The position among the node's outputs of what a function calls `node:name:index`."""
    names: Sequence[str] | None = vars(node).get("result_names")
    if names is None:
        return signatures.flat_output(node.op_type, node.attrs, name, index)
    return names.index(name) if name in names and not index else None


def named_output(node: Node, flat: int) -> tuple[str, int] | None:
    names: Sequence[str] | None = vars(node).get("result_names")
    return signatures.named_output(node.op_type, node.attrs, flat) if names is None else (names[flat], 0)


TABLE: dict[str, type[Node]] = {
    **dict.fromkeys(["PartitionedCall", "StatefulPartitionedCall"], PartitionedCall),
    **{f"{prefix}{kind.__name__}": kind for kind in (If, Case, While) for prefix in ("", "Stateless")},
}
