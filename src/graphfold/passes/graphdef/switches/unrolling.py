"""Loops with a known number of trips, found by trying them on small constants."""

from collections.abc import Mapping, Sequence

import numpy as np

from graphfold.ir.dtypes import Array
from graphfold.ir.graph import MAX_ENTRIES, Node, Value
from graphfold.ops.copying import Copier
from graphfold.ops.families.elementwise import And, Elementwise
from graphfold.ops.graphdef.flow import Enter, Exit, Flow, LoopCond, Switch
from graphfold.ops.graphdef.lists import ArrayOp, ListOp
from graphfold.ops.op import Op
from graphfold.passes.control.inlining import insert_copy
from graphfold.passes.graphdef.switches.conditions import is_effect, successors
from graphfold.passes.graphdef.switches.frames import Loop, loop_of
from graphfold.passes.graphdef.switches.gates import flow_gates
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

type Known = dict[Value, Array | None]

MOST_COPIES = 20_000
"""Of a loop's nodes, over all its trips."""


@rule(LoopCond)
def short_loop(node: LoopCond, rw: Rewriter) -> Replacement:
    """A loop that runs its body never or once is its first state, or that body."""
    if (loop := loop_of(node, rw)) is not None:
        _unroll(loop, node, 1, rw)
    return None


@rule(LoopCond, phase=Phase.LEGALIZE)
def unroll_lowered_loop(node: LoopCond, rw: Rewriter) -> Replacement:
    """A loop with a known number of trips is its body so many times, for a named target that lacks a part of it."""
    loop = loop_of(node, rw) if rw.audience.named else None
    if loop is not None:
        parts = [*loop.members, *(variable.enter.x.producer for variable in loop.variables)]
        if any(rw.audience.lacks(part) for part in parts if isinstance(part, (Flow, ArrayOp, ListOp))):
            _unroll(loop, node, MOST_COPIES // len(loop.members), rw)
    return None


def _unroll(loop: Loop, condition: LoopCond, most_trips: int, rw: Rewriter) -> None:
    trips = _trips(loop, condition, most_trips)
    if trips is None or any(member.keep for member in loop.members):
        return
    gates = flow_gates(rw)
    goes_on = gates.conditions.facts(next(iter(condition.output.uses))).sides[1]
    last = [member for member in loop.members if not gates.conditions.of(member) & goes_on]
    exits = [leaving for variable in loop.variables for leaving in variable.exits]
    whole = [member for member in loop.members if member not in exits] if trips else []
    if any(isinstance(member, LoopCond) and member is not condition for member in (*whole, *last)):
        return
    previous = None
    for _ in range(trips):
        previous = _Trip(loop, whole, previous, rw)
    trip = _Trip(loop, last, previous, rw)
    effects = [trip.copies[member] for member in last if is_effect(member)]
    for leaving in exits:
        result = gates.anchors.copy(trip.values[leaving.output], effects)
        with gates.suspended():
            rw.replace(leaving.output, result)
        gates.redirect(leaving, [result.producer])
    # It goes within this change, so that the targets see the copies take its place.
    members = set(loop.members)
    if all(members.issuperset(successors(member)) for member in members):
        rw.remove(loop.members)


def _trips(loop: Loop, condition: LoopCond, most: int) -> int | None:
    state = {variable.merge.output: _small(variable.enter.x) for variable in loop.variables}
    for trip in range(most + 1):
        values = _simulate(loop, state)
        holds = values[condition.output]
        if holds is None or holds.size != 1:
            return None
        if not holds:
            return trip
        state = {variable.merge.output: values[variable.next.x] for variable in loop.variables}
    return None


def _small(value: Value) -> Array | None:
    return value.array if value.tensor is not None and value.tensor.size <= MAX_ENTRIES else None


def _simulate(loop: Loop, state: Mapping[Value, Array | None]) -> Known:
    """The small values of one trip that follow from its state."""
    values = dict(state)
    for node in loop.members:
        for value in node.outputs:
            if value not in values:
                values[value] = _small(value) if value.tensor is not None else _computed(node, value, values)
    return values


def _computed(node: Node, value: Value, values: Known) -> Array | None:
    if not isinstance(node, Op) or node.keep:
        return None
    if (source := node.forwarded(value.index)) is not None:
        return values.get(source)
    arrays = [array for array in map(values.get, node.data) if array is not None]
    if isinstance(node, And) and any(array.ndim == 0 and not array for array in arrays):
        return np.array(False)  # If the other side is no scalar, the loop's Switch fails anyway.
    if not isinstance(node, Elementwise) or not node.pure or len(arrays) < len(node.data):
        return None
    try:
        result = node.evaluate(*arrays)
    except ValueError, TypeError, OverflowError:
        return None
    return None if result is None or np.size(result) > MAX_ENTRIES else np.asarray(result)


class _Trip(Copier):
    """Copies of a loop's nodes outside of it. Each part of its frame becomes an Identity with the same edges."""

    def __init__(self, loop: Loop, nodes: Sequence[Node], previous: _Trip | None, rw: Rewriter) -> None:
        super().__init__()
        self.anchors = flow_gates(rw).anchors
        variables = {variable.merge.output: variable for variable in loop.variables}
        finished = [previous.copies[variable.next] for variable in loop.variables] if previous else []
        for node in nodes:
            if isinstance(node, Enter):
                self._pass_on(node, node.x, node.controls)
            elif node.outputs and (variable := variables.get(node.output)) is not None:
                source = previous.values[variable.next.output] if previous else self.values[variable.enter.output]
                self._pass_on(node, source, finished)
            elif node.feeds_back or isinstance(node, (Exit, LoopCond)) or _is_header_switch(node):
                x, *predicate = self.mapped(node.inputs)
                self._pass_on(
                    node, x, [*(value.producer for value in predicate), *map(self.copies.__getitem__, node.controls)]
                )
            else:
                insert_copy(rw, self.copy(node))

    def _pass_on(self, node: Node, source: Value, controls: Sequence[Node]) -> None:
        copy = self.anchors.copy(source, controls)
        self.copies[node] = copy.producer
        self.values.update(dict.fromkeys(node.outputs, copy))


def _is_header_switch(node: Node) -> bool:
    return isinstance(node, Switch) and node.is_in_loop_header


RULES = [short_loop, unroll_lowered_loop]
