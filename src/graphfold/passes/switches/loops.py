"""Loops that do not loop, and the parts of a loop that do not change."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

import numpy as np

from graphfold.ir import dtypes
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Constant, Node, Value
from graphfold.ops.copying import Copier
from graphfold.ops.families.elementwise import Elementwise
from graphfold.ops.graphdef import functional
from graphfold.ops.graphdef.flow import Enter, Exit, LoopCond, Switch
from graphfold.ops.op import Op
from graphfold.passes.switches.anchors import is_pivot
from graphfold.passes.switches.frames import Loop, Variable, loop_of
from graphfold.passes.switches.gates import flow_gates
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


@rule(Enter)
def constant_in_loop(node: Enter, rw: Rewriter) -> Replacement:
    """A constant that enters a loop is a constant in that loop."""
    value = node.x
    if not node.is_constant or not isinstance(value.producer, Constant):
        return None
    (anchor,) = flow_gates(rw).anchors.of_frame(flow_gates(rw).conditions.frame(node))
    if isinstance(anchor, Enter) or not (value.is_small_constant or value.sole_reader is node):
        return None
    return rw.constant(value.producer.tensor)


@rule(LoopCond)
def short_loop(node: LoopCond, rw: Rewriter) -> Replacement:
    """A loop that runs its body never or once is its first state, or that body."""
    loop = loop_of(node)
    trips = None if loop is None else _trips(loop, node)
    if loop is None or trips is None or any(member.keep for member in loop.members) or (trips and loop.has_inner_loop):
        return None
    gates, copier = flow_gates(rw), None
    for trip in range(trips + 1):
        copier = _copy_trip(loop, copier, rw, with_body=trip < trips)
    assert copier is not None
    for variable in loop.variables:
        for leaving in variable.exits:
            with gates.suspended():
                rw.replace(leaving.output, copier.values[leaving.output])
            gates.redirect(leaving, [copier.copies[leaving]])
    return None


def _trips(loop: Loop, condition: LoopCond) -> int | None:
    state = {variable.merge.output: _known(variable.enter.x) for variable in loop.variables}
    for trip in range(2):
        values = _simulate(loop, state)
        holds = values.get(condition.output)
        if holds is None or holds.size != 1:
            return None
        if not holds:
            return trip
        state = {variable.merge.output: values.get(variable.next.x) for variable in loop.variables}
    return None


def _known(value: Value) -> Array | None:
    return value.array if value.is_small_constant and value.tensor and value.tensor.size <= 64 else None


def _simulate(loop: Loop, state: Mapping[Value, Array | None]) -> dict[Value, Array | None]:
    """The small values of one trip that follow from its state."""
    values = dict(state)
    for node in loop.members:
        for value in node.outputs:
            if value not in values:
                values[value] = _known(value) if value.tensor is not None else _computed(node, value, values)
    return values


def _computed(node: Node, value: Value, values: Mapping[Value, Array | None]) -> Array | None:
    if not isinstance(node, Op) or isinstance(node, Enter | Exit):
        return None
    if (source := node.forwarded(value.index)) is not None:
        return values.get(source)
    arrays = [array for array in map(values.get, node.data) if array is not None]
    if value.dtype is dtypes.BOOL and node.op_type == "LogicalAnd" and any(a.ndim == 0 and not a for a in arrays):
        return np.array(False) if value.rank == 0 else None
    if not node.pure or len(node.outputs) > 1 or len(arrays) < len(node.data) or not isinstance(node, Elementwise):
        return None
    try:
        result = node.evaluate(*arrays)
    except (ValueError, TypeError, OverflowError):
        return None
    return None if result is None or np.size(result) > 64 else np.asarray(result)


class _TripCopier(Copier):
    def blank(self, node: Node) -> Node:
        return functional.blank(node)

    def stand_in(self, node: Node, source: Value, controls: list[Node], rw: Rewriter) -> None:
        """A part of the loop's frame becomes a plain copy, with the same edges."""
        copy = flow_gates(rw).anchors.copy(source, controls)
        self.copies[node] = copy.producer
        self.values.update(dict.fromkeys(node.outputs, copy))


