"""Calls of a model's functions. Other nodes may run the same one, so it is optimized by itself, or inlined."""

from collections.abc import Sequence
from typing import ClassVar

from graphfold.ir.graph import ABSENT, Graph, Node, Value
from graphfold.ops.copying import Instance
from graphfold.ops.families.control import Control
from graphfold.ops.inference import Inference
from graphfold.ops.op import Op, TensorType
from graphfold.ops.trials import stand_in

MAX_EXPANDED_SIZE = 2_000
"""A tower of functions that each call the next one twice would otherwise be followed without end."""


class Mention:
    """An attribute that names functions, which must stay as long as its node does."""

    functions: Sequence[str]


class Call(Control):
    """Runs a function on its inputs. A reader makes a subclass for each function."""

    callee: ClassVar[Graph]
    is_pure: ClassVar[bool] = False
    expanded_size: ClassVar[int] = MAX_EXPANDED_SIZE + 1
    """How many nodes the function has once every call in it is inlined."""
    tiny: ClassVar[int] = 3
    """A function of so few nodes hides more from its neighbours than it saves."""
    spare_nodes: ClassVar[int] = 0
    """How many nodes the copies of one function may add for no other reason than to be rid of its calls."""
    _types: Sequence[TensorType] = ()
    is_marked = False
    """It asks to stay a call, which only a named target that lacks calls overrules."""
    simplifies = False
    """With these arguments, the function computes something that is known beforehand."""

    @property
    def foldable(self) -> bool:
        return False  # It is inlined instead.

    @property
    def graphs(self) -> Sequence[Graph]:
        return [self.callee]

    @property
    def pure(self) -> bool:  # type: ignore[override]
        return self.is_pure

    @property
    def arguments(self) -> list[Value]:
        """One for each input of the function."""
        return self.inputs

    @property
    def may_inline(self) -> bool:
        return True

    def infer_inside(self, inference: Inference) -> None:
        """Infers a copy of the function, which is in no model, for this call's arguments."""
        if self.expanded_size > MAX_EXPANDED_SIZE:
            return
        graph = Graph()
        instance = Instance(self, self.callee, [x if x is ABSENT else stand_in(x, graph) for x in self.arguments])
        for node in instance.nodes():
            graph.add(node)
        Inference(inference.space).infer_graph(graph)
        self._types = [(value.dtype, value.shape) for value in instance.outputs]
        self.simplifies = any(map(_is_foreseen, graph.walk()))

    def infer(self) -> Sequence[TensorType]:
        return self._types


def mentioned(node: Node) -> list[str]:
    """The names by which it may mean functions. An op that is not a standard one may be one itself."""
    names = [name for setting in node.attrs.values() if isinstance(setting, Mention) for name in setting.functions]
    if isinstance(node, Call):
        return [*names, node.callee.name]
    return [*names, node.op_type] if node.domain or type(node) is Node else names


def _is_foreseen(node: Node) -> bool:
    if isinstance(node, Call):
        return node.simplifies
    if not isinstance(node, Op) or not node.foldable or not node.outputs or node.forwarded(0) is not None:
        return False
    given = [value for value in node.inputs if value is not ABSENT]
    return all(value.tensor is not None or value.ints is not None for value in given) or node.output.ints is not None
