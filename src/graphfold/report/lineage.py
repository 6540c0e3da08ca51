"""Which of the original nodes each new node stands for."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from graphfold.ir.graph import Constant, Node
from graphfold.rewrite.journal import Change

MOST_ORIGINS = 64
"""Without a limit, a chain that is folded link by link would take quadratic time and space."""


def origins(changes: Sequence[Change]) -> dict[Node, Sequence[Node]]:
    known: dict[Node, Sequence[Node]] = {}

    def behind(nodes: Iterable[Node]) -> Sequence[Node]:
        found = dict.fromkeys(origin for node in nodes for origin in known.get(node, (node,)))
        return list(islice(found, MOST_ORIGINS))

    for change in changes:
        if sum(not isinstance(node, Constant) for node in change.added) > 1 and len(change.removed) > 1:
            known.update({node: behind(parents) for node, parents in _counterparts(change).items()})
        elif change.added:
            replaced = [old.producer for old, _ in change.replaced]
            known.update(dict.fromkeys(change.added, behind([*replaced, *change.removed])))
    return known


def _counterparts(change: Change) -> dict[Node, list[Node]]:
    """In a change of many nodes to many: those that each new one copies, merges, replaces, or was built for."""
    parents: dict[Node, list[Node]] = {node: [] for node in change.added}
    copies = {id(node.source): node for node in change.added if node.source is not None}
    counts = Counter(node.op_type for node in change.added)
    alone = {node.op_type: node for node in change.added if counts[node.op_type] == 1}
    for old in change.removed:
        if (heir := copies.get(id(old.source)) or alone.get(old.op_type)) is not None:
            parents[heir].append(old)
    for before, after in change.replaced:
        parents.get(after.producer, []).append(before.producer)
    for node in reversed(change.added):
        for value in node.inputs:
            if parents.get(value.producer) == []:
                parents[value.producer] = parents[node][:MOST_ORIGINS]
    return parents
