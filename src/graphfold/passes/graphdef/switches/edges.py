"""Control edges that others imply, and the nodes that only carry them."""

from graphfold.ir.graph import Constant, Input, Node, Sink, Value
from graphfold.ops.families.elementwise import Identity
from graphfold.ops.graphdef.flow import ControlTrigger, IdentityN, Merge, Switch
from graphfold.ops.graphdef.functional import runs_functions
from graphfold.ops.graphdef.signatures import is_reference
from graphfold.passes.graphdef.switches.anchors import is_pivot
from graphfold.passes.graphdef.switches.gates import flow_gates, takes_controls
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

RAISED_LOOPS = "loop"
"""Among what a target fuses, it says that it makes a While of each loop again."""


@rule(Node)
def control_edges(node: Node, rw: Rewriter) -> Replacement:
    """A node waits only for the effects and branches that its inputs do not imply, and for those directly."""
    if not node.controls or isinstance(node, ControlTrigger) or node is rw.context.model.graph.sink:
        return None
    gates = flow_gates(rw)
    conditions, needed = gates.conditions, gates.conditions.of_all(node.controls)
    if isinstance(node, (Merge, Sink)):
        needed &= ~conditions.branches
    elif isinstance(node, Input):
        needed = needed if node.inputs else 0
    else:
        computed = (value for value in node.inputs if not isinstance(value.producer, Constant))
        needed &= ~conditions.implied(node, computed)
    controls = gates.anchors.find(node.controls, needed)
    if not controls and not node.inputs and not isinstance(node, Input):
        controls = gates.anchors.of_frame(conditions.frame(node))
    if set(controls) != set(node.controls):
        rw.set_controls(node, controls)
    return None


@rule(Node)
def gate_by_data(node: Node, rw: Rewriter) -> Replacement:
    """A node that reads x and waits for one side of Switch(x, p) reads that side."""
    if node.controls and takes_controls(node) and not runs_functions(node):
        for side in [control.inputs[0] for control in node.controls if is_pivot(control)]:
            if (switch := side.made_by(Switch)) and switch.x in node.inputs and _is_plain(switch.x):
                rw.set_input(node, node.inputs.index(switch.x), side)
    return None


def _is_plain(value: Value) -> bool:
    """A constant is better read directly, and a variable must be read at the node's own time."""
    return value.tensor is None and not is_reference(value)


@rule(Constant)
def gated_constant(node: Constant, rw: Rewriter) -> Replacement:
    """A constant's control edges move to its readers, most of which have no need of them."""
    if not node.controls:
        return None
    gates, value = flow_gates(rw), node.output
    readers = [reader for reader in value.uses if takes_controls(reader)]
    if not readers or list(node.controls) == gates.anchors.of_frame(gates.conditions.frame(node)):
        return None
    if RAISED_LOOPS in rw.audience.fuses and len(node.controls) == 1 and _starts_body(node.controls[0]):
        return None
    if len(readers) == len(value.uses):
        return rw.constant(node.tensor)
    if value.is_small_constant:
        free = rw.constant(node.tensor)
        for reader in readers:
            flow_gates(rw).rewire(reader, value, free)
    return None


def _starts_body(node: Node) -> bool:
    switch = node.inputs[0].producer if is_pivot(node) else None
    return isinstance(switch, Switch) and switch.is_in_loop_header


@rule(Constant)
def constant_of_body(node: Constant, rw: Rewriter) -> Replacement:
    """A loop's body has constants of its own, for a converter that takes all it waits for to be part of it."""
    header = node.controls[0] if len(node.controls) == 1 and RAISED_LOOPS in rw.audience.fuses else None
    if not isinstance(header, Merge) or not header.is_in_loop_header:
        return None
    switch = next((reader for reader in header.output.uses if isinstance(reader, Switch)), None)
    if switch is None or not switch.is_in_loop_header:
        return None
    gates, value = flow_gates(rw), node.output
    in_body = gates.conditions.facts(switch).sides[1]
    readers = [reader for reader in value.uses if takes_controls(reader) and gates.conditions.before(reader) & in_body]
    if readers and (value.is_small_constant or len(readers) == len(value.uses)):
        own = rw.constant(node.tensor)
        rw.set_controls(own.producer, gates.anchors.find([switch.outputs[1]], in_body))
        with gates.suspended():
            for reader in readers:
                gates.rewire(reader, value, own)
    return None


@rule(Identity)
def gated_identity(node: Identity, rw: Rewriter) -> Replacement:
    """Only a Merge or an output needs a copy to carry control edges: other readers take the edges themselves."""
    value = node.output
    if node.controls and not all(map(takes_controls, value.uses)):
        for reader in list(filter(takes_controls, value.uses)):
            flow_gates(rw).rewire(reader, value, node.x)
    return None


@rule(IdentityN)
def identity_n(node: IdentityN, rw: Rewriter) -> Replacement:
    """IdentityN(a, b, ...) = a, b, ..., except where it is what gives several outputs their names."""
    fetched = zip(node.graph.outputs, node.graph.output_names, strict=True)
    named = {value for value, name in fetched if name is not None and ":" in name}
    if named.isdisjoint(node.outputs):
        return node.inputs
    for value, source in zip(node.outputs, node.inputs, strict=False):
        for reader in list(filter(takes_controls, value.uses)):
            flow_gates(rw).rewire(reader, value, source)
    return None


RULES = [control_edges, gate_by_data, gated_constant, constant_of_body, gated_identity, identity_n]
