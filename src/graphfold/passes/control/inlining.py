"""Puts a copy of a branch, a loop's body or a function in the place of the node that runs it."""

from collections.abc import Callable, Sequence

from graphfold.ir.graph import Graph, Node, Value
from graphfold.ops.copying import Instance
from graphfold.ops.families.control import Control
from graphfold.ops.op import Op
from graphfold.rewrite.rewriter import Rewriter


def holds_kept(node: Node) -> bool:
    """Whether a node in its bodies is exempt from rewrites, and so must stay where it is."""
    return any(inner.keep for body in node.bodies for inner in body.walk())


def can_inline(node: Control, graph: Graph) -> bool:
    """A copy of a loop that is made of plain nodes would share its frame."""
    return not holds_kept(node) and not any(inner.feeds_back or inner.keep for inner in graph.walk())


def insert_copy(rw: Rewriter, copy: Node) -> None:
    for body in copy.bodies:
        rw.context.inference.infer_graph(body)
    rw.insert(copy)


def inline(
    rw: Rewriter,
    node: Control,
    graph: Graph,
    arguments: Sequence[Value],
    as_outputs: Callable[[list[Value]], list[Value]] = list,
) -> None:
    """Replace the node by one run of the graph, from whose results `as_outputs` makes its outputs."""
    arguments, start = rw.gates.start(node, arguments)
    instance = Instance(node, graph, arguments)
    for copy in instance.nodes(f"{node.label}/" if node.is_closed or not node.bodies else ""):
        # An op that runs functions may start on some of its inputs, so they do not hold back all of it.
        if start and (not copy.inputs or isinstance(copy, Control) or not isinstance(copy, Op)):
            copy.set_controls([*copy.controls, *start])
        insert_copy(rw, copy)
    rw.gates.finish(node, as_outputs(instance.outputs), [*instance.effects, *start])
