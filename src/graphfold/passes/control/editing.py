"""What the rules for conditionals and loops share: comparing values across graphs, and changing signatures."""

from collections.abc import Collection, Hashable, Mapping, Sequence

from graphfold.ir.comparing import SAMPLE_SIZE, sample
from graphfold.ir.graph import ABSENT, Constant, Graph, Node, Value
from graphfold.ops.families.control import Control
from graphfold.ops.op import Op, origin
from graphfold.rewrite.rewriter import Rewriter


def content(value: Value) -> Hashable:
    """What equal values share, even tiny constants of two graphs."""
    tensor = value.tensor
    return sample(tensor) if tensor is not None and tensor.size <= SAMPLE_SIZE else origin(value)


def is_movable(node: Node) -> bool:
    """Whether it means the same in any graph that has its inputs, to graphfold and to a runtime."""
    if not isinstance(node, Op) or node.bodies or node.is_pinned:
        return False
    return node.pure and node.foldable and node.forwarded(0) is None


def is_available_outside(value: Value, body: Graph) -> bool:
    producer = value.producer
    return producer.graph is not body or (isinstance(producer, Constant) and not producer.keep)


def outside(rw: Rewriter, value: Value, owner: Control) -> Value | None:
    """What a body's value is next to the owner, if it is there without any work."""
    if not owner.is_closed:
        return lift(rw, value, owner) if is_available_outside(value, owner.bodies[0]) else None
    given = next((given for given, argument in owner.passed() if argument is value), None)
    return rw.constant(value.tensor) if given is None and value.tensor is not None else given


def lift(rw: Rewriter, value: Value, owner: Node) -> Value:
    """Make a value that `is_available_outside` one of the owner's bodies so."""
    if value is not ABSENT and value.producer.graph.parent is owner:
        rw.move(value.producer, owner.graph)
    return value


def hoist(rw: Rewriter, node: Node, owner: Node) -> None:
    for value in node.inputs:
        lift(rw, value, owner)
    rw.move(node, owner.graph)


def drop_outputs(rw: Rewriter, graph: Graph, dropped: Collection[int]) -> None:
    rw.assign(graph, output_names=[name for index, name in enumerate(graph.output_names) if index not in dropped])
    rw.set_inputs(graph.sink, [value for index, value in enumerate(graph.outputs) if index not in dropped])


def rebuild(
    rw: Rewriter,
    node: Control,
    inputs: Sequence[Value],
    outputs: Sequence[Value | None],
    attrs: Mapping[str, object] | None = None,
) -> Control:
    """Replace the node by one with its bodies, whose outputs stand for these of the old ones."""
    if attrs is not None:
        rw.assign(node, attrs=attrs)
    copy = rw.clone(node, inputs, len(outputs))
    if len(copy.inputs) < len(inputs):  # ONNX's Loop must list its optional inputs even if they are absent.
        rw.set_inputs(copy, inputs)
    with rw.gates.suspended():  # It runs just when the node did.
        for old, new in zip(outputs, copy.outputs, strict=True):
            if old is not None:
                rw.replace(old, new)
    return copy
