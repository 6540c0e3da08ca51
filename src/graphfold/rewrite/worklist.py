"""The nodes that are waiting to be looked at, earliest in the graph first."""

import itertools
from collections.abc import Iterator, Sequence
from heapq import heappop, heappush

from graphfold.ir.graph import Node


class Worklist:
    def __init__(self) -> None:
        self._queued: set[Node] = set()
        self._ahead: set[Node] = set()
        """What a sweep has yet to reach."""
        self._heap: list[tuple[int, int, Node]] = []
        """The queued nodes that it won't."""
        self._tickets = itertools.count()

    def __len__(self) -> int:
        return len(self._ahead) + len(self._heap)

    def push(self, node: Node) -> None:
        if node not in self._queued:
            self._queued.add(node)
            if node not in self._ahead:
                heappush(self._heap, (node.order, next(self._tickets), node))

    def clear(self) -> None:
        self._queued.clear()
        self._heap.clear()

    def drain(self, sweep: Sequence[Node] = ()) -> Iterator[tuple[Node, bool]]:
        """The nodes of the sweep, which are in order, and those that are queued; each with whether it was."""
        queued, heap, ahead = self._queued, self._heap, self._ahead
        ahead.update(sweep)
        for node in (*sweep, None):
            while heap and (node is None or heap[0][0] < node.order):
                earlier = heappop(heap)[2]
                queued.remove(earlier)
                yield earlier, True
            if node is not None:
                ahead.remove(node)
                was_queued = node in queued
                queued.discard(node)
                yield node, was_queued
