"""Loops that do not loop, and the parts of a loop that do not change."""

import numpy as np

from graphfold.ir import order
from graphfold.ir.graph import Node, Sink, Value
from graphfold.ir.tensor import ArrayTensor
from graphfold.ops.families.control import Loop
from graphfold.ops.families.elementwise import Elementwise, Identity
from graphfold.ops.families.generating import Measure
from graphfold.ops.families.reshaping import Flatten, Transpose, Unsqueeze
from graphfold.ops.op import axis_in, origin
from graphfold.passes.control.editing import content, drop_outputs, hoist, is_available_outside, is_movable, rebuild
from graphfold.passes.control.inlining import can_inline, holds_kept, inline
from graphfold.passes.movement.broadcasts import takes_any_elements
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter, is_removable
from graphfold.rewrite.rule import Replacement, rule


@rule(Loop)
def loop_without_trips(node: Loop, rw: Rewriter) -> Replacement:
    """A loop that never runs gives its first state."""
    if node.count_trips(rw.context.model.space) == 0 and not holds_kept(node):
        state, start = rw.gates.start(node, [state.initial for state in node.carried])
        rw.gates.finish(node, [*state, *(_empty(final, rw) for _, final, _ in node.collected)], start)
    return None


def _empty(value: Value, rw: Rewriter) -> Value | None:
    dtype, shape = value.dtype, value.static_shape
    return None if dtype is None or shape is None else rw.constant(ArrayTensor(np.empty(shape, dtype.numpy), dtype))


@rule(Loop)
def loop_of_one_trip(node: Loop, rw: Rewriter) -> Replacement:
    """A loop that runs once is its body, with an axis of size 1 on what it collects."""
    if node.count_trips(rw.context.model.space) != 1 or not can_inline(node, node.body):
        return None
    collected = node.collected
    if any(axis and result.rank is None for result, _, axis in collected):
        return None

    def as_outputs(results: list[Value]) -> list[Value]:
        results = results[node.first_result :]
        for index, (result, _, axis) in enumerate(collected, node.state_count):
            results[index] = rw.unsqueeze(results[index], [axis_in(axis, (result.rank or 0) + 1)])
        return results

    if (arguments := node.first_arguments(rw)) is not None:
        inline(rw, node, node.body, arguments, as_outputs)
    return None


@rule(Loop)
def condition_in_body(node: Loop, rw: Rewriter) -> Replacement:
    """A loop's condition holds wherever its body reads it."""
    running = node.running
    if running is None or running.static_shape is None:
        return None
    if not all(isinstance(reader, (Sink, Identity)) for reader in running.uses):
        rw.replace(running, rw.constant(np.ones(running.static_shape, bool)))
    return None


@rule(Loop)
def unchanging_state(node: Loop, rw: Rewriter) -> Replacement:
    """State that each trip hands on as it is, or sets to what it was at first, is its first value."""
    for initial, argument, result, final in node.carried:
        if origin(result) is argument or content(result) == content(initial):
            if not node.is_closed:
                rw.replace(argument, initial)
            rw.replace(final, initial)
    return None


@rule(Loop)
def unused_loop_output(node: Loop, rw: Rewriter) -> Replacement:
    """A loop need not collect what nothing reads, or carry state on which nothing else depends."""
    if not node.can_drop_outputs or all(value.uses for value in node.outputs) or holds_kept(node):
        return None
    body, carried = node.body, node.carried
    needed = _needed_in_body(node)
    dropped = {value.index for value in node.outputs if not value.uses}
    dropped -= {index for index, state in enumerate(carried) if state.argument.producer in needed}
    if not dropped or len(dropped) == len(node.outputs) or (node.needs_state and dropped >= {*range(len(carried))}):
        return None
    states = {index for index in dropped if index < len(carried)}
    attrs = node.attrs_without([index - len(carried) for index in sorted(dropped - states)])
    drop_outputs(rw, body, {node.first_result + index for index in dropped})
    rw.assign(body, inputs=[value for i, value in enumerate(body.inputs, -node.first_argument) if i not in states])
    inputs = [value for index, value in enumerate(node.inputs, -node.first_initial) if index not in states]
    rw.remove([inner for inner in body.nodes if inner not in needed and is_removable(inner)])
    rebuild(rw, node, inputs, [value for value in node.outputs if value.index not in dropped], attrs)
    return None


def _needed_in_body(node: Loop) -> set[Node]:
    """The body's nodes on which the loop's condition and its used outputs depend, in this trip or a later one."""
    body = node.body
    previous = {state.argument.producer: state.result.producer for state in node.carried}
    read = [body.outputs[node.first_result + value.index] for value in node.outputs if value.uses]
    pending = [*(value.producer for value in (*body.outputs[: node.first_result], *read)), *body.sink.controls]
    needed = set()
    while pending:
        inner = pending.pop()
        if inner.graph is body and inner not in needed:
            needed.add(inner)
            pending += [previous[inner]] if inner in previous else order.predecessors(inner)
    return needed


@rule(Loop, phase=Phase.FINISH)
def loop_invariant(node: Loop, rw: Rewriter) -> Replacement:
    """What is the same in every trip is computed once, if the loop is sure to run or the op can't fail."""
    if node.is_closed:
        return None
    body, is_entered = node.body, node.is_entered
    for inner in list(body.nodes):
        is_invariant = all(is_available_outside(value, body) for value in inner.inputs) and is_movable(inner)
        if is_invariant and not any(value.is_output for value in inner.outputs) and (is_entered or _is_total(inner)):
            hoist(rw, inner, node)
    return None


def _is_total(node: Node) -> bool:
    """Whether the op is proved to work on its inputs, and to give nothing larger than they are."""
    if isinstance(node, Measure):
        return True
    if isinstance(node, (Transpose, Unsqueeze, Flatten)):
        return node.x.shape is not None and node.output.shape is not None
    if not isinstance(node, Elementwise) or len(node.inputs) != len(node.data):
        return False
    if any(x.shape is None for x in node.data) or not takes_any_elements(node):
        return False
    shape = node.output.shape or ()
    sizes = (pair for x in node.data for pair in zip(reversed(x.shape or ()), reversed(shape), strict=False))
    return any(x.shape == shape for x in node.data) and all(own in (1, size) for own, size in sizes)


RULES = [loop_without_trips, loop_of_one_trip, condition_in_body, unchanging_state, unused_loop_output, loop_invariant]
