"""Loops that do not loop, and the parts of a loop that do not change."""

from __future__ import annotations

from graphfold.ops.families.control import Loop
from graphfold.ops.op import axis_in
from graphfold.passes.control.inlining import can_inline, holds_kept, inline
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


@rule(Loop)
def loop_without_trips(node: Loop, rw: Rewriter) -> Replacement:
    """A loop that never runs gives its first state."""
    if node.trips != 0 or holds_kept(node):
        return None
    return [state.initial for state in node.carried]


@rule(Loop)
def loop_of_one_trip(node: Loop, rw: Rewriter) -> Replacement:
    """A loop that runs once is its body, with an axis of size 1 on what it collects."""
    if node.trips != 1 or not can_inline(node, node.body):
        return None
    collected = node.collected
    if any(axis and result.rank is None for result, _, axis in collected):
        return None
    arguments = node.first_arguments(rw)
    if arguments is None:
        return None
    results = inline(rw, node, node.body, arguments).outputs[node.first_result :]
    for index, (result, _, axis) in enumerate(collected, node.state_count):
        results[index] = rw.unsqueeze(results[index], [axis_in(axis, (result.rank or 0) + 1)])
    return results


RULES = [loop_without_trips, loop_of_one_trip]
