"""The parts of a loop that do not change from trip to trip."""

from collections.abc import Hashable

from graphfold.ir.graph import Constant, Node
from graphfold.ops.graphdef.flow import Enter, LoopCond, Merge
from graphfold.ops.trials import MAX_TRIALS, Induction, induce
from graphfold.passes.graphdef.switches.anchors import is_pivot
from graphfold.passes.graphdef.switches.conditions import successors
from graphfold.passes.graphdef.switches.frames import Loop, Variable, loop_of
from graphfold.passes.graphdef.switches.gates import flow_gates
from graphfold.passes.simplify.cleanup import operation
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
def invariant_variable(node: LoopCond, rw: Rewriter) -> Replacement:
    """A loop variable that every trip passes on unchanged is a constant of the loop."""
    loop, gates = loop_of(node, rw), flow_gates(rw)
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
                if not is_pivot(reader) or reader.output.uses:
                    gates.rewire(reader, value, constant)
    return None


@rule(LoopCond)
def twin_variables(node: LoopCond, rw: Rewriter) -> Replacement:
    """Loop variables that start equal and take the same step are one, as two counters are."""
    loop, gates, first = loop_of(node, rw), flow_gates(rw), dict[Hashable, Variable]()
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
    if switch is None or switch.controls or not step.pure or len(step.outputs) > 1:
        return None
    operands = tuple(None if value is variable.in_body else value for value in step.inputs)
    controls = tuple(frozenset(part.controls) for part in (enter, step, following))
    return enter.x, step if isinstance(step, Constant) else operation(step, rw), operands, controls


class _Tried(dict[Node, Hashable]):
    """For each loop, the shapes that it was entered with when it was last tried."""


@rule(LoopCond)
def loop_shapes(node: LoopCond, rw: Rewriter) -> Replacement:
    """A loop variable has the sizes that it enters with, where the body is proved to keep them."""
    loop = loop_of(node, rw)
    if loop is None or rw.state(_Tried).get(node) == _entering(loop):
        return None
    if induce(loop.members, lambda trial: _try_trip(loop, trial), rw.context.model.space):
        for member in loop.members:
            for reader in successors(member):
                rw.revisit(reader)
    else:
        rw.decline(node, f"the shapes of its loop had not settled after {MAX_TRIALS} trials", "cap")
    rw.state(_Tried)[node] = _entering(loop)
    return None


def _entering(loop: Loop) -> Hashable:
    return tuple(variable.enter.x.shape for variable in loop.variables), len(loop.members)


def _try_trip(loop: Loop, trial: Induction) -> None:
    assumed = []
    for node in loop.members:
        if isinstance(node, Merge) and node.is_in_loop_header and len(node.inputs) == 2:
            first, following = sorted(node.inputs, key=lambda value: value.producer.feeds_back)
            trial.assume(node.output, first)
            assumed.append((node.output, first, following.producer.inputs[0]))
        else:
            trial.infer_node(node)
    for state in assumed:
        trial.check(*state)


RULES = [constant_in_loop, loop_shapes, invariant_variable, twin_variables]
