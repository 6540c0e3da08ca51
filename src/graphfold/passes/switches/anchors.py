"""Finds the fewest nodes to wait for so as to have some tokens, and builds those that are lacking.

A control edge from a Switch is live on either side, so a side needs a pivot: an Identity on that output.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

from graphfold.ir.graph import Constant, Input, Node, Value
from graphfold.ops.graphdef.flow import Enter, Exit, Merge, NoOp, Switch
from graphfold.ops.graphdef.functional import runs_functions
from graphfold.ops.graphdef.signatures import is_reference
from graphfold.passes.switches.conditions import Conditions, Edge, Frame, Tokens, edges_of
from graphfold.rewrite.rewriter import Rewriter

N = TypeVar("N", bound=Node)


class Anchors:
    def __init__(self, rw: Rewriter, conditions: Conditions) -> None:
        self.rw = rw
        self.conditions = conditions
        self._shortcuts: dict[Node, Edge] = {}

    def find(self, edges: Iterable[Edge], missing: Tokens) -> list[Node]:
        """Nodes upstream of these edges that have the missing tokens, and no tokens that the edges lack."""
        conditions, found, seen = self.conditions, [], set[Edge]()
        tickets, heap = itertools.count(), list[tuple[int, int, Edge]]()
        while missing:
            for edge in edges:
                if edge not in seen and (tokens := conditions.of(edge)) & missing:
                    seen.add(edge)
                    heapq.heappush(heap, (-tokens.bit_count(), next(tickets), edge))
            if not heap:
                break
            edge, edges = heapq.heappop(heap)[2], ()
            if not conditions.of(edge) & missing:
                continue
            edge = self._farthest(edge)
            node = edge if isinstance(edge, Node) else edge.producer
            facts = conditions.facts(node)
            if isinstance(edge, Value) and facts.sides and facts.sides[edge.index] & missing & ~facts.tokens:
                found.append(self._pivot(edge))
                missing &= ~conditions.of(found[-1]) & ~facts.sides[edge.index]
                edges = edges_of(node)
            elif self._is_anchor(node) and not (facts.hidden and isinstance(edge, Value)):
                found.append(self._stand_in(node, missing))
                missing &= ~facts.tokens
            else:
                edges = edges_of(node)
        return list(dict.fromkeys(found))

    def of_frame(self, frame: Frame) -> list[Node]:
        """What a node without inputs waits for to be in this frame, on every trip."""
        if frame.entry is None:
            return []
        if frame.anchor is None or not frame.anchor.alive:
            frame.anchor = self._choose_anchor(frame)
        return [frame.anchor]

    def copy(self, value: Value, controls: Sequence[Node], *, as_reference: bool = False) -> Value:
        """The value again, once these nodes have run."""
        if isinstance(value.producer, Constant) and (value.is_small_constant or not value.uses):
            constant = Constant("Const", [], 1, {})
            constant.tensor = value.producer.tensor
            return self._insert(constant, [*value.producer.controls, *controls]).output
        op_type = "RefIdentity" if as_reference else "Identity"
        kind = Node if is_reference(value) else self.rw.dialect.table[op_type]
        return self.build(kind, op_type, [value], 1, controls=controls).output

    def build(
        self,
        kind: type[N],
        op_type: str,
        inputs: Sequence[Value],
        outputs: int,
        attrs: Mapping[str, Any] | None = None,
        controls: Sequence[Node] = (),
    ) -> N:
        node = kind(op_type, list(inputs), outputs, attrs or {})
        node.edited, node.version = True, self.rw.dialect.version
        return self._insert(node, controls)

    def _insert(self, node: N, controls: Sequence[Node]) -> N:
        if controls:
            node.set_controls(controls)
        self.rw.insert(node)
        node.order = max([node.order, *(control.order for control in controls)])
        return node

    def _is_anchor(self, node: Node) -> bool:
        """Whether the search stops here. It passes through nodes that only hand tokens on."""
        if self.conditions.facts(node).own or isinstance(node, Enter | Exit | Input):
            return True
        if isinstance(node, Merge):
            return node.is_in_loop_header
        if isinstance(node, NoOp):  # Without it, each node after it would need an edge to each before it.
            return len(node.controls) * len(node.dependents) > len(node.controls) + len(node.dependents) + 8
        return is_pivot(node) and _stays(node.inputs[0].producer)

    def _stand_in(self, node: Node, missing: Tokens) -> Node:
        """One anchor for all that have the same tokens, so that the others can go."""
        conditions = self.conditions
        if isinstance(node, Merge | Enter):
            for anchor in self.of_frame(conditions.frame(node)):
                own, other = conditions.of(node), conditions.of(anchor)
                if not (other & ~own or own & missing & ~other):
                    return anchor
        return next(filter(is_pivot, node.inputs[0].uses)) if is_pivot(node) else node

    def _farthest(self, edge: Edge) -> Edge:
        """Skips a chain of nodes that add no token, and remembers where it led."""
        conditions, passed = self.conditions, []
        tokens = conditions.of(edge)
        while True:
            node = edge if isinstance(edge, Node) else edge.producer
            if conditions.of(node) != tokens or self._is_anchor(node):
                break
            known = self._shortcuts.get(node)
            is_current = known is not None and (known if isinstance(known, Node) else known.producer).alive
            candidates = [known, *edges_of(node)] if known is not None and is_current else edges_of(node)
            if isinstance(node, Merge) and len(node.inputs) > 1:
                candidates = [node.inputs[0]]
            following = next((other for other in candidates if conditions.of(other) == tokens), None)
            if following is None:
                break
            passed.append(node)
            edge = following
        self._shortcuts.update(dict.fromkeys(passed, edge))
        return edge

    def _pivot(self, side: Value) -> Node:
        if isinstance(side.producer, Switch):
            side = self._common_side(side.producer, side)
        return next(filter(is_pivot, side.uses), None) or self.copy(side, (), as_reference=is_reference(side)).producer

    def _common_side(self, switch: Switch, side: Value) -> Value:
        """A conditional's pivot hangs on its predicate alone: it can close no cycle, and keeps no data alive."""
        predicate = switch.predicate
        if switch.is_in_loop_header:
            (anchor,) = self.of_frame(self.conditions.frame(switch)) or [switch]
            sides = [other.outputs[side.index] for other in _switches(predicate) if other.x.producer is anchor]
            return next((own for own in sides if not self.conditions.of(own) & ~self.conditions.of(side)), side)
        same = (other for other in _switches(predicate) if other.x is predicate and not other.controls)
        count = len(switch.outputs)
        twin = next((other for other in same if len(other.outputs) == count), None)
        twin = twin or self.build(type(switch), switch.op_type.removeprefix("Ref"), [predicate, predicate], count)
        return twin.outputs[side.index]

    def _choose_anchor(self, frame: Frame) -> Node:
        """A variable that the loop's condition needs anyway, and if possible one that no effect leads to."""
        conditions = self.conditions
        assert frame.entry is not None
        members = [node for node in self._headers.get(frame.entry.frame_name, ()) if node.alive]
        readers = [reader for merge in members for reader in merge.output.uses if isinstance(reader, Switch)]
        pending: list[Node] = [switch.predicate.producer for switch in readers if switch.is_in_loop_header][:1]
        merges: list[Node] = []
        seen = set(pending)
        for node in pending:
            if isinstance(node, Merge) and node.is_in_loop_header:
                merges.append(node)
            elif not isinstance(node, Enter | Exit):
                more = [value.producer for value in node.inputs if value.producer not in seen]
                seen.update(more)
                pending += more
        return min(merges or members, key=lambda merge: bool(conditions.facts(merge).own), default=frame.entry)

    @cached_property
    def _headers(self) -> dict[str, list[Node]]:
        """The Merge nodes that start the trips of each loop."""
        headers: dict[str, list[Node]] = {}
        for node in self.conditions.graph.nodes:
            if isinstance(node, Enter) and not node.is_constant:
                headers.setdefault(node.frame_name, []).extend(filter(_starts_trip, node.output.uses))
        return headers


def is_pivot(node: Node) -> bool:
    is_copy = node.op_type in ("Identity", "RefIdentity") and len(node.inputs) == 1 and not node.controls
    source = node.inputs[0].producer if is_copy else node
    return is_copy and not node.keep and (isinstance(source, Switch) or runs_functions(source))


def has_data_readers(switch: Node) -> bool:
    return any(not is_pivot(reader) or reader.output.uses for value in switch.outputs for reader in value.uses)


def _stays(switch: Node) -> bool:
    """Whether a Switch of a conditional is there for its data, so that a pivot on it costs no more."""
    return isinstance(switch, Switch) and not switch.is_in_loop_header and has_data_readers(switch)


def _switches(predicate: Value) -> list[Switch]:
    return [reader for reader in predicate.uses if isinstance(reader, Switch) and reader.predicate is predicate]


def _starts_trip(node: Node) -> bool:
    return isinstance(node, Merge) and node.is_in_loop_header
