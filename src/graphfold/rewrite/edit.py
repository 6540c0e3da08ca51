"""One change while it is being made: what it did, how to undo it, and whether the targets take the result."""

from collections.abc import Hashable
from typing import Any

from graphfold.ir.graph import Node, Value
from graphfold.ops.dialect import Dialect
from graphfold.targets.target import Audience, Limit

_MOST_INPUTS = 64
"""A wider reader is not asked about again for each input that changes, which would take quadratic time."""


class Edit:
    def __init__(self, audience: Audience) -> None:
        self.audience = audience
        self.added: list[Node] = []
        self.removed: list[Node] = []
        self.replaced: list[tuple[Value, Value]] = []
        self.loosened: list[Node] = []
        """Nodes that may have lost their last reader."""
        self.touched: dict[Node, bool] = {}
        """Nodes that were rewired, and whether more may be inferred about them now."""
        self.undoing: list[tuple[Any, ...]] = []
        """Functions with their arguments, to be called last to first."""
        self.has_changed = False
        self.is_stuck = False
        """A value could not be replaced, so none is."""
        self._watched: list[tuple[Node, list[Limit]]] = []
        """Rewired nodes, with the limits that they were within before."""

    def touch(self, node: Node, is_news: bool) -> None:
        """Call it before the node is rewired."""
        if node not in self.touched and node.op_type in self.audience.by_op and len(node.inputs) <= _MOST_INPUTS:
            self._watched.append((node, [each for each in self.audience.by_op[node.op_type] if not each.applies(node)]))
        self.touched[node] = is_news or self.touched.get(node, False)

    def objection(self, dialect: Dialect, *, is_strict: bool) -> str | None:
        """Why the result may not be written, if it has a form that was not there before."""
        for node, limits in self._watched:
            for limit in limits if node.alive else ():
                if limit.applies(node):
                    return f"it would change a {node.op_type}, and {limit}"
        # A node that is still as it was in the file is a copy, from a body or a function.
        built = [node for node in self.added if node.edited or node.source is None]
        faults = {key: (node, fault) for node in built for key, fault in self._faults(node, dialect)}
        for node in self.removed if faults and not is_strict else ():
            for key, _ in self._faults(node, dialect):
                faults.pop(key, None)
        return next((f"it would make a {node.op_type}, and {fault}" for node, fault in faults.values()), None)

    def _faults(self, node: Node, dialect: Dialect) -> list[tuple[Hashable, object]]:
        """Each with what another node must share to have the same one."""
        faults: list[tuple[Hashable, object]] = [
            (limit if limit.ops else (limit, node.op_type), limit) for limit in self.audience.refusals(node)
        ]
        return [*faults, ((flaw, node.op_type), flaw)] if (flaw := dialect.flaw(node)) else faults
