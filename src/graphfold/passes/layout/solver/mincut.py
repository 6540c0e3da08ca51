"""A minimum cut by push-relabel, on integers of any size.

Augmenting paths would be quadratic on a long chain in which every node adds a little flow. Pushing
from the highest label first gathers that flow on its way down.
"""

from collections import defaultdict

SOURCE, SINK = 0, 1


class Network:
    def __init__(self) -> None:
        self._arcs: list[list[int]] = [[], []]
        self._head: list[int] = []
        self._room: list[int] = []
        """By arc. Arcs come in pairs, so `arc ^ 1` is the reverse of `arc`."""

    def vertex(self) -> int:
        self._arcs.append([])
        return len(self._arcs) - 1

    def connect(self, tail: int, head: int, capacity: int, *, back: int = 0) -> None:
        self._arcs[tail].append(len(self._head))
        self._arcs[head].append(len(self._head) + 1)
        self._head += head, tail
        self._room += capacity, back

    def sink_side(self) -> list[bool]:
        """For each vertex, whether it is with the sink in the minimum cut that leaves the sink the fewest."""
        head, room, count = self._head, self._room, len(self._arcs)
        excess = [0] * count
        for arc in self._arcs[SOURCE]:
            excess[head[arc]] += room[arc]
            room[arc ^ 1] += room[arc]
            room[arc] = 0
        while True:
            height = self._distances()
            active = [vertex for vertex in range(2, count) if excess[vertex] and height[vertex] < count]
            if not active:
                return [distance < count for distance in height]
            self._discharge(active, height, excess)

    def _distances(self) -> list[int]:
        """To the sink, over arcs with room. The number of vertices stands for no way at all."""
        head, room, count = self._head, self._room, len(self._arcs)
        distance = [count] * count
        distance[SINK] = 0
        reached = [SINK]
        for vertex in reached:
            for arc in self._arcs[vertex]:
                if room[arc ^ 1] and distance[head[arc]] == count:
                    distance[head[arc]] = distance[vertex] + 1
                    reached.append(head[arc])
        return distance

    def _discharge(self, active: list[int], height: list[int], excess: list[int]) -> None:
        """Push flow downhill, until relabelling has taken as long as measuring the heights anew would."""
        arcs, head, room, count = self._arcs, self._head, self._room, len(self._arcs)
        standing: defaultdict[int, set[int]] = defaultdict(set)
        for vertex, level in enumerate(height):
            if level < count:
                standing[level].add(vertex)
        waiting: defaultdict[int, list[int]] = defaultdict(list)
        for vertex in active:
            waiting[height[vertex]].append(vertex)
        scanned = [0] * count
        level, effort = max(waiting), len(head) // 2
        while level > 0 and effort > 0:
            if not waiting[level]:
                level -= 1
                continue
            vertex = waiting[level].pop()
            own = arcs[vertex]
            for position in range(scanned[vertex], len(own)):
                arc = own[position]
                if room[arc] and height[other := head[arc]] == level - 1:
                    amount = min(room[arc], excess[vertex])
                    if not excess[other]:
                        waiting[level - 1].append(other)
                    room[arc] -= amount
                    room[arc ^ 1] += amount
                    excess[other] += amount
                    excess[vertex] -= amount
                    if not excess[vertex]:
                        scanned[vertex] = position
                        break
            else:
                scanned[vertex], effort = 0, effort - len(own)
                standing[level].remove(vertex)
                if standing[level]:
                    height[vertex] = min(1 + min([height[head[arc]] for arc in own if room[arc]]), count)
                    if height[vertex] < count:
                        level = height[vertex]
                        standing[level].add(vertex)
                        waiting[level].append(vertex)
                    continue
                # Nothing can cross an empty level, so all that stands above it is cut off from the sink.
                height[vertex], above = count, level + 1
                while cut_off := standing.pop(above, None):
                    for other in cut_off:
                        height[other] = count
                    above += 1
