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
    if not isinstance(node, Op) or node.bodies or node.keep or node.controls or node.dependents:
        return False
    return node.pure and node.foldable and node.forwarded(0) is None


def is_available_outside(value: Value, body: Graph) -> bool:
    producer = value.producer
    return producer.graph is not body or (isinstance(producer, Constant) and not producer.keep)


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
    graph.output_names = [name for index, name in enumerate(graph.output_names) if index not in dropped]
    rw.set_inputs(graph.sink, [value for index, value in enumerate(graph.outputs) if index not in dropped])


def rebuild(
    rw: Rewriter,
    node: Control,
    inputs: Sequence[Value],
    outputs: Sequence[Value | None],
    attrs: Mapping[str, object] | None = None,
) -> Control:
    """Replace the node by one with its bodies, whose outputs stand for these of the old ones."""
    node.attrs = node.attrs if attrs is None else attrs
    copy = rw.clone(node, inputs, len(outputs))
    if len(copy.inputs) < len(inputs):  # ONNX's Loop must list its optional inputs even if they are absent.
        rw.set_inputs(copy, inputs)
    for old, new in zip(outputs, copy.outputs, strict=True):
        if old is not None:
            rw.replace(old, new)
    return copy
