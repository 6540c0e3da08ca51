"""Keeps every shared rule right under Switch nodes, loops and control edges, of which it knows nothing.

Whatever a rule rewires, each reader keeps its tokens and its frame. Tokens that a replacement lacks
become control edges on the readers that have them from nowhere else. The replacement itself is never
changed, since the rule may use it again under other conditions.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from operator import and_

from graphfold.ir.graph import Constant, Input, Node, Sink, Value
from graphfold.ops.graphdef.flow import ControlTrigger, Enter, Flow, Merge, NoOp, Switch, has_effect
from graphfold.ops.graphdef.signatures import is_reference
from graphfold.passes.graphdef.switches.anchors import Anchors
from graphfold.passes.graphdef.switches.conditions import Conditions, Edge, Frame, Tokens, edges_of, successors
from graphfold.rewrite.gates import Gates
from graphfold.rewrite.rewriter import Rewriter


class FlowGates(Gates):
    def __init__(self, rw: Rewriter) -> None:
        super().__init__(rw)
        self.is_plain = False
        """No node of the graph has a token, so there is nothing to keep."""
        self._is_suspended = False
        self._lost = 0
        """The tokens of the values that the current change has replaced."""
        self._restart()

    def _restart(self) -> None:
        self.conditions = Conditions(self.rw.graph)
        self.anchors = Anchors(self.rw, self.conditions)

    def refresh(self, nodes: Sequence[Node]) -> None:
        if not self.rw.is_editing:
            self.is_plain = not any(map(_gives_tokens, nodes))
            self._restart()

    @contextmanager
    def suspended(self) -> Iterator[None]:
        was_suspended, self._is_suspended = self._is_suspended, True
        try:
            yield
        finally:
            self._is_suspended = was_suspended

    def key(self, node: Node) -> Hashable:
        return node.graph, frozenset(node.controls) if node.controls else None

    def reaches(self, value: Value, site: Node) -> bool:
        if self.is_plain or value.producer.graph is not site.graph:
            return value.producer.graph is site.graph
        conditions = self.conditions
        if is_reference(value) or conditions.frame(value) is not conditions.frame(site):
            return False
        facts = conditions.facts(site)
        return not conditions.of(value) & ~(facts.tokens & ~facts.own | self._free(facts.frame))

    def admit(self, node: Node, site: Node) -> None:
        self._notice(node)
        if not self.is_plain and len(node.inputs) + len(node.controls) > 1:
            self._align(node, self.conditions.inner_frame(edges_of(node)))

    def stand_in(self, old: Value, new: Value) -> Value:
        if self.is_plain:
            return new
        conditions = self.conditions
        if not self._is_suspended:
            frame, wanted = conditions.frame(old), conditions.of(old)
            if (inside := self._bring(new, frame)) is None:
                return old
            new, held = inside, conditions.of(inside)
            if held & ~wanted & ~self._free(frame) or conditions.brought_by(old) & ~held:
                return old
            self._lost |= wanted
            if wanted & ~held or (is_reference(new) and not is_reference(old)):
                new = self._make_up(old, new)
        if new is not old:
            is_same = conditions.of(new) == conditions.of(old) and conditions.frame(new) is conditions.frame(old)
            conditions.forget([reader for reader in old.uses if not is_same or isinstance(reader, Switch)])
        return new

    def rewired(self, node: Node, dropped: Mapping[int, Value]) -> None:
        self._notice(node)
        if self.is_plain:
            return
        conditions = self.conditions
        if dropped and not self._is_suspended:
            old = list(dropped.values())
            self._lost |= conditions.of_all(old)
            self._align(node, conditions.inner_frame(old))
            if takes_controls(node):
                new = [node.inputs[position] for position in dropped if position < len(node.inputs)]
                self.wait(node, old, conditions.of_all(old) & ~conditions.of_all(new))
            else:
                self._gate_inputs(node, dropped)
        conditions.forget([node])

    def settle(self, added: Sequence[Node]) -> None:
        """New nodes stay in the branch of those that they replace: outside of it they might fail."""
        conditions, lost, self._lost = self.conditions, self._lost & self.conditions.branches, 0
        if not lost:
            return
        for node in reversed([node for node in added if node.alive and not isinstance(node, (Constant, Flow))]):
            readers = [reader for reader in successors(node) if reader.is_used or isinstance(reader, Sink)]
            if not readers or not lost & ~conditions.of(node) or not all(map(takes_controls, readers)):
                continue
            shared = reduce(and_, map(conditions.before, readers))
            anchors = self.anchors.find(edges_of(readers[0]), shared & lost & ~conditions.of(node))
            self._add_controls(node, [anchor for anchor in anchors if not conditions.of(anchor) & ~shared])

    def start(self, node: Node, arguments: Sequence[Value]) -> tuple[Sequence[Value], list[Node]]:
        """Nothing in a function starts before all its inputs are there. Other rules thin out the edges that say so."""
        start = self._joined(edges_of(node), self.anchors.of_frame(self.conditions.frame(node)))
        return [self.anchors.copy(value, start) if start else value for value in arguments], start

    def finish(self, node: Node, results: Sequence[Value | None], effects: Sequence[Node]) -> None:
        done = self._joined([*filter(None, results), *effects], ())
        with self.suspended():
            self.rw.replace_outputs(
                node, [value and self.anchors.copy(value, done) if done else value for value in results]
            )
        self.redirect(node, done)

    def _joined(self, edges: Sequence[Edge], otherwise: Sequence[Node]) -> list[Node]:
        """One node with all the tokens of these edges, if they have any."""
        anchors = self.anchors.find(edges, self.conditions.of_all(edges)) or otherwise
        return [self.anchors.build(NoOp, "NoOp", [], 0, controls=anchors)] if anchors else []

    def wait(self, node: Node, edges: Sequence[Edge], tokens: Tokens) -> None:
        """Give the node these tokens, from upstream of these edges, unless it has them."""
        self._add_controls(node, self.anchors.find(edges, tokens & ~self.conditions.implied(node, edges_of(node))))

    def rewire(self, reader: Node, old: Value, new: Value) -> None:
        """Make one reader of `old` read `new`."""
        for position in list(old.uses[reader]):
            self.rw.set_input(reader, position, new)

    def redirect(self, old: Node, new: Sequence[Node]) -> None:
        """Make the nodes that wait for `old` wait for `new`."""
        for node in list(old.dependents):
            self.rw.set_controls(node, [*(control for control in node.controls if control is not old), *new])

    def _notice(self, node: Node) -> None:
        if self.is_plain and _gives_tokens(node):
            self.is_plain = False
            self.conditions.forget_all()  # Edits have not been followed so far.

    def _add_controls(self, node: Node, anchors: Sequence[Node]) -> None:
        if anchors:
            self.rw.set_controls(node, [*node.controls, *anchors])

    def _free(self, frame: Frame) -> Tokens:
        """Tokens that any value of a loop may gain: without them, the loop does not run at all."""
        return self.conditions.of_all(self.anchors.of_frame(frame))

    def _make_up(self, old: Value, new: Value) -> Value:
        """Put the tokens that `new` lacks on the readers, or on a copy if one of them can't take them."""
        conditions = self.conditions
        missing = conditions.of(old) & ~conditions.of(new)
        if all(map(takes_controls, old.uses)) and is_reference(new) == is_reference(old):
            for reader in list(old.uses):
                others = conditions.implied(reader, (edge for edge in edges_of(reader) if edge is not old))
                self._add_controls(reader, self.anchors.find([old], missing & ~others))
            return new
        if _is_gated_copy(old.producer, new):
            return old
        return self.anchors.copy(new, self.anchors.find([old], missing), as_reference=is_reference(old))

    def _gate_inputs(self, node: Node, dropped: Mapping[int, Value]) -> None:
        for position, old in dropped.items():
            new = node.inputs[position] if position < len(node.inputs) else old
            if missing := self.conditions.of(old) & ~self.conditions.of(new):
                with self.suspended():
                    self.rw.set_input(node, position, self.anchors.copy(new, self.anchors.find([old], missing)))

    def _align(self, node: Node, frame: Frame) -> None:
        """A rule builds its constants outside of any loop."""
        for position, value in enumerate(node.inputs):
            if not value.producer.feeds_back and self.conditions.frame(value) is not frame:
                inside = self._bring(value, frame)
                assert inside is not None, f"{node} reads {value} from another loop"
                node.set_input(position, inside)

    def _bring(self, value: Value, frame: Frame) -> Value | None:
        """The value as that frame sees it, if it is from there or from around it."""
        home = self.conditions.frame(value)
        if home is frame:
            return value
        if frame.parent is None or frame.entry is None or is_reference(value):
            return None
        if home.parent is None and _is_free_to_copy(value):
            return self.anchors.copy(value, self.anchors.of_frame(frame))
        outside = self._bring(value, frame.parent)
        return outside and self.enter(outside, frame.entry)

    def enter(self, value: Value, pattern: Enter, controls: Sequence[Node] = ()) -> Value:
        """The value in every trip of the loop that `pattern` leads into."""
        attrs = {name: setting for name, setting in pattern.attrs.items() if name != "T"} | {"is_constant": True}
        return self.anchors.build(Enter, "Enter", [value], 1, attrs, controls).output


def flow_gates(rw: Rewriter) -> FlowGates:
    assert isinstance(rw.gates, FlowGates)
    return rw.gates


def takes_controls(node: Node) -> bool:
    """Whether a control edge to this node does all that a data edge would."""
    return not (node.keep or isinstance(node, (Merge, Sink, Input, ControlTrigger)))


def _gives_tokens(node: Node) -> bool:
    return bool(node.controls) or isinstance(node, Flow) or (has_effect(node) and not isinstance(node, Sink))


def _is_free_to_copy(value: Value) -> bool:
    node = value.producer
    return isinstance(node, Constant) and not node.controls and (value.is_small_constant or not value.uses)


def _is_gated_copy(node: Node, source: Value) -> bool:
    """Whether another gated copy in its place would be no gain, and would be rewritten without end."""
    is_copy = node.op_type in ("Identity", "RefIdentity")
    return is_copy and (node.inputs[0] is source or not isinstance(source.producer, Constant))
