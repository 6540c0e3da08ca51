"""One change of each rule, as the boxes of a small drawing."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from graphfold.ir.graph import ABSENT, Constant, Input, Node, Value
from graphfold.report.text import counted
from graphfold.rewrite.journal import Change

_MOST_NODES = 12
_MOST_INPUTS = 3
_CANDIDATES = 50
type Box = dict[str, Any]
"""A `label`, a `note`, a `role` that decides its colour, and the positions of the earlier boxes that it `reads`."""


def by_rule(changes: Sequence[Change]) -> dict[str, Any]:
    grouped = defaultdict(list)
    for index, change in enumerate(changes):
        grouped[change.rule].append(index)
    chosen = (max(members[-_CANDIDATES:], key=lambda at: _clarity(changes[at])) for members in grouped.values())
    return {changes[index].rule: _sketch(changes[index]) | {"change": index} for index in chosen}


def _clarity(change: Change) -> tuple[bool, bool, int, int]:
    """Later changes rewire the nodes that one has added, which leaves its drawing with loose ends."""
    read = {value.producer for node in change.added for value in node.inputs}
    read.update(new.producer for _, new in change.replaced)
    ops = [sum(not isinstance(node, Constant) for node in nodes) for nodes in (change.removed, change.added)]
    return max(ops) <= _MOST_NODES, read.issuperset(change.added), -len(change.replaced), -abs(ops[0] - 3)


def _sketch(change: Change) -> dict[str, Any]:
    added, site = set(change.added), change.site
    stays = [] if change.replaced or site is site.graph.sink or site in change.removed else [site]
    if not added and len(change.removed) == 1:  # A node that gives way to its twin is drawn beside it.
        stays += [new.producer for old, new in change.replaced if old.producer.op_type == new.producer.op_type]
    context = dict.fromkeys(stays, "context")
    # A node that was removed at the end of the change had been rewired during it.
    earlier = {new: old for old, new in reversed(change.replaced) if new.producer in added}
    before = _Side(context | dict.fromkeys(change.removed, "removed"), earlier)
    after = _Side(context | dict.fromkeys(change.added, "added"), {})
    return {
        "before": before.draw(old for old, _ in change.replaced),
        "after": after.draw(n for _, n in change.replaced),
    }


class _Side:
    """The nodes that have a role, each below what it reads."""

    def __init__(self, roles: dict[Node, str], earlier: dict[Value, Value]) -> None:
        self.roles = roles
        self.earlier = earlier
        self.boxes: list[Box] = []
        self.placed: dict[Node, int | None] = {}
        self.opened = 0

    def draw(self, results: Iterable[Value]) -> dict[str, Any]:
        ops = [node for node in self.roles if not isinstance(node, (Constant, Input))]
        nodes = dict.fromkeys([*reversed([value.producer for value in results]), *ops]) or self.roles
        for node in nodes:
            if self.opened < _MOST_NODES:
                self._place(node)
        return {"boxes": self.boxes, "more": sum(node not in self.placed for node in nodes)}

    def _place(self, node: Node) -> int | None:
        """The position of the node's box, or None for the edge that closes a loop."""
        if node not in self.placed:
            self.placed[node] = None
            self.opened += 1
            reads = self._reads(node) if node in self.roles and self.opened <= _MOST_NODES else []
            label = "input" if isinstance(node, Input) else "constant" if isinstance(node, Constant) else node.op_type
            note = _shape(node.output) if node.outputs else ""
            self.placed[node] = len(self.boxes)
            self.boxes.append(_box(str(label), note, self.roles.get(node, "context"), reads))
        return self.placed[node]

    def _reads(self, node: Node) -> list[int]:
        operands = [*node.inputs, *(value for body in node.bodies for value in body.outputs)]
        values = [self.earlier.get(value, value) for value in operands if value is not ABSENT]
        variables = [value.producer for value in values if not isinstance(value.producer, Constant)]
        reads = [position for position in map(self._place, variables[:_MOST_INPUTS]) if position is not None]
        if constants := [value for value in values if isinstance(value.producer, Constant)]:
            role = next((self.roles[value.producer] for value in constants if value.producer in self.roles), "context")
            is_one = len(constants) == 1
            label, note = ("constant", _shape(constants[0])) if is_one else (counted(len(constants), "constant"), "")
            reads.append(len(self.boxes))
            self.boxes.append(_box(label, note, role, []))
        return reads


def _box(label: str, note: str, role: str, reads: list[int]) -> Box:
    return {"label": label, "note": note, "role": role, "reads": reads}


def _shape(value: Value) -> str:
    if value.shape is None:
        return ""
    spelt = [
        str(size) if isinstance(size, int) else size.label if 0 < len(size.label) < 6 else "?" for size in value.shape
    ]
    return f"[{','.join(spelt)}]"