def _copy_trip(loop: Loop, previous: Copier | None, rw: Rewriter, *, with_body: bool) -> Copier:
    """The last trip has no body, only the condition and the way out."""
    copier, variables = _TripCopier(), {variable.merge: variable for variable in loop.variables}
    sides = [v.switch.outputs[not with_body] for v in loop.variables if v.switch]
    skipped = {reader for side in sides for reader in side.uses}
    finished = [previous.copies[variable.next] for variable in loop.variables] if previous else []
    for node in loop.members:
        if node in skipped or (node not in variables and any(value.producer in skipped for value in node.inputs)) or not skipped.isdisjoint(node.controls):
            skipped.add(node)
        elif isinstance(node, Enter):
            copier.stand_in(node, node.x, list(node.controls), rw)
        elif (variable := variables.get(node)) is not None:  # type: ignore[call-overload]
            source = previous.values[variable.next.output] if previous else copier.values[variable.enter.output]
            copier.stand_in(node, source, finished, rw)
        elif node.feeds_back or isinstance(node, Exit | LoopCond) or _is_header_switch(node):
            x, *rest = copier.mapped(node.inputs)
            copier.stand_in(node, x, [*(v.producer for v in rest), *(copier.copies[c] for c in node.controls)], rw)
        else:
            rw.insert(copier.copy(node))
    return copier


def _is_header_switch(node: Node) -> bool:
    return isinstance(node, Switch) and node.is_in_loop_header


@rule(LoopCond)
def invariant_variable(node: LoopCond, rw: Rewriter) -> Replacement:
    """A loop variable that every trip passes on unchanged is a constant of the loop."""
    loop, gates = loop_of(node), flow_gates(rw)
    conditions = gates.conditions
    if loop is None or node in conditions.after_effects:
        return None
    (anchor,) = gates.anchors.of_frame(conditions.frame(node))
    for variable in loop.variables:
        enter, merge, following, switch = variable
        if switch is None or following.x is not variable.in_body or merge is anchor or switch.controls:
            continue
        if conditions.of_all(following.controls) & ~conditions.branches or any(e.controls for e in variable.exits):
            continue
        conditions.after_effects.difference_update([following, *variable.exits])  # Only those before the loop.
        conditions.forget([merge])
        for leaving in variable.exits:
            rw.replace(leaving.output, enter.x)
        constant = gates.enter(enter.x, enter, enter.controls)
        for value in (merge.output, switch.outputs[1]):
            for reader in [reader for reader in value.uses if reader is not switch and reader is not following]:
                for position in list(value.uses[reader]) if not is_pivot(reader) or reader.output.uses else ():
                    rw.set_input(reader, position, constant)
    return None


@rule(LoopCond)
def twin_variables(node: LoopCond, rw: Rewriter) -> Replacement:
    """Loop variables that start equal and take the same step are one, as two counters are."""
    loop, gates, first = loop_of(node), flow_gates(rw), dict[Hashable, Variable]()
    for variable in loop.variables if loop else ():
        key = _course(variable, rw)
        twin = variable if key is None else first.setdefault(key, variable)
        if twin is not variable and twin.switch and variable.switch:
            with gates.suspended():
                rw.replace_outputs(variable.switch, twin.switch.outputs)
                rw.replace(variable.merge.output, twin.merge.output)
            gates.redirect(variable.switch, [twin.switch])
            gates.redirect(variable.merge, [twin.merge])
    return None


def _course(variable: Variable, rw: Rewriter) -> Hashable:
    """What decides a variable's values, if each follows from the last in one step."""
    enter, _, following, switch = variable
    step = following.x.producer
    if switch is None or switch.controls or not step.pure or step.attrs.keys() - {"T"} or len(step.outputs) > 1:
        return None
    operands = tuple(None if value is variable.in_body else value for value in step.inputs)
    controls = tuple(frozenset(part.controls) for part in (enter, step, following))
    return enter.x, step.op_type, operands, controls


RULES = [constant_in_loop, short_loop, invariant_variable, twin_variables]
