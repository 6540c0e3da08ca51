"""The only code that edits a graph while it is optimized.

A rule builds new nodes and replaces old values. `commit` then removes what has lost its readers,
records the change, and queues the nodes near it.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from graphfold.ir import dims, order
from graphfold.ir.graph import Graph, Input, Node, Value
from graphfold.ops.builder import Builder
from graphfold.rewrite.budget import FREE_BYTES
from graphfold.rewrite.context import Context
from graphfold.rewrite.journal import Change
from graphfold.rewrite.worklist import Worklist


class LimitReached(Exception):  # noqa: N818
    """The run has made as many changes as it was allowed to."""


class Rewriter(Builder):
    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(context.dialect)
        self.graph = graph
        """The main graph or a function. Its nested graphs are rewritten with it."""
        self.context = context
        self.gates = context.gates(self)
        self.worklist = Worklist()
        self.stale: set[Node] = set()
        """Nodes whose inputs have changed since their outputs were inferred."""
        self.ran_at: dict[str, int] = {}
        """How many changes there had been when each graph rule last ran. It rests until there are more."""
        self.rule = ""
        self.site: Node = graph.sink
        """New nodes go into this node's graph and onto its device."""
        self.is_editing = False
        self._added: list[Node] = []
        self._removed: list[Node] = []
        self._replaced: list[tuple[Value, Value]] = []
        self._loosened: list[Node] = []
        self._has_changed = False
        self._nodes: list[Node] | None = None
        self._states: dict[Callable[[], Any], Any] = {}

    # Looking

    def nodes(self) -> list[Node]:
        """Every node and sink in order, each body before its owner. `order` is exact until the next change."""
        if self._nodes is None:
            self._nodes = []
            order.number(self.graph, self._nodes)
            self.gates.refresh(self._nodes)
        return self._nodes

    def state[T](self, factory: Callable[[], T]) -> T:
        """The one object from this factory, for a rule that remembers what it has seen."""
        if factory not in self._states:
            self._states[factory] = factory()
        return self._states[factory]  # type: ignore[no-any-return]

    def may_grow(self, node: Node, growth: int) -> bool:
        """Whether the file may grow by so many bytes for a rewrite of this node."""
        if growth <= FREE_BYTES or self.context.budget.allows(node, growth):
            return True
        self.decline(node, f"the file would grow by {growth:,} bytes")
        return False

    def decline(self, node: Node, reason: str) -> None:
        """Tell the user why a node that they might expect to go has stayed."""
        self.context.journal.declined[node, self.rule] = reason

    # Editing

    def insert(self, node: Node) -> None:
        site = self.site
        site.graph.add(node)
        node.device = node.device or site.device
        node.order = site.order if node.bodies else max([0] + [value.producer.order for value in node.inputs])
        self.context.inference.update(node)
        self.dialect.complete(node)
        self._added.append(node)
        self._loosened.append(node)
        self.is_editing = True
        self.gates.admit(node, site)

    def replace(self, old: Value, new: Value) -> None:
        """Make every reader of `old` read `new`, which is equal to it and does not depend on it."""
        if old is new or not old.uses:
            return
        new = self.gates.stand_in(old, new)
        if old is new:
            return
        _inherit(old, new, is_fresh=not new.uses and new.name is None)
        unchanged = new.shape == old.shape and new.tensor is old.tensor and new.entries == old.entries
        for reader, positions in old.uses.items():
            for position in positions:
                reader.inputs[position] = new
            new.uses.setdefault(reader, []).extend(positions)
            self.revisit(reader, infer=not unchanged)
        old.uses = {}
        self._replaced.append((old, new))
        self._note_change([old.producer])

    def replace_outputs(self, node: Node, values: Iterable[Value | None]) -> None:
        for old, new in zip(node.outputs, values, strict=False):
            if new is not None:
                self.replace(old, new)

    def set_input(self, node: Node, position: int, value: Value) -> None:
        old = node.inputs[position]
        self._note_change([old.producer])
        node.set_input(position, value)
        self.revisit(node)
        self.gates.rewired(node, {position: old})

    def set_inputs(self, node: Node, values: Sequence[Value]) -> None:
        old = dict(enumerate(node.inputs))
        self._note_change(value.producer for value in node.inputs)
        node.set_inputs(values)
        self.revisit(node)
        self.gates.rewired(node, old)

    def set_controls(self, node: Node, controls: Iterable[Node]) -> None:
        self._note_change(node.controls)
        node.set_controls(controls)
        self.worklist.push(node)
        self.gates.rewired(node, {})

    def move(self, node: Node, graph: Graph) -> None:
        """Put the node into another graph, from which its inputs are visible and its readers see it."""
        del node.graph.nodes[node]
        graph.nodes[node] = None
        node.graph = graph
        self._note_change(())
        self.worklist.push(node)

    def remove(self, nodes: Iterable[Node]) -> None:
        """Remove nodes that nothing else reads, though they may read each other."""
        for node in nodes:
            self._unlink(node)
            self._note_change(())

    def revisit(self, node: Node, *, infer: bool = True) -> None:
        self.worklist.push(node)
        if infer:
            self.stale.add(node)
            if node is node.graph.sink and node.graph.parent is not None:
                self.revisit(node.graph.parent)

    def commit(self) -> bool:
        """End one change, and say if there was any. A graph rule calls it after each that is complete in itself."""
        if not self.is_editing:
            return False
        if self._has_changed:
            self.gates.settle(self._added)
        while self._loosened:
            node = self._loosened.pop()
            if node.alive and not node.is_used and is_removable(node):
                self._unlink(node)
        added, removed, replaced, has_changed = self._added, self._removed, self._replaced, self._has_changed
        self._added, self._removed, self._replaced = [], [], []
        self.is_editing = self._has_changed = False
        if not has_changed:
            return False
        if scrapped := {node for node in added if not node.alive}:
            added, removed = ([node for node in nodes if node not in scrapped] for nodes in (added, removed))
        self._queue_neighbours(added, removed)
        self._nodes = None
        self.context.model.is_edited = True
        changes = self.context.journal.changes
        changes.append(Change(self.rule, self.site, removed, added, replaced))
        if len(changes) == self.context.stop_after:
            raise LimitReached
        return True

    def _note_change(self, loosened: Iterable[Node]) -> None:
        self._loosened += loosened
        self.is_editing = self._has_changed = True

    def _unlink(self, node: Node) -> None:
        for value in node.inputs:
            self._loosened.append(value.producer)
        self._loosened += node.controls
        if node is not node.graph.sink:
            self._removed.append(node)
        node.graph.remove(node)
        for body in node.bodies:
            for member in (*body.nodes, body.sink):
                self._unlink(member)

    def _queue_neighbours(self, added: list[Node], removed: list[Node]) -> None:
        push = self.worklist.push
        for node in added:
            push(node)
        for node in removed:
            for value in node.inputs:
                # Many rules wait for a value to have one reader.
                if len(value.uses) == 1 and value.tensor is None:
                    push(next(iter(value.uses)))


def is_removable(node: Node) -> bool:
    """Whether the node may go once nothing reads it."""
    if node.keep or node is node.graph.sink:
        return False
    return not isinstance(node, Input) or node.output not in node.graph.inputs


def _inherit(old: Value, new: Value, *, is_fresh: bool) -> None:
    """What was proved of the old value holds for the new one, and a new node takes over the names."""
    new.dtype = new.dtype or old.dtype
    if new.shape is None:
        new.shape = old.shape
    if not is_fresh:
        return
    if old.shape is not None and new.shape is not None and old.shape != new.shape:
        new.shape = tuple(map(dims.simpler, old.shape, new.shape))
    new.name = old.name
    if new.producer.name is None and old.index == 0:
        new.producer.name = old.producer.name
