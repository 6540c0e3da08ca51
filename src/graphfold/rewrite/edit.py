"""One change while it is being made: what it did, how to undo it, and whether the targets take the result."""

from collections.abc import Callable, Collection, Hashable, Iterator
from functools import cached_property
from typing import Any

from graphfold.ir.graph import Input, Node, Value
from graphfold.ops.dialect import Dialect
from graphfold.ops.families.elementwise import Identity
from graphfold.targets.target import Audience, Limit, Pattern

_MOST_INPUTS = 64
"""A wider reader is not asked about again for each input that changes, which would take quadratic time."""


class Edit:
    def __init__(self, audience: Audience) -> None:
        self.audience = audience
        self.added: list[Node] = []
        self.removed: list[Node] = []
        self.replaced: list[tuple[Value, Value]] = []
        self.loosened: list[Node] = []
        """Nodes that may have lost their last reader."""
        self.touched: dict[Node, bool] = {}
        """Nodes that were rewired, and whether more may be inferred about them now."""
        self.undoing: list[tuple[Any, ...]] = []
        """Functions with their arguments, to be called last to first."""
        self.conditions: list[Callable[[list[Node], list[Node]], bool]] = []
        self.has_changed = False
        self.is_stuck = False
        """A value could not be replaced, so none is."""
        self._watched: dict[Node, list[Limit]] = {}
        """Rewired nodes, with the limits that they were within before."""
        self._instances: list[tuple[Pattern, Collection[Node]]] = []
        """Patterns that were whole before."""

    def touch(self, node: Node, is_news: bool) -> None:
        """Call it before the node is rewired."""
        for pattern in self.audience.patterns.get(node.op_type, ()):
            if members := pattern.around(node):
                self._instances.append((pattern, members))
        if node not in self.touched and node.op_type in self.audience.by_op and len(node.inputs) <= _MOST_INPUTS:
            self._watched[node] = [each for each in self.audience.by_op[node.op_type] if not each.applies(node)]
        self.touched[node] = is_news or self.touched.get(node, False)

    def objection(self, dialect: Dialect, *, is_strict: bool) -> str | None:
        """Why the result may not be written, if it has a form that was not there before."""
        patterns = self.audience.patterns
        gone = [(each, each.match(node)) for node in self.removed for each in patterns.get(node.op_type, ())]
        for pattern, members in (*self._instances, *gone):
            if (left := [node for node in members if node.alive]) and not any(map(pattern.around, left)):
                return pattern.objection
        for reader in self._sharing_anew():
            for pattern in patterns.get(reader.op_type, ()):
                if pattern.overwrites == reader.op_type and pattern.around(reader):
                    return f"{pattern.consumer} overwrites the constant of its {pattern.name}"
        for node, limits in self._watched.items():
            for limit in limits if node.alive else ():
                if limit.applies(node) and (is_strict or limit.consumer not in self._past_help):
                    return f"it would change a {node.op_type}, and {limit}"
        # A node that is still as it was in the file is a copy, from a body or a function.
        built = [node for node in self.added if node.edited or node.source is None]
        built += self._copies(dialect)
        faults = {key: (node, fault) for node in built for key, fault in self._faults(node, dialect)}
        for node in self.removed if faults and not is_strict else ():
            for key, fault in self._faults(node, dialect):
                if fault not in self._watched.get(node, ()):  # It may have been rewired before it went.
                    faults.pop(key, None)
        for node, fault in faults.values():
            if is_strict or not isinstance(fault, Limit) or fault.consumer not in self._past_help:
                return f"it would make a {node.op_type}, and {fault}"
        return None

    def _sharing_anew(self) -> Iterator[Node]:
        """The readers of a constant that has been joined to another, and the first reader of that one."""
        for old, new in self.replaced:
            if old.tensor is not None and len(new.uses) > 1:
                yield next(iter(new.uses))
                yield from (node for node in self.touched if node in new.uses)

    def _copies(self, dialect: Dialect) -> Iterator[Node]:
        """The nodes that a writer would add to give outputs their names, where their type is a rare one."""
        for old, new in self.replaced:
            if new.dtype is None or not new.dtype.native:
                sink = old.producer.graph.sink
                if sink in new.uses and not new.is_small_constant and _is_borrowed(new, sink):
                    copy = Node(dialect.native(Identity) or "", [new], 1, {})
                    copy.output.dtype = new.dtype
                    copy.version, copy.graph = dialect.version, sink.graph
                    yield copy

    @cached_property
    def _past_help(self) -> set[str]:
        """The consumers that could not take the model as it was.

        For a named one, an op that is only rebuilt is no excuse, or a rule could undo a decomposition beside it.
        """
        rebuilt = {node.op_type for node in self.added}
        return {
            limit.consumer
            for node in self.removed
            for limit in self.audience.refusals(node)
            if limit.is_fatal and not (node.op_type in rebuilt and limit.consumer in self.audience.named)
        }

    def _faults(self, node: Node, dialect: Dialect) -> list[tuple[Hashable, object]]:
        """Each with what another node must share to have the same one."""
        faults: list[tuple[Hashable, object]] = [
            (limit if limit.ops else (limit, node.op_type, frozenset(v.dtype for v in node.outputs)), limit)
            for limit in self.audience.refusals(node)
        ]
        return [((flaw, node.op_type), flaw), *faults] if (flaw := dialect.flaw(node)) else faults


def _is_borrowed(value: Value, sink: Node) -> bool:
    producer = value.producer
    return len(value.uses[sink]) > 1 or producer.graph is not sink.graph or isinstance(producer, Input)
