"""Conditionals that are decided, and what their branches have in common."""

from collections.abc import Hashable

from graphfold.ir.graph import Graph, Node, Value
from graphfold.ops.families.control import Conditional
from graphfold.ops.families.elementwise import Clip, Not, Relu
from graphfold.ops.families.reshaping import Transpose
from graphfold.ops.op import Op, origin
from graphfold.passes.control.editing import (
    content,
    drop_outputs,
    hoist,
    is_available_outside,
    is_movable,
    lift,
    outside,
    rebuild,
)
from graphfold.passes.control.inlining import can_inline, holds_kept, inline
from graphfold.passes.simplify.cleanup import operation
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


@rule(Conditional, phase=Phase.PRUNE)
def decided_branch(node: Conditional, rw: Rewriter) -> Replacement:
    """If(c) is one of its branches, where constants, shapes or an enclosing If decide c."""
    branch = node.taken or _taken_around(node)
    if branch is not None and can_inline(node, branch):
        inline(rw, node, branch, node.arguments)
    return None


def _taken_around(node: Conditional) -> Graph | None:
    graph = node.graph
    while (outer := graph.parent) is not None:
        if isinstance(outer, Conditional) and outer.is_boolean and node.is_boolean:
            agrees = _agreement(outer.condition, node.condition)
            if agrees is not None:
                return node.branches[(graph is outer.branches[0]) != agrees]
        graph = outer.graph
    return None


def _agreement(a: Value, b: Value) -> bool | None:
    """True if two conditions are always the same, and False if they never are."""
    if a is b or (a.entries and a.entries == b.entries):
        return True
    if a.entries and b.entries and a.entries[0] + b.entries[0] == 1:
        return False
    return False if _negates(a, b) or _negates(b, a) else None


def _negates(a: Value, b: Value) -> bool:
    return (negation := a.made_by(Not)) is not None and negation.x is b


@rule(Conditional, reading=Not)
def negated_condition(node: Conditional, rw: Rewriter) -> Replacement:
    """If(Not(c), a, b) = If(c, b, a)."""
    if (negation := node.condition.made_by(Not)) and node.is_boolean:
        rw.assign(node, attrs=node.attrs_swapped(), edited=True)
        rw.set_input(node, 0, negation.x)
    return None


@rule(Conditional)
def same_in_each_branch(node: Conditional, rw: Rewriter) -> Replacement:
    """If(c, x, x) = x, and two outputs that are the same in each branch are one."""
    seen: dict[Hashable, Value] = {}
    passed = {argument: given for given, argument in node.passed()}
    for output in node.outputs:
        if output.uses:
            results = [origin(result) for result in node.results(output.index)]
            contents = tuple(content(passed.get(result, result)) for result in results)
            if len(set(contents)) == 1 and (same := outside(rw, results[0], node)):
                rw.replace(output, same)
            elif not output.is_output:
                rw.replace(output, seen.setdefault(contents, output))
    return None


@rule(Conditional)
def unused_branch_output(node: Conditional, rw: Rewriter) -> Replacement:
    """The branches need not compute an output that nothing reads."""
    unused = {value.index for value in node.outputs if not value.uses}
    if 0 < len(unused) < len(node.outputs) and node.can_drop_outputs and not holds_kept(node):
        for branch in node.bodies:
            drop_outputs(rw, branch, unused)
        rebuild(
            rw, node, node.inputs, [value for value in node.outputs if value.uses], node.attrs_without(sorted(unused))
        )
    return None


@rule(Conditional)
def common_start(node: Conditional, rw: Rewriter) -> Replacement:
    """What both branches compute from outer values is computed once, before them."""
    if node.is_closed:
        return None
    first, second = node.bodies
    twins = {_work(inner, rw): inner for inner in second.nodes if _reads_outside(inner)}
    for inner in list(first.nodes) if twins else ():
        if _reads_outside(inner) and (twin := twins.pop(_work(inner, rw), None)) is not None:
            readers = [reader for value in twin.outputs for reader in value.uses if reader.graph is second]
            hoist(rw, inner, node)
            rw.replace_outputs(twin, inner.outputs)
            twins.update((_work(reader, rw), reader) for reader in readers if _reads_outside(reader))
    return None


def _reads_outside(node: Node) -> bool:
    return is_movable(node) and all(is_available_outside(value, node.graph) for value in node.inputs)


def _work(node: Node, rw: Rewriter) -> Hashable:
    return operation(node, rw), tuple(map(content, node.inputs))


@rule(Conditional, phase=Phase.FINISH)
def common_end(node: Conditional, rw: Rewriter) -> Replacement:
    """If(c, f(a), f(b)) = f(If(c, a, b))."""
    if node.is_closed:
        return None
    for output in node.outputs:
        a, b = node.results(output.index)
        tail: list[tuple[Node, int]] = []
        is_inside = a.producer.graph.parent is b.producer.graph.parent is node
        while is_inside and output.uses and (slot := _only_difference(a, b, rw)) is not None:
            tail.append((a.producer, slot))
            a, b = a.producer.inputs[slot], b.producer.inputs[slot]
        if not tail:
            continue
        for branch, result in zip(node.branches, (a, b), strict=True):
            rw.set_input(branch.sink, output.index, result)
        copy = rebuild(rw, node, node.inputs, [None if value is output else value for value in node.outputs])
        result = copy.outputs[output.index]
        for last, slot in reversed(tail):
            inputs = [result if index == slot else lift(rw, value, copy) for index, value in enumerate(last.inputs)]
            result = rw.clone(last, inputs).output
        rw.replace(output, result)
        break
    return None


def _only_difference(a: Value, b: Value, rw: Rewriter) -> int | None:
    """The one input in which the last nodes of two branches differ."""
    first, second = a.producer, b.producer
    for value in (a, b):
        if not is_movable(value.producer) or len(value.producer.outputs) > 1 or sum(map(len, value.uses.values())) > 1:
            return None
    # Where a Transpose goes is for the layout solver to say, and a runtime fuses the rest with its producer.
    if isinstance(first, (Transpose, Relu, Clip)) or operation(first, rw) != operation(second, rw):
        return None
    pairs = list(zip(first.inputs, second.inputs, strict=True))
    differing = [slot for slot, (x, y) in enumerate(pairs) if content(x) != content(y)]
    if len(differing) != 1:
        return None
    x, y = pairs[differing[0]]
    # An outer value would need a copy to be a branch's output, and unknown ranks would hide shapes.
    are_own = x.producer.graph is first.graph and y.producer.graph is second.graph and x.tensor is y.tensor is None
    are_alike = x.dtype is y.dtype is not None and x.rank == y.rank and _numbers(x) == _numbers(y)
    are_plain = all(isinstance(v.producer, Op) and v.producer.foldable and not v.is_output for v in (x, y))
    return differing[0] if are_own and are_alike and are_plain else None


def _numbers(value: Value) -> list[int | None]:
    return [size if isinstance(size, int) else None for size in value.shape or ()]


RULES = [decided_branch, negated_condition, same_in_each_branch, unused_branch_output, common_start, common_end]
