"""Ops that run other graphs: conditionals, loops and calls.

A node either owns those graphs, as its `bodies`, or names functions that other nodes may run too.
Only bodies learn from the node's inputs or are edited for it; either kind can be inlined.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from graphfold.ir import dims
from graphfold.ir.dims import Dim, Shape
from graphfold.ir.graph import ABSENT, MAX_ENTRIES, Graph, Input, Node, Value
from graphfold.ops.op import Op, PartialShape, TensorType

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder
    from graphfold.ops.inference import Inference

MAX_EXPANDED_SIZE = 2_000
"""A tower of functions that each call the next one twice would otherwise be followed without end."""


class Control(Op):
    data_slots = slice(0, None)

    @property
    def graphs(self) -> Sequence[Graph]:
        """Every graph that it may run."""
        return self.bodies

    @property
    def pure(self) -> bool:  # type: ignore[override]
        return all(node.pure or isinstance(node, Input) for graph in self.graphs for node in graph.nodes)

    def infer(self) -> Sequence[TensorType]:
        return []

    def infer_inside(self, inference: Inference) -> None:
        """Carry what is known of the inputs into the graphs. It comes before `infer`."""

    def instance(self, node: Node) -> Node:
        """A copy of a node of one of the graphs, as this op runs it, with no inputs yet."""
        return blank_copy(node)


class Conditional(Control):
    """Runs one of its branches, whose outputs are its own."""

    @property
    def condition(self) -> Value:
        return self.inputs[0]

    @property
    def arguments(self) -> list[Value]:
        """What each branch gets as its inputs."""
        return self.inputs[1:]

    @property
    def branches(self) -> Sequence[Graph]:
        """With two, the first is for a condition that holds."""
        raise NotImplementedError

    @property
    def graphs(self) -> Sequence[Graph]:
        return self.branches

    @property
    def taken(self) -> Graph | None:
        """The branch that runs, if it is always the same."""
        holds = truth(self.condition)
        return None if holds is None else self.branches[not holds]

    def attrs_swapped(self) -> dict[str, object] | None:
        """The attributes for the opposite condition."""
        return None

    def results(self, index: int) -> list[Value]:
        """What each branch gives for this output."""
        return [branch.outputs[index] for branch in self.branches]

    def infer(self) -> Sequence[TensorType]:
        if not self.bodies:
            return []
        taken = self.taken
        results = zip(*(branch.outputs for branch in (self.branches if taken is None else [taken])), strict=True)
        return [(next(filter(None, (v.dtype for v in values)), None), common_shape(values)) for values in results]

    def infer_entries(self) -> Sequence[Sequence[Dim | None]] | None:
        if not self.bodies:
            return None
        return [_common_entries(self.results(value.index), value) for value in self.outputs]


def _common_entries(results: Sequence[Value], output: Value) -> Sequence[Dim | None]:
    entries, size = {result.entries for result in results}, output.size
    if len(entries) == 1 and results[0].entries is not None:
        return results[0].entries
    return [None] * size if isinstance(size, int) and size <= MAX_ENTRIES else ()


class Carried(NamedTuple):
    """One piece of a loop's state."""

    initial: Value
    """The node's input."""
    argument: Value
    """The body's input."""
    result: Value
    """The body's output."""
    final: Value
    """The node's output."""


class Collected(NamedTuple):
    """A value that a loop stacks up, one for each trip."""

    result: Value
    final: Value
    axis: int = 0


