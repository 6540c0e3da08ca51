"""Finds the rules that could fire on a node, from its family and those of its inputs' producers."""

from __future__ import annotations

from collections.abc import Iterable

from graphfold.ir.graph import Node
from graphfold.ops.op import Op
from graphfold.rewrite.rule import Rule

_MOST_INPUTS = 6


class RuleIndex:
    def __init__(self, rules: Iterable[Rule]) -> None:
        self._rules = list(rules)
        self._by_family: dict[type[Node], list[Rule]] = {}
        self._by_neighbours: dict[tuple[type[Node], ...], list[Rule]] = {}

    def of_family(self, family: type[Node]) -> list[Rule]:
        found = self._by_family.get(family)
        if found is None:
            found = self._by_family[family] = [rule for rule in self._rules if issubclass(family, rule.families)]
        return found

    def of_node(self, node: Node) -> list[Rule]:
        key: tuple[type[Node], ...] = (type(node),)
        if not 0 < len(node.inputs) <= _MOST_INPUTS:
            return self.of_family(key[0])
        for value in node.inputs:
            key += (type(value.producer),)
        found = self._by_neighbours.get(key)
        if found is None:
            found = self._by_neighbours[key] = [
                rule
                for rule in self.of_family(key[0])
                if not rule.reading or any(issubclass(kind, rule.reading) or _forwards(kind) for kind in key[1:])
            ]
        return found


def _forwards(kind: type[Node]) -> bool:
    """What such an op hands on may come from any family."""
    return issubclass(kind, Op) and kind.forwarded is not Op.forwarded
