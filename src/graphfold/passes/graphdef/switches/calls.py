"""Inlines the functions that If, Case, While and calls run, with their control edges and effects.

Nothing in a function starts before all its inputs are there, and none of its results is there before
it has finished. The copy says just that, with NoOp nodes that other rules then thin out.
"""

from collections.abc import Sequence

from graphfold.ir.graph import Graph, Input, Sink, Value
from graphfold.ops.copying import Instance
from graphfold.ops.families.elementwise import Identity
from graphfold.ops.graphdef import library
from graphfold.ops.graphdef.flow import NoOp
from graphfold.ops.graphdef.functional import Functional, If, PartitionedCall, While, runs_functions
from graphfold.ops.graphdef.signatures import is_reference
from graphfold.passes.graphdef.switches.conditions import Edge, edges_of
from graphfold.passes.graphdef.switches.gates import flow_gates
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, graph_rule, rule

_MAX_NEW_NODES = 4096
"""How many nodes the copies of one function may add."""
_TINY = 6
"""A function of so few nodes, its arguments apart, is inlined however often it is called."""


@rule(If)
def decided_if(node: If, rw: Rewriter) -> Replacement:
    """If(c) and Case(c) are one of their functions, where c is known."""
    if node.taken is not None:
        _expand(node, [node.taken], node.arguments, rw)
    return None


@rule(While)
def short_while(node: While, rw: Rewriter) -> Replacement:
    """A While that runs its body never or once is its first state, or that body."""
    if node.trips is not None:
        _expand(node, [node.condition, *[node.body, node.condition] * node.trips], node.inputs, rw)
    return None


@rule(While)
def unchanged_state(node: While, rw: Rewriter) -> Replacement:
    """What the body of a While passes on unchanged comes out as it went in."""
    return [value for _, value in node.given()] if node.pure else None


@graph_rule
def inline_call(rw: Rewriter) -> None:
    """A call is its function's body, unless that is large and called from many places."""
    calls = [node for node in rw.graph.nodes if isinstance(node, PartitionedCall)] if rw.context.model.functions else []
    counts = library.mentions(rw.context.model) if calls else {}
    for node in calls:
        copies = counts.get(node.function.name, 1) - 1
        pays = copies * node.size <= _MAX_NEW_NODES or node.size - len(node.inputs) <= _TINY
        if pays and node.alive and not node.keep and node.may_inline:
            rw.site = node
            _expand(node, [node.function], node.inputs, rw)
            rw.commit()


@graph_rule
def known_arguments(rw: Rewriter) -> None:
    """A function that only one node runs is optimized for the sizes and small constants which that node gives it."""
    calls = [node for node in rw.graph.nodes if isinstance(node, Functional)] if rw.context.model.functions else []
    counts = library.mentions(rw.context.model) if calls else {}
    for node in [node for node in calls if not node.keep and not isinstance(node, PartitionedCall)]:
        for function in [function for function in node.callees if counts.get(function.name) == 1]:
            for argument, (shape, value) in zip(function.inputs, node.given(), strict=True):
                if value is not None and value.tensor is not None and value.is_small_constant:
                    argument.hold(value.tensor)
                elif shape is not None:
                    rw.context.inference.refine_shape(argument, [size if type(size) is int else None for size in shape])


@rule(Input)
def constant_argument(node: Input, rw: Rewriter) -> Replacement:
    """An argument that is always the same constant is read as that. It is still handed on as it is."""
    value = node.output
    if value.tensor is not None:
        readers = [reader for reader in value.uses if not isinstance(reader, (Identity, Sink))]
        constant = rw.constant(value.tensor) if readers else value
        for reader in readers:
            flow_gates(rw).rewire(reader, value, constant)
    return None


@graph_rule
def drop_functions(rw: Rewriter) -> None:
    """A TensorFlow function goes if no node, attribute or gradient of a function in use names it."""
    model = rw.context.model
    used = library.mentions(model) if model.functions else {}
    for name in [name for name in model.functions if name not in used and model.functions[name] is not rw.graph]:
        function = model.functions.pop(name)
        rw.remove(list(function.nodes) or [function.sink])
        rw.commit()


def _expand(node: Functional, functions: Sequence[Graph], state: Sequence[Value], rw: Rewriter) -> None:
    """Run these functions one after another in the node's place. A While's condition leaves the state as it is."""
    gates = flow_gates(rw)
    anchors, conditions = gates.anchors, gates.conditions
    start = anchors.find(edges_of(node), conditions.before(node)) or anchors.of_frame(conditions.frame(node))
    for function in functions:
        start = [anchors.build(NoOp, "NoOp", [], 0, controls=start)] if start else []
        needs_copies = bool(start) or any(map(is_reference, state))
        state = [anchors.copy(value, start) for value in state] if needs_copies else state
        instance = Instance(node, function, state, f"{node.label}/")
        for copy in instance.nodes():
            if start and (not copy.inputs or runs_functions(copy)):
                copy.set_controls([*copy.controls, *start])
            rw.insert(copy)
        ends: list[Edge] = [*instance.outputs, *instance.effects, *start]
        start = anchors.find(ends, conditions.of_all(ends))
        if not (isinstance(node, While) and function is node.condition):
            state = instance.outputs
    done = [anchors.build(NoOp, "NoOp", [], 0, controls=start)] if start else []
    with gates.suspended():
        rw.replace_outputs(node, [anchors.copy(value, done) if done else value for value in state])
    gates.redirect(node, done)


RULES = [decided_if, short_while, unchanged_state, inline_call, known_arguments, constant_argument, drop_functions]
