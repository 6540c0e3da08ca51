"""Puts a copy of a branch, a loop's body or a function in the place of the node that runs it."""

from collections.abc import Sequence

from graphfold.ir.graph import Graph, Node, Value
from graphfold.ops.copying import Instance
from graphfold.ops.families.control import Control
from graphfold.rewrite.rewriter import Rewriter


def holds_kept(node: Node) -> bool:
    """Whether a node in its bodies is exempt from rewrites, and so must stay where it is."""
    return any(inner.keep for body in node.bodies for inner in body.walk())


def can_inline(node: Control, graph: Graph) -> bool:
    """Whether copying the graph and rewiring the node's outputs is all that it takes."""
    if holds_kept(node) or graph.sink.controls or any(inner.feeds_back or inner.keep for inner in graph.nodes):
        return False
    return not node.dependents or (node.pure and any(value.uses for value in node.outputs))


def inline(rw: Rewriter, node: Control, graph: Graph, arguments: Sequence[Value]) -> Instance:
    """Copy the graph next to the node. The caller rewires the node's readers to the `outputs` of the result."""
    instance = Instance(node, graph, arguments, "" if node.bodies else f"{node.label}/")
    for copy in instance.nodes():
        for body in copy.bodies:
            rw.context.inference.infer_graph(body)
        rw.insert(copy)
    return instance
