"""One change of each rule, as the boxes of a small drawing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from graphfold.ir.graph import ABSENT, Constant, Input, Node, Value
from graphfold.report.text import counted
from graphfold.rewrite.journal import Change

_MOST_NODES = 10
_MOST_INPUTS = 3
_CANDIDATES = 50
Box = dict[str, Any]
"""A `label`, a `note`, a `role` that decides its colour, and the positions of the earlier boxes that it `reads`."""


def by_rule(changes: Sequence[Change]) -> dict[str, Any]:
    grouped = defaultdict(list)
    for change in changes:
        grouped[change.rule].append(change)
    return {rule: _sketch(max(members[-_CANDIDATES:], key=_clarity)) for rule, members in grouped.items()}


def _clarity(change: Change) -> tuple[bool, bool, int]:
    """Later changes rewire the nodes that one has added, which leaves its drawing with loose ends."""
    read = {value.producer for node in change.added for value in node.inputs}
    read.update(new.producer for _, new in change.replaced)
    ops = [sum(not isinstance(node, Constant) for node in nodes) for nodes in (change.removed, change.added)]
    return max(ops) <= _MOST_NODES, read.issuperset(change.added), -abs(ops[0] - 3)


def _sketch(change: Change) -> dict[str, Any]:
    site = [] if change.site is change.site.graph.sink else [change.site]
    stays = [node for node in site if node not in change.removed and not change.replaced]
    stays += [new.producer for old, new in change.replaced if _are_twins(old.producer, new.producer, change)]
    old = [*(old.producer for old, _ in change.replaced), *stays]
    new = [*(new.producer for _, new in change.replaced), *stays]
    return {"before": _side(change.removed, old, stays, "removed"), "after": _side(change.added, new, stays, "added")}


def _are_twins(old: Node, new: Node, change: Change) -> bool:
    return not change.added and old.op_type == new.op_type and len(change.removed) == 1


def _side(changed: list[Node], results: list[Node], stays: list[Node], role: str) -> dict[str, Any]:
    """The changed nodes and those that stay at the centre of the change, each with what it reads."""
    roles = dict.fromkeys(stays, "context") | dict.fromkeys(changed, role)
    ops = [node for node in changed if not isinstance(node, Constant)]
    nodes = list(dict.fromkeys([*results, *ops])) or changed
    drawn = nodes[:_MOST_NODES]
    boxes: list[Box] = []
    placed: dict[Node, int] = {}
    entered: set[Node] = set()

    def place(node: Node) -> int | None:
        if node not in entered:
            entered.add(node)
            inputs = [value for value in node.inputs if value is not ABSENT] if node in drawn and node in roles else []
            variables = [value.producer for value in inputs if not isinstance(value.producer, Constant)]
            reads = [at for at in map(place, variables[:_MOST_INPUTS]) if at is not None]
            if constants := [value for value in inputs if isinstance(value.producer, Constant)]:
                reads.append(len(boxes))
                boxes.append(_constants(constants, roles))
            placed[node] = len(boxes)
            label = "input" if isinstance(node, Input) else "constant" if isinstance(node, Constant) else node.op_type
            note = _shape(node.output) if node.outputs else ""
            boxes.append({"label": str(label), "note": note, "role": roles.get(node, "context"), "reads": reads})
        return placed.get(node)  # None for the edge that closes a loop.

    for node in drawn:
        place(node)
    return {"boxes": boxes, "more": len(nodes) - len(drawn)}


def _constants(values: list[Value], roles: dict[Node, str]) -> Box:
    role = next((roles[value.producer] for value in values if value.producer in roles), "context")
    label, note = ("constant", _shape(values[0])) if len(values) == 1 else (counted(len(values), "constant"), "")
    return {"label": label, "note": note, "role": role, "reads": []}


def _shape(value: Value) -> str:
    if value.shape is None:
        return ""
    spelt = [
        str(size) if isinstance(size, int) else size.label if 0 < len(size.label) < 6 else "?" for size in value.shape
    ]
    return f"[{','.join(spelt)}]"
