"""Conditionals that are decided, and what their branches have in common."""

from __future__ import annotations

from graphfold.ir.graph import Graph, Node, Value
from graphfold.ops.families.control import Conditional
from graphfold.ops.families.elementwise import Not
from graphfold.passes.control.inlining import can_inline, inline
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


@rule(Conditional)
def decided_branch(node: Conditional, rw: Rewriter) -> Replacement:
    """If(c) is one of its branches, where constants, shapes or an enclosing If decide c."""
    branch = node.taken or _taken_around(node)
    if branch is None or not can_inline(node, branch):
        return None
    return inline(rw, node, branch, node.arguments).outputs


def _taken_around(node: Conditional) -> Graph | None:
    graph = node.graph
    while (outer := graph.parent) is not None:
        if isinstance(outer, Conditional) and len(outer.branches) == len(node.branches) == 2:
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
    return False if _negates(a.producer, b) or _negates(b.producer, a) else None


def _negates(node: Node, value: Value) -> bool:
    return isinstance(node, Not) and node.x is value


@rule(Conditional)
def negated_condition(node: Conditional, rw: Rewriter) -> Replacement:
    """If(Not(c), a, b) = If(c, b, a)."""
    negation = node.condition.producer
    swapped = node.swapped(rw, negation.x) if isinstance(negation, Not) else None
    return None if swapped is None else swapped.outputs


RULES = [decided_branch, negated_condition]
