"""The only code that edits a graph while it is optimized.

A rule builds new nodes and replaces old values. `commit` then removes what has lost its readers, and
asks the targets about what is new. It either records the change and queues the nodes near it, or undoes it whole.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from graphfold.ir import dims, order
from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Graph, Input, Model, Node, Value
from graphfold.ops.builder import Builder
from graphfold.rewrite.budget import FREE_BYTES
from graphfold.rewrite.context import Context
from graphfold.rewrite.edit import Edit
from graphfold.rewrite.journal import Cause, Change
from graphfold.rewrite.worklist import Worklist


class LimitReached(Exception):  # noqa: N818
    """The run has made as many changes as it was allowed to."""


class Rewriter(Builder):
    def __init__(self, graph: Graph, context: Context, *, is_checked: bool = False) -> None:
        """Rules are checked against the targets. What an option asks for is made whatever they take."""
        super().__init__(context.dialect, context.layout)
        self._is_checked = is_checked
        self.graph = graph
        """The main graph or a function. Its nested graphs are rewritten with it."""
        self.context = context
        self.audience = context.audience
        self.traits = context.audience.traits
        self.gates = context.gates(self)
        self.worklist = Worklist()
        self.stale: set[Node] = set()
        """Nodes whose inputs have changed since their outputs were inferred."""
        self.rule = ""
        self.site: Node = graph.sink
        """New nodes go into this node's graph and onto its device."""
        self.is_editing = False
        self._edit = Edit(self.audience)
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

    def supports(self, family: type[Node], dtype: DType | None) -> bool:
        return self.audience.supports(self.dialect, family, dtype)

    def may_grow(self, node: Node, growth: int) -> bool:
        """Whether the file may grow by so many bytes for a rewrite of this node."""
        if growth <= FREE_BYTES or self.context.budget.allows(node, growth):
            return True
        self.decline(node, f"the file would grow by {growth:,} bytes", "cap")
        return False

    def may_take_out(self, node: Node) -> bool:
        """False for a part of a target's pattern. `commit` would notice too, but only after a costly search."""
        for pattern in self.audience.patterns.get(node.op_type, ()):
            if pattern.around(node):
                self.decline(node, pattern.objection, "target")
                return False
        return True

    def decline(self, node: Node, reason: str, cause: Cause = "rule") -> None:
        """Tell the user why a node that they might expect to go has stayed."""
        self.context.journal.declined[node, self.rule] = reason
        self.context.journal.causes[node, self.rule] = cause

    # Editing

    def insert(self, node: Node) -> None:
        site, edit = self.site, self._edit
        site.graph.add(node)
        node.device = node.device or site.device
        node.order = site.order if node.bodies else max([0] + [value.producer.order for value in node.inputs])
        self.context.inference.update(node)
        self.dialect.complete(node)
        edit.added.append(node)
        edit.loosened.append(node)
        edit.undoing.append((site.graph.remove, node))
        self.is_editing = True
        self.gates.admit(node, site)

    def replace(self, old: Value, new: Value) -> None:
        """Make every reader of `old` read `new`, which is equal to it and does not depend on it."""
        if old is new or not old.uses:
            return
        new, edit = self.gates.stand_in(old, new), self._edit
        if old is new:
            edit.is_stuck = self.is_editing = True
            return
        edit.undoing.append((_give_back, old, old.uses, new, new.name, new.producer.name))
        _inherit(old, new, is_fresh=not new.uses and new.name is None)
        is_news = new.shape != old.shape or new.tensor is not old.tensor or new.entries != old.entries
        for reader, positions in old.uses.items():
            edit.touch(reader, is_news)
            for position in positions:
                reader.inputs[position] = new
            new.uses.setdefault(reader, []).extend(positions)
        old.uses = {}
        edit.replaced.append((old, new))
        self._note_change([old.producer])

    def replace_outputs(self, node: Node, values: Iterable[Value | None]) -> None:
        for old, new in zip(node.outputs, values, strict=False):
            if new is not None:
                self.replace(old, new)

    def set_input(self, node: Node, position: int, value: Value) -> None:
        old = node.inputs[position]
        self._edit.touch(node, True)
        self._note_change([old.producer], node.set_input, position, old)
        node.set_input(position, value)
        self.gates.rewired(node, {position: old})

    def set_inputs(self, node: Node, values: Sequence[Value]) -> None:
        old = list(node.inputs)
        self._edit.touch(node, True)
        self._note_change([value.producer for value in old], node.set_inputs, old)
        node.set_inputs(values)
        self.gates.rewired(node, dict(enumerate(old)))

    def set_controls(self, node: Node, controls: Iterable[Node]) -> None:
        self._edit.touch(node, False)
        self._note_change(node.controls, node.set_controls, node.controls)
        node.set_controls(controls)
        self.gates.rewired(node, {})

    def assign(self, subject: Node | Graph | Value | Model, **fields: Any) -> None:
        """Set fields that no edge depends on, such as a node's `attrs` or a graph's `inputs`."""
        if isinstance(subject, Node) and subject.alive:
            self._edit.touch(subject, True)
        for name, setting in fields.items():
            self._note_change((), setattr, subject, name, getattr(subject, name))
            setattr(subject, name, setting)

    def respell(
        self, node: Node, kind: type[Node], op_type: str, attrs: Mapping[str, Any], inputs: list[Value]
    ) -> None:
        """State a node in the version that the dialect now has. It keeps its name, its bodies and its source."""
        edited = node.edited or op_type != node.op_type or attrs is not node.attrs
        self.assign(node, __class__=kind, op_type=op_type, attrs=attrs, version=self.dialect.version, edited=edited)
        self.set_inputs(node, inputs)
        for value in node.outputs[1:]:
            if not value.uses:  # Its type may have changed.
                self.assign(value, dtype=None)
        self.context.inference.update(node)

    def move(self, node: Node, graph: Graph) -> None:
        """Put the node into another graph, from which its inputs are visible and its readers see it."""
        self._edit.touch(node, False)
        self._note_change((), _move, node, node.graph)
        _move(node, graph)

    def remove(self, nodes: Iterable[Node]) -> None:
        """Remove nodes that nothing else reads, though they may read each other."""
        for node in nodes:
            self._unlink(node)
            self._note_change(())

    def drop_function(self, key: object) -> None:
        functions = self.context.model.functions
        self._note_change((), functions.__setitem__, key, functions[key])
        self.remove(list(functions.pop(key).nodes))

    def revisit(self, node: Node, *, infer: bool = True) -> None:
        self.worklist.push(node)
        if infer:
            self.stale.add(node)
            if node is node.graph.sink and node.graph.parent is not None:
                self.revisit(node.graph.parent)

    def require(self, condition: Callable[[list[Node], list[Node]], bool]) -> None:
        """Undo the change that is being made unless this holds of the nodes that it removes and those that it adds."""
        self._edit.conditions.append(condition)
        self.is_editing = True

    def commit(self, *, is_strict: bool = False) -> bool:
        """End one change, and say if it was made. A graph rule calls it after each that is complete in itself.

        A form that a target refuses may take the place of the same form, unless the change `is_strict`.
        """
        if not self.is_editing:
            return False
        edit = self._edit
        if edit.has_changed:
            self.gates.settle(edit.added)
        while edit.loosened:
            node = edit.loosened.pop()
            if node.alive and not node.is_used and is_removable(node):
                self._unlink(node)
        self._edit, self.is_editing = Edit(self.audience), False
        if not edit.has_changed:
            return False
        if scrapped := {node for node in edit.added if not node.alive}:
            edit.added, edit.removed = ([n for n in nodes if n not in scrapped] for nodes in (edit.added, edit.removed))
        objection = edit.objection(self.dialect, is_strict=is_strict) if self._is_checked else None
        if objection or edit.is_stuck or not all(holds(edit.removed, edit.added) for holds in edit.conditions):
            self._undo(edit, objection)
            return False
        self._queue_neighbours(edit)
        self._nodes = None
        self.context.model.is_edited = True
        changes = self.context.journal.changes
        changes.append(Change(self.rule, self.site, edit.removed, edit.added, edit.replaced))
        if len(changes) == self.context.stop_after:
            raise LimitReached
        return True

    def _undo(self, edit: Edit, objection: str | None) -> None:
        for step, *arguments in reversed(edit.undoing):
            step(*arguments)
        for node in edit.touched:
            if node.alive:
                self.gates.rewired(node, {})
        if objection:
            is_local = self.site is not self.site.graph.sink
            self.decline(self.site if is_local or not edit.removed else edit.removed[0], objection, "target")

    def _hand_over_bodies(self, node: Node, copy: Node) -> None:
        self._edit.undoing.append((node.set_bodies, node.bodies))
        super()._hand_over_bodies(node, copy)

    def _note_change(self, loosened: Iterable[Node], *undoing: Any) -> None:
        """`undoing` is a function that takes the change back, with its arguments."""
        edit = self._edit
        edit.loosened += loosened
        if undoing:
            edit.undoing.append(undoing)
        self.is_editing = edit.has_changed = True

    def _unlink(self, node: Node) -> None:
        edit = self._edit
        for value in node.inputs:
            edit.loosened.append(value.producer)
        edit.loosened += node.controls
        if node is not node.graph.sink:
            edit.removed.append(node)
        edit.undoing.append((_relink, node, node.controls))
        node.graph.remove(node)
        for body in node.bodies:
            for member in (*body.nodes, body.sink):
                self._unlink(member)

    def _queue_neighbours(self, edit: Edit) -> None:
        push = self.worklist.push
        for node, is_news in edit.touched.items():
            self.revisit(node, infer=is_news)
        for node in edit.added:
            push(node)
        for node in edit.removed:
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


def _give_back(old: Value, uses: dict[Node, list[int]], new: Value, name: str | None, node_name: str | None) -> None:
    new.name, new.producer.name = name, node_name
    for reader, positions in uses.items():
        for position in positions:
            reader.set_input(position, old)


def _move(node: Node, graph: Graph) -> None:
    del node.graph.nodes[node]
    graph.nodes[node] = None
    node.graph = graph


def _relink(node: Node, controls: Sequence[Node]) -> None:
    node.graph.add(node)
    node.set_controls(controls)
    if node is node.graph.sink:
        del node.graph.nodes[node]
