"""Conditionals that are decided, and the Switch and Merge nodes that a conditional does not need."""

from collections.abc import Iterable

from graphfold.ir import dtypes, order
from graphfold.ir.comparing import same_elements
from graphfold.ir.graph import Constant, Input, Node, Sink, Value
from graphfold.ops.families.elementwise import Identity
from graphfold.ops.families.selecting import Gather
from graphfold.ops.graphdef.flow import ControlTrigger, Merge, Switch
from graphfold.ops.graphdef.signatures import is_reference
from graphfold.passes.graphdef.switches.anchors import has_data_readers
from graphfold.passes.graphdef.switches.conditions import is_effect, successors
from graphfold.passes.graphdef.switches.gates import flow_gates, takes_controls
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, graph_rule, rule


@rule(Switch)
def decided_switch(node: Switch, rw: Rewriter) -> Replacement:
    """Switch(x, p) is x on one side and dead on the other, if p is constant or an enclosing Switch has decided it."""
    gates = flow_gates(rw)
    taken = None if node.is_in_loop_header else gates.conditions.taken(node)
    if taken is None:
        return None
    live = node.outputs[taken]
    gates.conditions.forget([node])
    for merge, dead in _merges_after(value for value in node.outputs if value is not live).items():
        _drop_inputs(merge, dead, rw)
    if live.uses and is_effect(node):  # It reads a variable, and its stand-in must do so at the same point.
        with gates.suspended():
            rw.replace(
                live, gates.anchors.copy(node.x, [*node.controls, gates.anchors.copy(node.predicate, ()).producer])
            )
        return None
    rw.replace(live, node.x)
    return None


def _merges_after(values: Iterable[Value]) -> dict[Merge, set[Value]]:
    """Where the deadness of these values ends: each Merge that stays live, with its dead inputs."""
    merges: dict[Merge, set[Value]] = {}
    dead: set[Node] = set()
    pending: list[Value | Node] = list(values)
    for edge in pending:
        for node in edge.dependents if isinstance(edge, Node) else edge.uses:
            if isinstance(node, Merge):
                if isinstance(edge, Node) or edge.producer.feeds_back:
                    continue
                merges.setdefault(node, set()).add(edge)
                if not all(value in merges[node] or value.producer.feeds_back for value in node.inputs):
                    continue
            if node not in dead and not isinstance(node, (Sink, Input, ControlTrigger)):
                dead.add(node)
                pending += (node, *node.outputs)
    return {merge: inputs for merge, inputs in merges.items() if merge not in dead and not merge.keep}


def _drop_inputs(merge: Merge, dead: set[Value], rw: Rewriter) -> None:
    """The second output still counts positions in the original list."""
    gates = flow_gates(rw)
    positions = [position for position, value in enumerate(merge.inputs) if value not in dead]
    smaller = rw.clone(merge, [merge.inputs[position] for position in positions])
    rw.set_controls(smaller, merge.controls)
    smaller.order, index = merge.order, smaller.outputs[1]
    if merge.outputs[1].uses and positions[-1] >= len(positions):
        if len(positions) == 1:
            index = gates.anchors.copy(rw.ints(positions[0], dtypes.INT32), [smaller])
        else:
            index = rw.make(Gather, rw.ints(positions, dtypes.INT32), index, axis=0)
    with gates.suspended():
        rw.replace_outputs(merge, [smaller.output, index])
    gates.redirect(merge, [smaller])


@rule(Merge)
def merge_of_one(node: Merge, rw: Rewriter) -> Replacement:
    """Merge(x) = x, 0."""
    if len(node.inputs) > 1 or node.is_in_loop_header:
        return None
    gates, x = flow_gates(rw), node.x
    if gates.conditions.of_all(node.controls) & ~gates.conditions.of(x) & ~_certain(node, rw):
        return None
    copy = gates.anchors.copy(x, node.controls, as_reference=is_reference(node.output))
    with gates.suspended():
        rw.replace_outputs(node, [copy, gates.anchors.copy(rw.ints(0, dtypes.INT32), [copy.producer])])
    gates.redirect(node, [copy.producer])
    return None


