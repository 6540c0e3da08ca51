"""Finds, from the outputs back, the nodes of whose results only a part is read.

It starts at the nodes that read a part, and visits only what they reach. So a graph without one costs a glance.
"""

import heapq
import itertools
from typing import NamedTuple

from graphfold.ir.graph import Node, Value
from graphfold.ops.families.generating import ShapeOf
from graphfold.ops.families.quantizing import Dequantize
from graphfold.ops.families.reshaping import Reshaping
from graphfold.ops.families.selecting import Gather
from graphfold.ops.op import Op
from graphfold.passes.analysis.rounding import may_round
from graphfold.passes.demand.parts import Demand, union
from graphfold.passes.demand.readers import READERS, Reading, readings
from graphfold.passes.demand.routes import Route, route
from graphfold.rewrite.rewriter import Rewriter


class Step:
    """A node whose readers all make do with one part of its results."""

    def __init__(self, node: Op, demand: Demand, route: Route, uses: list[Use]) -> None:
        self.node, self.demand, self.route, self.uses = node, demand, route, uses
        self.sources: dict[int, Step] = {}
        """The steps that narrow its inputs, by their positions. A part is taken of the other inputs."""


class Use(NamedTuple):
    value: Value
    demand: Demand
    user: Step | Reading
    slot: int = 0


class Survey:
    def __init__(self, rw: Rewriter, barriers: set[Node]) -> None:
        self.rw = rw
        self.barriers = barriers
        """Nodes that are not to be narrowed or replaced."""
        self._wraps = rw.native(Gather).wraps
        self._steps: dict[Node, list[Step]] = {}
        self._readings: dict[Node, dict[int, list[Reading]]] = {}

    def steps(self) -> list[Step]:
        """Each after its sources."""
        nodes = self.rw.nodes()
        first = (node for node in nodes if isinstance(node, READERS) and _may_be_narrowed(node.x))
        seen = {node.x.producer.order for node in first if self._read_by(node)}
        pending = sorted(-order for order in seen)
        while pending:
            node = nodes[-heapq.heappop(pending) - 1]
            for step in self._visit(node):
                self._steps.setdefault(node, []).append(step)
                for value in (node.inputs[slot] for slot in step.route.wants):
                    if _may_be_narrowed(value) and value.producer.order not in seen:
                        seen.add(value.producer.order)
                        heapq.heappush(pending, -value.producer.order)
        steps = list(itertools.chain(*self._steps.values()))[::-1]
        return [step for step in steps if _link(step)]

    def _visit(self, node: Node) -> list[Step]:
        if not isinstance(node, Op) or node in self.barriers:
            return []
        results = [value for value in node.outputs if value.uses]
        if any(value.shape is None or value.rank != results[0].rank for value in results):
            return []
        steps = []
        for uses in self._uses_by_axis(node, results).values():
            demand = union([use.demand for use in uses], all_run=self.rw.dialect.runs_every_node)
            found = demand and route(node, results[-1], demand)
            # Nothing may come between a Dequantize and its reader.
            if demand and found and not any(node.inputs[slot].made_by(Dequantize) for slot in found.wants):
                steps.append(Step(node, demand, found, uses))
        # A runtime picks the kernel for a product by its sizes.
        is_rounded = steps and node.multiply_adds() and node.output.dtype is not None and node.output.dtype.is_float
        return [] if is_rounded and not may_round(self.rw, node) else steps

    def _uses_by_axis(self, node: Node, results: list[Value]) -> dict[int, list[Use]]:
        """The axes of which every reader reads a part. One that only measures the value is served in another way."""
        shared: dict[int, list[Use]] | None = None
        for value, reader in [(result, user) for result in results for user in result.uses]:
            if reader.graph is not node.graph or reader.is_pinned or reader in self.barriers:
                return {}
            if isinstance(reader, ShapeOf):
                continue
            own = self._uses(value, reader)
            if not own or not all(self.rw.gates.reaches(other, node) for other in _given(reader)):
                return {}
            if shared is None:
                shared = own
            else:
                shared = {axis: uses for axis, uses in shared.items() if axis in own}
                for axis, uses in shared.items():
                    uses += own[axis]
        return shared or {}

    def _uses(self, value: Value, reader: Node) -> dict[int, list[Use]]:
        slots, found = value.uses[reader], {}
        if isinstance(reader, READERS) and slots == [reader.data_slots.start]:
            for axis, each in self._read_by(reader).items():
                found[axis] = [Use(value, reading.demand, reading) for reading in each]
        for step in self._steps.get(reader, ()):  # What it reads for a part of its result is less still.
            uses = [Use(value, step.route.wants[slot], step, slot) for slot in slots if slot in step.route.wants]
            if len(uses) == len(slots):
                found[uses[0].demand.axis] = uses
        return found

    def _read_by(self, node: Node) -> dict[int, list[Reading]]:
        if node not in self._readings:
            self._readings[node] = readings(node, wraps=self._wraps)
        return self._readings[node]


def _may_be_narrowed(value: Value) -> bool:
    node = value.producer
    return value.tensor is None and value.entries is None and node.pure and not node.is_pinned and not node.bodies


def _given(node: Node) -> list[Value]:
    """If one of these exists only in a branch, so does the node, and what it reads may be missing outside."""
    return [value for value in node.inputs if value.name != ""]


def _link(step: Step) -> bool:
    """Make the step a source of its users, unless it is a Reshape of a whole tensor, which costs nothing."""
    if isinstance(step.node, Reshaping) and not step.sources:
        return False
    for use in step.uses:
        if isinstance(use.user, Step):
            use.user.sources[use.slot] = step
    return True
