"""How much rewrites may grow the file.

A rewrite may add a little more than it frees. Those that add more share one allowance, and are
granted together or not at all: granting just some would leave the rest for a second run to do.
"""

from collections.abc import Collection, Iterable

from graphfold.ir.graph import Node, Value
from graphfold.ops.op import Op

FREE_BYTES = 1024
DEFAULT_SHARE = 0.03


class Budget:
    def __init__(self, allowance: int) -> None:
        self.allowance = allowance
        self._asked: dict[Node, int] = {}
        self._granted: dict[Node, int] = {}

    def allows(self, node: Node, growth: int) -> bool:
        """Whether a rewrite at this node may grow the file so much now. If not, it may later."""
        if growth <= max(FREE_BYTES, self._granted.get(node, 0)):
            return True
        if growth <= self.allowance:
            self._asked[node] = growth
        return False

    def is_pending(self, node: Node) -> bool:
        return node in self._asked

    def settle(self) -> list[Node]:
        """Decide on the open requests, and return the nodes of those that are granted."""
        asked = {node: growth for node, growth in self._asked.items() if node.alive}
        self._asked = {}
        if sum(asked.values()) > self.allowance:
            return []
        self.allowance -= sum(asked.values())
        self._granted |= asked
        return list(asked)


def freed_bytes(values: Iterable[Value], *readers: Node) -> int:
    """The size of the constants among `values` that go when these readers do."""
    return sum(
        value.tensor.stored_bytes
        for value in dict.fromkeys(values)
        if value.tensor is not None and _is_read_only_by(value, readers)
    )


def _is_read_only_by(value: Value, readers: Collection[Node]) -> bool:
    """Through the ops that only hand it on, too."""
    while len(value.uses) <= len(readers) and all(use in readers for use in value.uses):
        source = value.producer.forwarded(value.index) if isinstance(value.producer, Op) else None
        if source is None:
            return True
        if any(other.uses for other in value.producer.outputs if other is not value):
            return False
        value, readers = source, [value.producer]
    return False