class Loop(Control):
    """Runs its body on a state, over and over. Its outputs are the last state, then what it collected."""

    first_initial: ClassVar[int] = 0
    """Where the state starts among the node's inputs."""
    first_argument: ClassVar[int] = 0
    """Where it starts among the body's inputs."""
    first_result: ClassVar[int] = 0
    """Where it starts among the body's outputs."""

    @property
    def needs_state(self) -> bool:
        """It is not valid with no state at all."""
        return True

    @property
    def body(self) -> Graph:
        return self.bodies[0]

    @property
    def state_count(self) -> int:
        return len(self.inputs) - self.first_initial

    @property
    def carried(self) -> list[Carried]:
        body, initial = self.body, self.inputs[self.first_initial :][: self.state_count]
        arguments, results = body.inputs[self.first_argument :], body.outputs[self.first_result :]
        return list(map(Carried, initial, arguments, results, self.outputs))

    @property
    def collected(self) -> list[Collected]:
        count = self.state_count
        return list(map(Collected, self.body.outputs[self.first_result + count :], self.outputs[count:]))

    @property
    def trips(self) -> Dim | None:
        """How often the body runs."""
        return None

    @property
    def is_entered(self) -> bool:
        """Whether the body is proved to run at least once."""
        return self.trips is not None and dims.at_least(self.trips, 1)

    @property
    def running(self) -> Value | None:
        """The body's input that holds the loop's condition, and so is always true."""
        return None

    def first_arguments(self, build: Builder) -> list[Value] | None:
        """The body's inputs in the first trip, if they can be built."""
        return [state.initial for state in self.carried]

    def attrs_without(self, collected: Sequence[int]) -> dict[str, object]:
        """The attributes once these of the collected values are gone."""
        return dict(self.attrs)

    def given_types(self) -> list[tuple[Value, TensorType]]:
        """The body's inputs that are not state, with their types."""
        return []

    def infer_inside(self, inference: Inference) -> None:
        if self.bodies:
            from graphfold.ops.trials import infer_loop  # It needs these families.

            infer_loop(self, inference)

    def infer(self) -> Sequence[TensorType]:
        if not self.bodies:
            return []
        is_entered = self.is_entered
        types: list[TensorType] = [
            (initial.dtype or result.dtype, result.shape if is_entered else common_shape([initial, result]))
            for initial, _, result, _ in self.carried
        ]
        for result, _, axis in self.collected:
            types.append((result.dtype, None if result.shape is None else self._stacked(result.shape, axis)))
        return types

    def _stacked(self, shape: Shape, axis: int) -> PartialShape:
        # After no trip, a runtime has no way to know a dynamic size, and makes it 0.
        sizes = [size if isinstance(size, int) or self.is_entered else None for size in shape]
        sizes.insert(range(len(shape) + 1)[axis], self.trips)
        return sizes


class Call(Control):
    """Runs a function of the model on its inputs."""

    expanded_size: ClassVar[int | None] = None
    """How many nodes the function has once every call in it is inlined, if the format has counted them."""
    _types: Sequence[TensorType] = ()
    simplifies = False
    """With these arguments, the function computes something that is known beforehand."""

    @property
    def foldable(self) -> bool:
        return False  # It is inlined instead.

    @property
    def function(self) -> Graph:
        raise NotImplementedError

    @property
    def graphs(self) -> Sequence[Graph]:
        return [self.function]

    @property
    def arguments(self) -> list[Value]:
        """One for each input of the function."""
        return self.inputs

    @property
    def may_inline(self) -> bool:
        return True

    def infer_inside(self, inference: Inference) -> None:
        from graphfold.ops.trials import instantiate  # It needs these families.

        if self.expanded_size is not None and self.expanded_size <= MAX_EXPANDED_SIZE and self.may_inline:
            instance = instantiate(self, inference)
            self._types = [(value.dtype, value.shape) for value in instance.outputs]
            self.simplifies = any(map(_is_foreseen, instance.walk()))

    def infer(self) -> Sequence[TensorType]:
        return self._types


def _is_foreseen(node: Node) -> bool:
    if isinstance(node, Call):
        return node.simplifies
    if not isinstance(node, Op) or not node.foldable or node.forwarded(0) is not None:
        return False
    given = [value for value in node.inputs if value is not ABSENT]
    return all(value.tensor is not None or value.ints is not None for value in given) or node.output.ints is not None


class Recurrent(Op):
    """A loop over time that is built into one op. Its first input has three axes."""


def blank_copy(node: Node) -> Node:
    copy = type(node)(node.op_type, [], len(node.outputs), node.attrs)
    copy.source, copy.edited = node.source, node.edited
    return copy


def truth(condition: Value) -> bool | None:
    """Whether a tensor of one integer or bool is not zero, if that is known."""
    entries = condition.entries
    if entries is None or len(entries) != 1:
        return None
    return False if entries[0] == 0 else True if dims.differ(entries[0], 0) else None


def common_shape(values: Sequence[Value]) -> PartialShape:
    """What is known of a value that may be any of these."""
    shapes = [value.shape for value in values if value.shape is not None]
    if len(shapes) < len(values) or len(set(map(len, shapes))) != 1:
        return None
    return [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True)]
