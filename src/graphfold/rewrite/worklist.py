"""The nodes that are waiting to be looked at, earliest in the graph first."""

from __future__ import annotations

import heapq
import itertools

from graphfold.ir.graph import Node


class Worklist:
    def __init__(self) -> None:
        self._heap: list[tuple[int, int, Node]] = []
        self._queued: set[Node] = set()
        self._tickets = itertools.count(1)

    def __len__(self) -> int:
        return len(self._heap)

    def push(self, node: Node) -> None:
        if node not in self._queued:
            self._queued.add(node)
            heapq.heappush(self._heap, (node.order, next(self._tickets), node))

    def reset(self, nodes: list[Node]) -> None:
        """Queue just these nodes, which are in order and so already a heap."""
        self._heap = [(node.order, 0, node) for node in nodes]
        self._queued = set(nodes)

    def pop(self) -> Node:
        node = heapq.heappop(self._heap)[2]
        self._queued.remove(node)
        return node
