"""Conditionals and loops: ops that own graphs, as their `bodies`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from graphfold.ir import dims
from graphfold.ir.dims import Dim, Shape, Space
from graphfold.ir.graph import MAX_ENTRIES, Graph, Input, Node, Value
from graphfold.ops.copying import blank_copy
from graphfold.ops.op import Op, PartialShape, TensorType, origin

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder
    from graphfold.ops.inference import Inference


class Control(Op):
    data_slots = slice(0, None)
    is_closed: ClassVar[bool] = False
    """Its graphs read no outer values: all that they get are their inputs."""

    @property
    def graphs(self) -> Sequence[Graph]:
        """Every graph that it may run."""
        return self.bodies

    @property
    def pure(self) -> bool:  # type: ignore[override]
        return all(node.pure or isinstance(node, Input) for graph in self.bodies for node in graph.nodes)

    @property
    def can_drop_outputs(self) -> bool:
        return True

    def passed(self) -> list[tuple[Value, Value]]:
        """Each input of a body that is always one of the node's own inputs, after that input."""
        return []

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
        return self.attrs["then_branch"], self.attrs["else_branch"]

    @property
    def is_boolean(self) -> bool:
        """It has two branches, and one bool chooses between them."""
        return True

    @property
    def taken(self) -> Graph | None:
        """The branch that runs, if it is always the same."""
        holds = truth(self.condition)
        return None if holds is None else self.branches[not holds]

    def attrs_swapped(self) -> dict[str, object]:
        """The attributes for the opposite condition."""
        otherwise, then = self.branches
        return {**self.attrs, "then_branch": then, "else_branch": otherwise}

    def attrs_without(self, outputs: Sequence[int]) -> dict[str, object]:
        """The attributes once these outputs are gone."""
        return dict(self.attrs)

    def passed(self) -> list[tuple[Value, Value]]:
        return [pair for branch in self.branches for pair in zip(self.arguments, branch.inputs, strict=True)]

    def results(self, index: int) -> list[Value]:
        """What each branch gives for this output."""
        return [branch.outputs[index] for branch in self.branches]

    def infer(self) -> Sequence[TensorType]:
        taken = self.taken
        results = zip(*(branch.outputs for branch in (self.branches if taken is None else [taken])), strict=True)
        return [(next(filter(None, (v.dtype for v in values)), None), common_shape(values)) for values in results]

    def infer_entries(self) -> Sequence[Sequence[Dim | None]] | None:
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
    returns_arguments: ClassVar[bool] = True
    """An input of the body may be one of its outputs without a copy."""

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

    def count_trips(self, space: Space) -> Dim | None:
        """The same, for a rule that may take the time to try the first ones."""
        return self.trips

    @property
    def is_entered(self) -> bool:
        """Whether the body is proved to run at least once."""
        return self.trips is not None and dims.at_least(self.trips, 1)

    @property
    def stacks_results(self) -> bool:
        """Whether the shape of what it collects follows from the body's results, and not from a declaration."""
        return True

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

    def passed(self) -> list[tuple[Value, Value]]:
        fixed = [state for state in self.carried if origin(state.result) is state.argument]
        return [(state.initial, argument) for state in fixed for argument in self.arguments_of(state)]

    def arguments_of(self, state: Carried) -> list[Value]:
        """This piece of the state in each of its graphs."""
        return [body.inputs[self.first_argument + state.final.index] for body in self.bodies]

    def infer(self) -> Sequence[TensorType]:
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


class Recurrent(Op):
    """A loop over time that is built into one op. Its first input has three axes."""


def needs_copy_in_body(value: Value) -> bool:
    """Whether it is an input of a body that can't be one of its outputs as it is."""
    owner = value.producer.graph.parent
    return isinstance(value.producer, Input) and isinstance(owner, Loop) and not owner.returns_arguments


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
