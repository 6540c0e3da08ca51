"""The inputs and outputs of a graph, which a GraphDef does not list."""

from collections import Counter
from collections.abc import Sequence

from graphfold.ir import order
from graphfold.ir.graph import Graph, Input, Node, Value
from graphfold.ops.graphdef.flow import Enter, Exit, IdentityN, Switch

_ONE_RESULT = ("Merge", "FusedBatchNorm")
"""Ops whose other outputs are by-products."""


def assign(graph: Graph, wanted: Sequence[Value | Node]) -> None:
    """Make these values the outputs. The nodes are run by name, for their effects."""
    targets = [item for item in wanted if isinstance(item, Node)]
    graph.sink.set_inputs([item for item in wanted if isinstance(item, Value)])
    graph.sink.set_controls(targets)
    graph.output_names = [value.name for value in graph.outputs]
    for node in dict.fromkeys(value.producer for value in graph.outputs if value.index):
        _drop_if_only_naming(node, graph)
    # No other op could give one name to two outputs of which one is dead.
    sides = Counter(value.producer for value in graph.outputs if isinstance(value.producer, Switch))
    for node in (*targets, *(switch for switch, count in sides.items() if count > 1)):
        node.keep = True
    needed = order.needed([graph.sink])
    inputs = (node for node in graph.nodes if isinstance(node, Input))
    graph.inputs = [node.output for node in inputs if node in needed or _is_spare_input(node)]


def ends(graph: Graph) -> list[Value | Node]:
    """What nothing reads, less the loose ends that conditionals and loops leave behind."""
    unread, in_loops = [node for node in graph.nodes if not node.is_used], _inside_loops(graph)
    results = [node for node in unread if not (isinstance(node, Input) or node in in_loops or _is_loose_pivot(node))]
    wanted: list[Value | Node] = []
    for node in results or unread:
        wanted += node.outputs[: 1 if node.op_type.startswith(_ONE_RESULT) else None] or [node]
    return wanted


def _drop_if_only_naming(node: Node, graph: Graph) -> None:
    """The writer makes such an IdentityN again if it is needed, so a second run sees the graph that the first left."""
    if not isinstance(node, IdentityN) or node.keep or node.controls or node.dependents:
        return
    fetched = {value: source for value, source in zip(node.outputs, node.inputs, strict=False) if value.uses}
    if set(fetched.values()) == set(node.inputs) and all(value.sole_reader is graph.sink for value in fetched):
        graph.sink.set_inputs([fetched.get(value, value) for value in graph.outputs])
        graph.remove(node)


def _is_spare_input(node: Node) -> bool:
    """An input that nothing reads may still be fed, unless it is one that TensorFlow's freezing leaves behind."""
    return not node.is_used and not (node.name or "").startswith("unused_control_flow_input")


def _inside_loops(graph: Graph) -> dict[Node, int]:
    """How many loops enclose each node that is in one, where it can't be fetched. The graph must be in order."""
    depths: dict[Node, int] = {}
    for node in graph.nodes:
        depth = max((depths.get(before, 0) for before in order.predecessors(node)), default=0) if depths else 0
        depth += isinstance(node, Enter) - isinstance(node, Exit)
        if depth > 0:
            depths[node] = depth
    return depths


def _is_loose_pivot(node: Node) -> bool:
    """`tf.cond` switches its predicate on itself and copies both sides, whether or not a branch waits for them."""
    if node.op_type == "Identity" and node.inputs:
        node = node.inputs[0].producer
    if not isinstance(node, Switch):
        return False
    return node.x is node.predicate or node.predicate.producer.inputs == [node.x]