def _certain(node: Merge, rw: Rewriter) -> int:
    """The tokens of those controls that are live whenever the input is. A Merge ignores a dead one."""
    conditions = flow_gates(rw).conditions
    doubtful = (conditions.branches | conditions.doubtful) & ~conditions.of(node.x)
    return conditions.of_all(node.controls) & ~doubtful


@rule(Merge)
def merge_of_equals(node: Merge, rw: Rewriter) -> Replacement:
    """A Merge of the same value from every side of a conditional is that value."""
    if len(node.inputs) < 2 or node.is_in_loop_header or flow_gates(rw).conditions.facts(node).own:
        return None
    first, *others = map(_origin, node.inputs)
    if all(other is first for other in others):
        return first
    tensor = first.tensor
    if tensor is None or not all(other.is_small_constant and other.shape == first.shape for other in others):
        return None
    return (
        rw.constant(tensor) if all(other.tensor and same_elements(other.tensor, tensor) for other in others) else None
    )


def _origin(value: Value) -> Value:
    while isinstance(node := value.producer, (Identity, Switch)) and not node.keep and not is_effect(node):
        value = node.x
    return value


@rule(Switch)
def needless_switch(node: Switch, rw: Rewriter) -> Replacement:
    """A node reads x in place of Switch(x, p) if another of its inputs is live only on that side of p."""
    if node.is_in_loop_header or is_effect(node):
        return None
    conditions = flow_gates(rw).conditions
    for value in node.outputs:
        gate = conditions.of(value) & ~conditions.of(node.x)
        for reader in [reader for reader in value.uses if takes_controls(reader) and len(reader.inputs) > 1]:
            others = (other for other in reader.inputs if other is not value and _outlasts(other, value))
            if not gate & ~conditions.implied(reader, others):
                flow_gates(rw).rewire(reader, value, node.x)
    return None


def _outlasts(other: Value, value: Value) -> bool:
    """Of a reader's inputs, a constant is the first to lose its gate, since rules want to see it."""
    return not isinstance(other.producer, Constant) and (other.tensor is None or value.tensor is not None)


@graph_rule
def shared_switch(rw: Rewriter) -> None:
    """A Switch that is there only to gate other nodes leaves that to one that carries data on the same predicate."""
    if flow_gates(rw).is_plain:
        return
    for node in [node for node in rw.nodes() if isinstance(node, Switch) and node.x is node.predicate]:
        if not node.alive or node.keep or node.dependents or node.is_in_loop_header or has_data_readers(node):
            continue
        other = next((other for other in node.predicate.uses if _can_gate_for(other, node, rw)), None)
        if other is not None:
            rw.site, anchors = node, flow_gates(rw).anchors
            for side, new in zip(node.outputs, other.outputs, strict=True):
                for pivot in list(side.uses):
                    flow_gates(rw).redirect(pivot, [anchors.copy(new, ()).producer])
            _keep_order(other)
            rw.commit()


def _can_gate_for(other: Node, node: Switch, rw: Rewriter) -> bool:
    if other is node or type(other) is not type(node) or len(other.outputs) != len(node.outputs):
        return False
    conditions = flow_gates(rw).conditions
    if other.inputs[1] is not node.predicate or is_reference(other.inputs[0]) or not has_data_readers(other):
        return False
    gated = {gated for side in node.outputs for pivot in side.uses for gated in pivot.dependents}
    return conditions.of(other) == conditions.of(node) and not _comes_after(other, gated)


def _keep_order(start: Node) -> None:
    """Renumber what now comes after this node, since `_comes_after` relies on the numbers."""
    pending = [start]
    for node in pending:
        for later in () if node.feeds_back else successors(node):
            if later.order < node.order or (node is start and later.order == node.order):
                later.order = node.order
                pending.append(later)


def _comes_after(node: Node, sources: set[Node]) -> bool:
    first = min((source.order for source in sources), default=node.order)
    pending, seen = [node], {node}
    for current in pending:
        earlier = [before for before in order.predecessors(current) if before.order >= first and before not in seen]
        seen.update(earlier)
        pending += [before for before in earlier if not before.feeds_back]
    return not seen.isdisjoint(sources)


RULES = [decided_switch, needless_switch, merge_of_one, merge_of_equals, shared_switch]
