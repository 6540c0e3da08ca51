"""What deciding each predicate of a graph would remove."""

from collections import Counter
from typing import NamedTuple

from graphfold.ir.graph import Constant, Graph, Input, Value
from graphfold.ops.graphdef.flow import Merge, Switch, SwitchN
from graphfold.passes.graphdef.switches.conditions import Conditions, Tokens, deciding


class Saving(NamedTuple):
    """The least number of nodes that go, constants apart, once the predicate is known."""

    predicate: Value
    if_false: int
    if_true: int


def savings(graph: Graph) -> list[Saving]:
    switches = [node for node in graph.nodes if isinstance(node, Switch) and not isinstance(node, SwitchN)]
    switches = [node for node in switches if not node.keep and not node.is_in_loop_header]
    if not switches:
        return []
    conditions = Conditions(graph)
    sides: dict[Value, tuple[Tokens, ...]] = {}
    own: Counter[Value] = Counter()
    for node in switches:
        predicate, is_negated = deciding(node.predicate)
        sides[predicate] = conditions.facts(node).sides[:: -1 if is_negated else 1]
        own[predicate] += not conditions.of(node) & sum(sides[predicate])
    live_on = Counter(conditions.of(node) for node in graph.nodes if not isinstance(node, (Constant, Input)))
    merges = (node for node in graph.nodes if isinstance(node, Merge) and len(node.inputs) == 2)
    ended = Counter(conditions.of_all(node.inputs) & ~conditions.of(node) & conditions.branches for node in merges)
    found = []
    for predicate, (false, true) in sides.items():
        always = own[predicate] + ended[false | true]
        dead = [sum(count for tokens, count in live_on.items() if tokens & side) for side in (true, false)]
        found.append(Saving(predicate, always + dead[0], always + dead[1]))
    return found
