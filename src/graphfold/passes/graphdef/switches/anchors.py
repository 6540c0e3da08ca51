"""Finds the fewest nodes to wait for so as to have some tokens, and builds those that are lacking.

A control edge from a Switch is live on either side, so a side needs a pivot: an Identity on that output.
"""

import heapq
import itertools
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeGuard

from graphfold.ir.graph import Constant, Input, Node, Value
from graphfold.ops.graphdef.flow import Enter, Exit, Merge, NoOp, Switch
from graphfold.ops.graphdef.functional import runs_functions
from graphfold.ops.graphdef.signatures import is_reference
from graphfold.passes.graphdef.switches.conditions import Conditions, Edge, Frame, Tokens, edges_of, source
from graphfold.rewrite.rewriter import Rewriter

_MOST_CONTROLS = 32
"""A node that waits for so many is waited for itself, or a chain would hand on ever longer lists."""
_MOST_SEEN = 128
"""How far a search goes before it settles for the edges that it started from."""


class Anchors:
    def __init__(self, rw: Rewriter, conditions: Conditions) -> None:
        self.rw = rw
        self.conditions = conditions
        self._shortcuts: dict[Node, Edge] = {}
        self._bare_switches: dict[tuple[Value, int], Node] = {}

    def find(self, edges: Sequence[Edge], missing: Tokens) -> list[Node]:
        """Nodes upstream of these edges that have the missing tokens, and no tokens that the edges lack.

        The search takes the edges with the most tokens first, so that one anchor covers those behind it.
        """
        conditions, found, seen = self.conditions, dict[Node, None](), set[Edge]()
        tickets, heap = itertools.count(), list[tuple[int, int, Edge, Node | None]]()

        def push(more: Iterable[Edge], merge: Node | None) -> None:
            for edge in more:
                if edge not in seen and (tokens := conditions.of(edge)) & missing:
                    seen.add(edge)
                    heapq.heappush(heap, (-tokens.bit_count(), next(tickets), edge, merge))

        push(edges if missing else (), None)
        starts = [edge for edge in edges if edge in seen]
        while missing and heap:
            if len(seen) > len(edges) + _MOST_SEEN:
                return [self._pivot(edge) if self._has_sides(edge) else source(edge) for edge in starts]
            *_, edge, merge = heapq.heappop(heap)
            if not conditions.of(edge) & missing:
                continue
            edge = self._farthest(edge)
            node, anchor = source(edge), self._anchor_at(edge, missing)
            # Past a Merge lie its branches, whose nodes are not live whenever it is.
            if anchor is not None and merge is not None and conditions.of(anchor) & ~conditions.of(merge):
                anchor = None if is_pivot(node) else merge
            if anchor is None:
                push(edges_of(node), merge or (node if isinstance(node, Merge) else None))
            else:
                found[anchor] = None
                missing &= ~conditions.of(anchor) & ~(0 if anchor is merge else conditions.brought_by(edge))
                push(edges_of(node) if isinstance(node, Switch) else (), merge)
        return list(found)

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

    def build[N: Node](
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

    def _insert[N: Node](self, node: N, controls: Sequence[Node]) -> N:
        if controls:
            node.set_controls(controls)
        self.rw.insert(node)
        node.order = max([node.order, *(control.order for control in controls)])
        return node

    def _has_sides(self, edge: Edge) -> TypeGuard[Value]:
        return isinstance(edge, Value) and bool(self.conditions.facts(edge.producer).sides)

    def _anchor_at(self, edge: Edge, missing: Tokens) -> Node | None:
        node = source(edge)
        facts = self.conditions.facts(node)
        if self._has_sides(edge):
            if facts.sides[edge.index] & missing & ~facts.tokens:
                return self._pivot(edge)
            if facts.hidden:
                return None
        return self._representative(node, missing) if self._is_anchor(node) else None

    def _is_anchor(self, node: Node) -> bool:
        """Whether the search stops here. It passes through nodes that only hand tokens on."""
        if self.conditions.facts(node).own or isinstance(node, (Enter, Exit, Input)):
            return True
        if isinstance(node, Merge):
            return node.is_in_loop_header
        if len(node.controls) >= _MOST_CONTROLS and not isinstance(node, Switch):
            return True
        if isinstance(node, NoOp):  # Without it, each node after it would need an edge to each before it.
            return len(node.controls) * len(node.dependents) > len(node.controls) + len(node.dependents) + 8
        return is_pivot(node) and _stays(node.inputs[0].producer)

    def _representative(self, node: Node, missing: Tokens) -> Node:
        """One anchor for all that have the same tokens, so that the others can go."""
        conditions = self.conditions
        if isinstance(node, (Merge, Enter)):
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
            node = source(edge)
            if conditions.of(node) != tokens or isinstance(node, Merge) or self._is_anchor(node):
                break
            known = self._shortcuts.get(node)
            is_current = known is not None and source(known).alive
            candidates = [known, *edges_of(node)] if known is not None and is_current else edges_of(node)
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
        conditions, predicate = self.conditions, switch.predicate
        if switch.is_in_loop_header:
            readers = [reader for anchor in self.of_frame(conditions.frame(switch)) for reader in anchor.output.uses]
            sides = [other.outputs[side.index] for other in readers if _is_switch_on(other, predicate)]
            return next((own for own in sides if not conditions.of(own) & ~conditions.of(side)), side)
        count = len(switch.outputs)
        bare = self._bare_switches.get((predicate, count))
        if bare is None or not bare.alive or not _is_bare(bare, predicate, count):
            bare = next((other for other in predicate.uses if _is_bare(other, predicate, count)), None)
            bare = bare or self.build(type(switch), switch.op_type.removeprefix("Ref"), [predicate, predicate], count)
            self._bare_switches[predicate, count] = bare
        return bare.outputs[side.index]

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
            elif not isinstance(node, (Enter, Exit)):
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
    copied = node.inputs[0].producer if is_copy else node
    return is_copy and not node.keep and (isinstance(copied, Switch) or runs_functions(copied))


def has_data_readers(switch: Node) -> bool:
    return any(not is_pivot(reader) or reader.output.uses for value in switch.outputs for reader in value.uses)


def _stays(switch: Node) -> bool:
    """Whether a Switch of a conditional is there for its data, so that a pivot on it costs no more."""
    return isinstance(switch, Switch) and not switch.is_in_loop_header and has_data_readers(switch)


def _is_switch_on(node: Node, predicate: Value) -> bool:
    return isinstance(node, Switch) and node.predicate is predicate


def _is_bare(node: Node, predicate: Value, count: int) -> bool:
    """Whether it is a Switch of the predicate on itself, with so many outputs."""
    is_on_itself = _is_switch_on(node, predicate) and node.inputs[0] is predicate
    return is_on_itself and len(node.outputs) == count and not node.controls


def _starts_trip(node: Node) -> bool:
    return isinstance(node, Merge) and node.is_in_loop_header
