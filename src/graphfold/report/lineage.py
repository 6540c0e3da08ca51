"""Which of the original nodes each new node stands for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice

from graphfold.ir.graph import Node
from graphfold.rewrite.journal import Change

MOST_ORIGINS = 64
"""Without a limit, a chain that is folded link by link would take quadratic time and space."""
_FEW = 4


def origins(changes: Sequence[Change]) -> dict[Node, Sequence[Node]]:
    known: dict[Node, Sequence[Node]] = {}

    def behind(nodes: Iterable[Node]) -> Sequence[Node]:
        found = dict.fromkeys(origin for node in nodes for origin in known.get(node, (node,)))
        return list(islice(found, MOST_ORIGINS))

    for change in changes:
        if not change.added:
            continue
        if min(len(change.added), len(change.removed)) <= _FEW:
            replaced = [old.producer for old, _ in change.replaced]
            known.update(dict.fromkeys(change.added, behind([*replaced, *change.removed])))
        else:
            known.update({node: behind(parents) for node, parents in _counterparts(change).items()})
    return known


def _counterparts(change: Change) -> dict[Node, list[Node]]:
    """In a change to a whole region: the nodes that each new one is a copy of, replaces, or was built for."""
    by_source = {id(node.source): node for node in change.removed if node.source is not None}
    parents = {node: [by_source[id(node.source)]] if id(node.source) in by_source else [] for node in change.added}
    for old, new in change.replaced:
        parents.get(new.producer, []).append(old.producer)
    for node in reversed(change.added):
        for value in node.inputs:
            if parents.get(value.producer) == []:
                parents[value.producer] = parents[node]
    return parents
