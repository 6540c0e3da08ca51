"""Finds the rules that could fire on a node, from its family and those of its inputs' producers.

A set of rules is an integer with a bit for each.
"""

from collections import Counter
from collections.abc import Sequence

from graphfold.ir.graph import Node
from graphfold.ir.memo import Memo
from graphfold.ops.op import Op
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rule import Rule

_MOST_INPUTS = 6


class RuleIndex:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self.of_graph = [rule for rule in rules if not rule.families]
        self.of_phase = {phase: sum((rule.phase is phase) << at for at, rule in enumerate(rules)) for phase in Phase}
        self._starting, self._reading = Counter[type](), Counter[type]()
        for place, rule in enumerate(rules):
            for family in rule.families:
                self._starting[family] |= 1 << place
            for family in rule.reading or [Node]:
                self._reading[family] |= 1 << place
        self._of_family, self._of_producer, self._listed = Memo(self._start_from), Memo(self._read), Memo(self._list)

    def of_node(self, node: Node, among: int) -> Sequence[Rule]:
        among &= self._of_family[type(node)]
        if among and 0 < len(node.inputs) <= _MOST_INPUTS:
            possible = 0
            for value in node.inputs:
                possible |= self._of_producer[type(value.producer)]
            among &= possible
        return self._listed[among]

    def _start_from(self, kind: type[Node]) -> int:
        return _inherited(self._starting, kind)

    def _read(self, kind: type[Node]) -> int:
        """What a forwarding op hands on may come from any family."""
        return -1 if issubclass(kind, Op) and kind.forwarded is not Op.forwarded else _inherited(self._reading, kind)

    def _list(self, rules: int) -> list[Rule]:
        found = []
        while rules:
            found.append(self._rules[rules.bit_length() - 1])
            rules ^= 1 << rules.bit_length() - 1
        return found[::-1]


def _inherited(rules: Counter[type], kind: type) -> int:
    found = 0
    for family in kind.__mro__:
        found |= rules.get(family, 0)
    return found
