"""Keeps rules away from the nodes whose result depends on when they read a variable.

A reference variable is updated in place, and an Identity or a Reshape of it shares its memory. So it
is the first node that computes from it that takes its value, and that node must stay as it is.
"""

from graphfold.ir import order
from graphfold.ir.graph import Graph, Input, Node
from graphfold.ops.graphdef import signatures
from graphfold.ops.graphdef.flow import Flow
from graphfold.ops.op import Op


def isolate_reads(graph: Graph) -> None:
    """Make opaque what reads a reference, and what reads its memory if the same run may also update it."""
    references = [value for node in graph.nodes for value in node.outputs if signatures.is_reference(value)]
    readers = {reader: None for value in references for reader in value.uses}
    exposed = list(references)
    if _is_updated(graph, [node for node in readers if _writes(node)], [n for n in readers if not _writes(n)]):
        seen = set(exposed)
        for value in exposed:
            shared = [output for node in value.uses if _may_share(node) for output in node.outputs]
            exposed += [output for output in shared if output not in seen]
            seen.update(shared)
    for node in [reader for value in exposed for reader in value.uses]:
        if isinstance(node, Op) and not isinstance(node, Flow):
            node.__class__ = Node  # type: ignore[assignment]


def _writes(node: Node) -> bool:
    signature = signatures.signature(node.op_type)
    takes_reference = signature is None or any(argument.is_reference for argument in signature.inputs)
    return takes_reference and not isinstance(node, Flow) and node is not node.graph.sink


def _is_updated(graph: Graph, writers: list[Node], readers: list[Node]) -> bool:
    """Initializers and restores come neither before an output nor after a read, and so do not count."""
    if not writers:
        return False
    before_outputs = order.needed(value.producer for value in graph.outputs)
    return not before_outputs.isdisjoint(writers) or not order.needed(writers).isdisjoint(readers)


def _may_share(node: Node) -> bool:
    return isinstance(node, (Flow, Input)) or node.op_type == "Bitcast" or (isinstance(node, Op) and node.moves_data)
