"""Which of a graph's functions are in use, and by which nodes."""

from collections import Counter

from graphfold.ir.graph import Graph, Input, Model, Node
from graphfold.ops.families.control import MAX_EXPANDED_SIZE
from graphfold.ops.graphdef.flow import Enter, Flow, NoOp
from graphfold.ops.graphdef.functional import Functional
from graphfold.ops.graphdef.types import Undecoded

MAX_CALL_DEPTH = 32


def link(model: Model) -> None:
    """Give each node its functions. It is opaque if one is missing, unread, recursive or nested too deep."""
    waiting = {graph: [node for node in graph.nodes if isinstance(node, Functional)] for graph in model.graphs}
    calls = [node for nodes in waiting.values() for node in nodes]
    for node in calls:
        node.callees = ()
    summaries: dict[Graph | None, tuple[bool, int]] = {}
    for _ in range(MAX_CALL_DEPTH if calls else 0):
        for graph in [graph for graph, nodes in waiting.items() if not nodes]:
            del waiting[graph]
            if not graph.sink.keep:
                summaries[graph] = _summary(graph)
        for graph, nodes in waiting.items():
            for node in nodes:
                callees = [model.functions.get(name) for name in node.callee_names()]
                if all(callee in summaries for callee in callees):
                    node.callees = list(filter(None, callees))
                    node.is_pure = all(summaries[callee][0] for callee in callees)
                    node.size = node.visits * sum(summaries[callee][1] for callee in callees)
                elif all(callee in summaries or callee in waiting for callee in callees):
                    continue
                if not node.callees or not node.fits():
                    node.__class__ = Node  # type: ignore[assignment]
            waiting[graph] = [node for node in nodes if isinstance(node, Functional) and not node.callees]
    for node in calls:
        if isinstance(node, Functional) and not node.callees:
            node.__class__ = Node  # type: ignore[assignment]


def _summary(function: Graph) -> tuple[bool, int]:
    """Whether it is pure, and its size. A copy of a loop would share its frame, and a kept node must stay put."""
    is_pure = all(node.pure or isinstance(node, (Input, NoOp, Flow)) for node in function.nodes)
    if any(isinstance(node, Enter) or node.feeds_back or node.keep for node in function.nodes):
        return is_pure, MAX_EXPANDED_SIZE + 1
    inner = (node for node in function.nodes if isinstance(node, Functional) and node.can_expand)
    return is_pure, len(function.nodes) + sum(node.size for node in inner)


def mentions(model: Model) -> Counter[str]:
    """How often each function is named in the graphs that may run."""
    counts: Counter[str] = Counter()
    pending = [model.graph]
    for graph in pending:
        for node in (*graph.nodes, graph.sink):
            settings = (setting for setting in node.attrs.values() if isinstance(setting, Undecoded))
            for name in (node.op_type, *(name for setting in settings for name in setting.functions)):
                if name in model.functions:
                    counts[name] += 1
                    if counts[name] == 1:
                        pending.append(model.functions[name])
    return counts
