"""Calls that are better inlined, the arguments of bodies, and functions that nothing names."""

from collections import Counter

from graphfold.ir.graph import Constant, Graph, Input, Model, Node, Sink
from graphfold.ops.families.calls import MAX_EXPANDED_SIZE, Call, mentioned
from graphfold.ops.families.control import Conditional, Control, Loop
from graphfold.ops.families.elementwise import Identity
from graphfold.passes.control.inlining import can_inline, inline
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, graph_rule, rule

_NODE_BYTES = 64


@rule(Conditional, Loop)
def constant_argument(node: Control, rw: Rewriter) -> Replacement:
    """An argument that is always the same small constant is read as that. It is still handed on as it is."""
    for given, argument in node.passed() if node.is_closed else ():
        readers = [reader for reader in argument.uses if not _hands_on(reader)]
        if readers and given.tensor is not None and given.is_small_constant:
            rw.site = argument.producer
            constant = rw.constant(given.tensor)
            for reader in readers:
                for position in list(argument.uses[reader]):
                    rw.set_input(reader, position, constant)
    rw.site = node
    return None


def _hands_on(node: Node) -> bool:
    return node.keep or isinstance(node, Sink) or (isinstance(node, Identity) and node.output.is_output)


@graph_rule
def inline_function(rw: Rewriter) -> None:
    """A call is its function's body: where it is the only call, the copies are small, or its arguments simplify it."""
    model, has_changed = rw.context.model, True
    while has_changed and model.functions and (sites := [n for n in rw.graph.walk() if isinstance(n, Call)]):
        has_changed, uses, sizes = False, _uses(model, rw.graph), dict[Graph, int]()
        for node in sites:
            if node.alive and not node.keep and _pays(node, uses[node.callee], sizes, rw):
                rw.site = node
                inline(rw, node, node.callee, node.arguments)
                has_changed |= rw.commit() and not node.alive


def inline_all(rw: Rewriter) -> None:
    """For a conversion that must know the types and ranks in a function, which only its calls have."""
    has_changed = True
    while has_changed:
        has_changed = False
        for node in [node for node in rw.graph.walk() if isinstance(node, Call) and not node.keep]:
            if node.expanded_size <= MAX_EXPANDED_SIZE and node.may_inline and can_inline(node, node.callee):
                rw.site = node
                inline(rw, node, node.callee, node.arguments)
                has_changed |= rw.commit() and not node.alive
    rw.site = rw.graph.sink
    unused_function.function(rw)


def _pays(node: Call, uses: int, sizes: dict[Graph, int], rw: Rewriter) -> bool:
    if not (node.may_inline or (node.is_marked and rw.audience.lacks(node))) or not can_inline(node, node.callee):
        return False
    if uses == 1:
        return True
    size = _expanded_size(node.callee, sizes)
    if size > MAX_EXPANDED_SIZE:
        rw.decline(node, f"its function has over {MAX_EXPANDED_SIZE:,} nodes, and other calls", "cap")
        return False
    if size * (uses - 1) <= node.spare_nodes:
        return True
    # The function itself goes with its last call, and equal constants are shared again.
    return (size <= node.tiny or node.simplifies) and rw.may_grow(node, size * _NODE_BYTES * (uses - 1) // uses)


def _expanded_size(function: Graph, sizes: dict[Graph, int]) -> int:
    """Its nodes once every call in it is inlined, as it stands now."""
    if function not in sizes:
        nodes = (node for node in function.walk() if not isinstance(node, (Constant, Input)))
        sizes[function] = sum(_expanded_size(node.callee, sizes) if isinstance(node, Call) else 1 for node in nodes)
    return sizes[function]


@graph_rule
def unused_function(rw: Rewriter) -> None:
    """A function goes if nothing that may run calls it or names it."""
    model = rw.context.model
    if model.functions and rw.graph is model.graph:
        uses = _uses(model)
        for key in [key for key, function in model.functions.items() if function not in uses]:
            rw.drop_function(key)
            rw.commit()


def _uses(model: Model, *more: Graph) -> Counter[Graph]:
    """The graphs that may run, with how many nodes name each. A node that is opaque may mean any of that name."""
    by_name: dict[str, list[Graph]] = {}
    for function in model.functions.values():
        by_name.setdefault(function.name, []).append(function)
    uses = Counter(dict.fromkeys([model.graph, *(graph for graph in model.graphs if graph.sink.keep), *more], 0))
    pending = list(uses)
    for graph in pending:
        for node in (*graph.walk(), *(inner.sink for inner in graph.nested())):
            found = [function for name in dict.fromkeys(mentioned(node)) for function in by_name.get(name, ())]
            for function in [node.callee] if isinstance(node, Call) else found:
                if function not in uses:
                    pending.append(function)
                uses[function] += 1
    return uses


RULES = [constant_argument, inline_function, unused_function]
