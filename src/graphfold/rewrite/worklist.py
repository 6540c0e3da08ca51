"""The nodes that are waiting to be looked at, earliest in the graph first."""

from __future__ import annotations

import heapq
import itertools

from graphfold.ir.graph import Node


class Worklist:
    def __init__(self) -> None:
        self._sweep: list[Node] = []
        """What is left of the round's nodes, last first."""
        self._heap: list[tuple[int, int, Node]] = []
        """Nodes that a change has queued since."""
        self._queued: set[Node] = set()
        self._tickets = itertools.count()

    def __len__(self) -> int:
        return len(self._queued)

    def push(self, node: Node) -> None:
        if node not in self._queued:
            self._queued.add(node)
            heapq.heappush(self._heap, (node.order, next(self._tickets), node))

    def reset(self, nodes: list[Node]) -> None:
        """Queue just these nodes, which are in order."""
        self._sweep, self._heap, self._queued = nodes[::-1], [], set(nodes)

    def pop(self) -> Node:
        sweep, heap = self._sweep, self._heap
        node = heapq.heappop(heap)[2] if heap and (not sweep or heap[0][0] < sweep[-1].order) else sweep.pop()
        self._queued.remove(node)
        return node
