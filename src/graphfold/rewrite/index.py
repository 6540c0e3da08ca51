"""Finds the rules that could fire on a node, from its family and from its inputs.

A set of rules is an integer with a bit for each.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from graphfold.ir.graph import ABSENT, Node
from graphfold.ir.memo import Memo
from graphfold.ops.op import Op
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rule import Cue, Rule

_MOST_INPUTS = 6
"""A node with more is spared no rule, since looking at them all would cost more than it saves."""


class Shelf(NamedTuple):
    """Rules that are loaded only once the model has a node for them."""

    load: Callable[[], Iterable[Rule]]
    needs: Sequence[str] = ()
    """The names of families, any of which will do. None for rules that are always needed."""


class RuleIndex:
    def __init__(self, shelves: Sequence[Shelf]) -> None:
        self._unloaded = dict(enumerate(shelves))
        self._rules: list[tuple[int, int, Rule]] = []
        """In the order of their bits, each behind the place of its shelf and its bit."""
        self._sets = Counter[Phase | Cue | None]()
        self._starting, self._reading = Counter[type](), Counter[type]()
        self._of_family, self._of_producer, self._listed = Memo(self._start_from), Memo(self._read), Memo(self._list)
        self._of_phases = Memo[int, int](lambda phases: sum(self._sets[phase] for phase in Phase(phases)))
        self._on_constants = self._on_shared = self._on_entries = 0

    def notice(self, nodes: Iterable[Node]) -> None:
        """Load the rules for these nodes, some of which start from their neighbours."""
        for kind in {type(node) for node in nodes}:
            self._of_family[kind]

    def of_graph(self, phases: int) -> Sequence[Rule]:
        return self._listed[self._sets[None] & self._of_phases[phases]]

    def of_node(self, node: Node, phases: int) -> Sequence[Rule]:
        among = self._of_family[type(node)] & self._of_phases[phases]
        if among and 0 < len(node.inputs) <= _MOST_INPUTS:
            # Folding and sharing apply to any op, so their first tests are made here and not by a call each.
            possible = hopeless = 0
            for value in node.inputs:
                possible |= self._of_producer[type(value.producer)]
                if len(value.uses) == 1:
                    hopeless |= self._on_shared
                if value.tensor is None and value is not ABSENT:
                    hopeless |= self._on_constants
            if len(node.outputs) == 1 and node.output.entries is None:
                hopeless |= self._on_entries
            among &= possible & ~hopeless
        return self._listed[among]

    def _start_from(self, kind: type[Node]) -> int:
        names = {family.__name__ for family in kind.__mro__}
        for place, shelf in list(self._unloaded.items()):
            if not shelf.needs or not names.isdisjoint(shelf.needs):
                self._load(place)
        return _inherited(self._starting, kind)

    def _load(self, place: int) -> None:
        for rule in self._unloaded.pop(place).load():
            bit = 1 << len(self._rules)
            self._rules.append((place, bit, rule))
            self._sets[rule.phase] |= bit
            self._sets[rule.cue if rule.families else None] |= bit
            for family in rule.families:
                self._starting[family] |= bit
            for family in rule.reading or [Node]:
                self._reading[family] |= bit
        self._on_constants, self._on_shared = self._sets[Cue.CONSTANT_INPUTS], self._sets[Cue.SHARED_INPUTS]
        self._on_entries = self._sets[Cue.KNOWN_ENTRIES]
        for answers in self._of_family, self._of_producer, self._of_phases:
            answers.clear()

    def _read(self, kind: type[Node]) -> int:
        """What a forwarding op hands on may come from any family."""
        return -1 if issubclass(kind, Op) and kind.forwarded is not Op.forwarded else _inherited(self._reading, kind)

    def _list(self, rules: int) -> list[Rule]:
        found = []
        while rules:
            found.append(self._rules[rules.bit_length() - 1])
            rules ^= 1 << rules.bit_length() - 1
        return [rule for *_, rule in sorted(found)]


def _inherited(rules: Counter[type], kind: type) -> int:
    found = 0
    for family in kind.__mro__:
        found |= rules.get(family, 0)
    return found
