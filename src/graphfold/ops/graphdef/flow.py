"""The ops from which TensorFlow 1 builds conditionals and loops, and those that only order others.

A Switch leaves all of its outputs but one dead, a node with a dead input is dead, and a Merge passes
on its one live input. A loop is a frame: Enter leads into it, Exit out of it, and NextIteration back
to the Merge that starts each trip.
"""

from collections.abc import Sequence

from graphfold.ir import dtypes
from graphfold.ir.graph import Input, Node, Value
from graphfold.ops.families.control import common_shape, truth
from graphfold.ops.op import Op, TensorType


class Flow(Op):
    """Decides when and where other nodes run. It stays known when it is kept, or its readers would not be."""

    arity = 1
    """The least number of data inputs."""

    @property
    def pure(self) -> bool:  # type: ignore[override]
        return not self.keep and self.is_shareable

    @property
    def is_shareable(self) -> bool:
        """False for the parts of a loop variable, which tools expect each variable to have for itself."""
        return False

    @property
    def foldable(self) -> bool:
        return False

    def infer(self) -> Sequence[TensorType]:
        return [(self.x.dtype, self.x.shape)] * len(self.outputs)

    def forwarded(self, index: int) -> Value | None:
        return self.x


class Switch(Flow):
    """Passes its data to output 1 if the predicate holds, and else to output 0."""

    arity = 2

    @property
    def is_shareable(self) -> bool:
        return True

    @property
    def predicate(self) -> Value:
        return self.inputs[1]

    @property
    def is_in_loop_header(self) -> bool:
        return isinstance(self.inputs[1].producer, LoopCond)

    @property
    def taken(self) -> int | None:
        """The output that is live, if it is always the same."""
        number = self.predicate.scalar
        holds = truth(self.predicate) if number is None or isinstance(number, bytes) else number != 0
        return None if holds is None else int(holds)


class SwitchN(Switch):
    """Passes its data to the output that an index names, or to the last."""

    @property
    def taken(self) -> int | None:
        index, count = self.predicate.ints, len(self.outputs)
        if index is None or len(index) != 1:
            return None
        return index[0] if 0 <= index[0] < count else count - 1


class Merge(Flow):
    """Gives its live input and that input's position. It waits for its controls, but is live even if they are not."""

    data_slots = slice(0, None)

    @property
    def is_shareable(self) -> bool:
        return not self.is_in_loop_header

    @property
    def is_in_loop_header(self) -> bool:
        return any(value.producer.feeds_back for value in self.inputs)

    def infer(self) -> Sequence[TensorType]:
        return [(self.x.dtype, common_shape(self.inputs)), (dtypes.INT32, ())]

    def forwarded(self, index: int) -> None:
        return None


class Enter(Flow):
    @property
    def is_shareable(self) -> bool:
        return self.is_constant

    @property
    def is_constant(self) -> bool:
        """Whether every trip sees it, and not just the first."""
        return bool(self.attrs.get("is_constant"))

    @property
    def frame_name(self) -> str:
        return str(self.attrs.get("frame_name"))


class Exit(Flow):
    @property
    def is_shareable(self) -> bool:
        return True


class NextIteration(Flow):
    """Nothing is inferred for it: a symbol for a size in one trip says nothing of the next."""

    feeds_back = True

    def infer(self) -> Sequence[TensorType]:
        return [(self.x.dtype, None)]

    def forwarded(self, index: int) -> None:
        return None


class LoopCond(Flow):
    pass


class NoOp(Flow):
    """Stands for its controls."""

    arity = 0

    def infer(self) -> Sequence[TensorType]:
        return []

    def forwarded(self, index: int) -> None:
        return None


class ControlTrigger(NoOp):
    """Waits for its controls, and is live even if they are not."""


class IdentityN(Flow):
    """Copies each input, once all are there."""

    data_slots = slice(0, None)

    def infer(self) -> Sequence[TensorType]:
        return [(value.dtype, value.shape) for value in self.inputs]

    def forwarded(self, index: int) -> Value:
        return self.inputs[index]


_UNORDERED = set(
    """
    RandomUniform RandomUniformInt RandomStandardNormal TruncatedNormal ParameterizedTruncatedNormal RandomGamma
    RandomPoisson RandomPoissonV2 RandomShuffle Multinomial Const Variable VariableV2 VarHandleOp
    TensorListReserve EmptyTensorList
    """.split()
)
"""Not pure or not known, yet no other node can tell whether or when they ran."""


def has_effect(node: Node) -> bool:
    """Whether it may matter to another node, or to the user, that this one has run. A read of a variable does."""
    return not (node.pure or isinstance(node, (Flow, Input)) or node.op_type in _UNORDERED)


TABLE: dict[str, type[Node]] = {
    **{kind.__name__: kind for kind in (Switch, Merge, Enter, Exit, NextIteration)},
    **{f"Ref{kind.__name__}": kind for kind in (Switch, Merge, Enter, Exit, NextIteration)},
    **{kind.__name__: kind for kind in (LoopCond, NoOp, ControlTrigger, IdentityN)},
    "_SwitchN": SwitchN,
}
