"""Calls of ONNX functions that are better inlined, and functions that nothing calls.

A TensorFlow call also orders effects, and any attribute may name its function: see `switches.calls`.
"""

from collections import Counter

from graphfold.ir.graph import Constant, Graph, Input, Model, Node
from graphfold.ops.families.control import MAX_EXPANDED_SIZE, Call
from graphfold.passes.control.inlining import can_inline, inline
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import graph_rule

_SMALL = 3
"""A function of so few nodes hides more from its neighbours than it saves."""
_NODE_BYTES = 64


@graph_rule
def inline_function(rw: Rewriter) -> None:
    """A call is its function's body: where it is the only call, the body is tiny, or its arguments simplify it."""
    model, has_changed = rw.context.model, True
    while has_changed and model.functions and (sites := _calls_in(rw.graph)):
        has_changed = False
        graphs = dict.fromkeys([rw.graph, *_reachable(model)])
        calls = Counter(node.function for graph in graphs for node in _calls_in(graph))
        sizes: dict[Graph, int] = {}
        for node in sites:
            if node.alive and not node.keep and _pays(node, calls[node.function], sizes, rw):
                rw.site = node
                rw.replace_outputs(node, inline(rw, node, node.function, node.arguments).outputs)
                rw.commit()
                has_changed |= not node.alive


def _calls_in(graph: Graph) -> list[Call]:
    return [node for node in graph.walk() if isinstance(node, Call)]


def _pays(node: Call, calls: int, sizes: dict[Graph, int], rw: Rewriter) -> bool:
    if not node.may_inline or not can_inline(node, node.function):
        return False
    if calls == 1:
        return True
    size = _expanded_size(node.function, sizes)
    if size > MAX_EXPANDED_SIZE or not (size <= _SMALL or node.simplifies):
        return False
    # The function itself goes with its last call, and equal constants are shared again.
    return rw.may_grow(node, size * _NODE_BYTES * (calls - 1) // calls)


def _expanded_size(function: Graph, sizes: dict[Graph, int]) -> int:
    """Its nodes once every call in it is inlined, as it stands now."""
    if function not in sizes:
        sizes[function] = MAX_EXPANDED_SIZE + 1  # For a function that calls itself.
        nodes = (node for node in function.walk() if not isinstance(node, (Constant, Input)))
        sizes[function] = sum(_expanded_size(node.function, sizes) if isinstance(node, Call) else 1 for node in nodes)
    return sizes[function]


@graph_rule
def unused_function(rw: Rewriter) -> None:
    """An ONNX function that nothing calls is dropped."""
    model = rw.context.model
    if model.functions and rw.graph is model.graph:
        used = set(_reachable(model))
        for key in [key for key, function in model.functions.items() if function not in used]:
            rw.remove(list(model.functions.pop(key).nodes))
            rw.commit()


def _reachable(model: Model) -> list[Graph]:
    """The graphs that may run."""
    by_name: dict[tuple[str, str], list[Graph]] = {}
    for (domain, name, _), function in model.functions.items():
        by_name.setdefault((domain, name), []).append(function)
    pending = [graph for graph in model.graphs if graph is model.graph or graph.sink.keep]
    found = dict.fromkeys(pending)
    for graph in pending:
        for node in graph.walk():
            for function in _callees(node, by_name):
                if function not in found:
                    found[function] = None
                    pending.append(function)
    return list(found)


def _callees(node: Node, by_name: dict[tuple[str, str], list[Graph]]) -> list[Graph]:
    """A call that is opaque, such as one that is kept, may be of any overload."""
    return [node.function] if isinstance(node, Call) else by_name.get((node.domain, node.op_type), [])


RULES = [inline_function, unused_function]
