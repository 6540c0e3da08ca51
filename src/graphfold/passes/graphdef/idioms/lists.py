"""TensorArrays and TensorLists that only hand a tensor's rows to a loop, or whose loop has gone."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from graphfold.ir.graph import Node, Value
from graphfold.ops.families.generating import Range
from graphfold.ops.families.selecting import Gather, Stack
from graphfold.ops.graphdef import lists
from graphfold.ops.graphdef.flow import Enter
from graphfold.passes.graphdef.switches.conditions import edges_of
from graphfold.passes.graphdef.switches.gates import flow_gates
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


@rule(lists.ListItem, lists.ListStack)
def list_of_tensor(node: lists.ListItem | lists.ListStack, rw: Rewriter) -> Replacement:
    """An item of the list of x's rows is Gather(x), and their stack is x."""
    source, enters = lists.traced_out(node.x)
    if not isinstance(source.producer, lists.ListFromTensor):
        return None
    rows = source.producer.x
    if isinstance(node, lists.ListStack):
        return _brought_in(rows, enters, rw)
    return _row(rows, enters, node.inputs[1], rw)


@rule(lists.ArrayRead)
def array_of_tensor(node: lists.ArrayRead, rw: Rewriter) -> Replacement:
    """An item of a TensorArray that holds x's rows and is never written again is Gather(x)."""
    flow, enters = lists.traced_out(node.inputs[2])
    scatter, array = flow.producer, node.array
    if not isinstance(scatter, lists.ArrayScatter) or array is None or scatter.array is not array:
        return None
    positions, rows = scatter.inputs[1:3]
    # A position that was never written reads as zeros, so the rows must fill the array.
    is_full = rows.shape is not None and array.length is not None and rows.shape[:1] == (array.length,)
    if not is_full or not _counts_up(positions) or _writers(array) != [scatter]:
        return None
    row = _row(rows, enters, node.inputs[1], rw)
    if row is not None:
        _bypass(node, row, [array, scatter], rw)
    return None


@rule(lists.ArrayGather)
def array_of_items(node: lists.ArrayGather, rw: Rewriter) -> Replacement:
    """Gathering what was written to a TensorArray item by item, in no loop, is a Stack of the items."""
    array, positions = node.array, node.inputs[1].ints
    writes, start = _writes_before(node.inputs[2], lists.ArrayWrite, slot=3)
    if array is None or not positions or start is not array or set(_writers(array)) != set(writes):
        return None
    stack = _stack(writes, positions, rw)
    if stack is not None:
        _bypass(node, stack, [array, *writes], rw)
    return None


@rule(lists.ListStack)
def list_of_items(node: lists.ListStack, rw: Rewriter) -> Replacement:
    """The stack of a TensorList that was filled item by item, in no loop, is a Stack of the items."""
    writes, start = _writes_before(node.x, lists.ListWrite, slot=0)
    is_full = isinstance(start, lists.NewList) and start.inputs[1].ints == (len(writes),)
    return _stack(writes, range(len(writes)), rw) if is_full and writes else None


@rule(lists.ArraySize)
def array_size(node: lists.ArraySize, rw: Rewriter) -> Replacement:
    """A TensorArray that does not grow has the size that it was made with."""
    array = node.array
    if array is None or not node.pure:
        return None
    return _brought_in(array.inputs[0], lists.traced_out(node.inputs[0])[1], rw)


def _writes_before(value: Value, kind: type[Node], *, slot: int) -> tuple[list[Node], Node]:
    """The writes that lead to a list or a flow, each from input `slot` of the one after, and what the first reads."""
    writes = []
    while isinstance(value.producer, kind):
        writes.append(value.producer)
        value = value.producer.inputs[slot]
    return writes, value.producer


def _stack(writes: Sequence[Node], positions: Sequence[int], rw: Rewriter) -> Value | None:
    items = {write.inputs[1].ints: write.inputs[2] for write in writes}
    parts = [items[position,] for position in positions if (position,) in items]
    if None in items or len(items) < len(writes) or len(parts) < len(positions):
        return None
    return rw.make(Stack, *parts, axis=0) if rw.supports(Stack, parts[0].dtype) else None


def _bypass(node: Node, result: Value, private: Sequence[Node], rw: Rewriter) -> None:
    """Replace a read by a new node, which keeps all its conditions but that the array's own ops have run."""
    gates = flow_gates(rw)
    conditions = gates.conditions
    unneeded = reduce(or_, (conditions.facts(step).own for step in (node, *private)))
    gates.wait(result.producer, edges_of(node), conditions.of(node.output) & ~unneeded)
    with gates.suspended():
        rw.replace(node.output, result)


def _counts_up(positions: Value) -> bool:
    if (known := positions.ints) is not None:
        return known == tuple(range(len(known)))
    counter = positions.producer
    return isinstance(counter, Range) and (counter.inputs[0].ints, counter.inputs[2].ints) == ((0,), (1,))


def _writers(array: lists.NewArray) -> list[Node]:
    """The nodes that get the handle for anything but reading."""
    writers: list[Node] = []
    handles = [array.output]
    for handle in handles:
        for reader in handle.uses:
            if isinstance(reader, Enter):
                handles.append(reader.output)
            elif not isinstance(reader, (lists.ArrayRead, lists.ArrayGather, lists.ArraySize)):
                writers.append(reader)
    return writers


def _row(rows: Value, enters: Sequence[Enter], index: Value, rw: Rewriter) -> Value | None:
    if not rw.supports(Gather, rows.dtype) or index.shape not in (None, ()):
        return None
    return rw.make(Gather, _brought_in(rows, enters, rw), index, axis=0)


def _brought_in(value: Value, enters: Sequence[Enter], rw: Rewriter) -> Value:
    """The value inside the loops that these lead into."""
    for enter in enters:
        value = flow_gates(rw).enter(value, enter)
    return value


RULES = [list_of_tensor, array_of_tensor, array_of_items, list_of_items, array_size]
