"""TensorArrays and TensorLists that only hand a tensor's rows to a loop, or whose loop has gone."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from graphfold.ir.dtypes import FLOAT32
from graphfold.ir.graph import Node, Value
from graphfold.ops.families.elementwise import Identity
from graphfold.ops.families.generating import Range
from graphfold.ops.families.selecting import Gather, Stack
from graphfold.ops.graphdef import lists
from graphfold.ops.graphdef.flow import Enter
from graphfold.passes.graphdef.switches.conditions import edges_of
from graphfold.passes.graphdef.switches.gates import flow_gates
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

type _Items = dict[tuple[int, ...] | None, Value]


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
    items = _written_once(array, node.inputs[2]) if array is not None and positions else None
    if array is not None and positions and items and (stack := _stack(items, positions, rw)) is not None:
        _bypass(node, stack, [array, *_writers(array)], rw)
    return None


@rule(lists.ListStack)
def list_of_items(node: lists.ListStack, rw: Rewriter) -> Replacement:
    """The stack of a TensorList that was filled item by item, in no loop, is a Stack of the items."""
    writes, start = _writes_before(node.x, lists.ListWrite, slot=0)
    items = _last_items(writes)
    if not items or not isinstance(start, lists.NewList) or start.inputs[1].ints != (len(items),):
        return None
    return _stack(items, range(len(items)), rw)


@rule(lists.ArrayRead)
def written_item(node: lists.ArrayRead, rw: Rewriter) -> Replacement:
    """Reading a position of a TensorArray that was written in no loop gives what was written there."""
    array, position = node.array, node.inputs[1].ints
    items = _written_once(array, node.inputs[2]) if array is not None and position is not None else None
    if array is not None and items and position in items:
        _bypass(node, rw.make(Identity, items[position]), [array, *_writers(array)], rw)
    return None


@rule(lists.NewArray)
def unread_array(node: lists.NewArray, rw: Rewriter) -> Replacement:
    """Nothing need wait for the writes to a TensorArray that is never read."""
    writes = sorted(node.output.uses, key=lambda write: write.order)
    if not writes or not all(isinstance(write, lists.ArrayWrite) and not write.keep for write in writes):
        return None
    gates = flow_gates(rw)
    conditions = gates.conditions
    unneeded = reduce(or_, (conditions.facts(step).own for step in (node, *writes)))
    for step in (node, *writes):
        flow = rw.make(Identity, rw.scalar(0, FLOAT32))
        gates.wait(flow.producer, edges_of(step), conditions.of(step) & ~unneeded)
        with gates.suspended():
            rw.replace(step.outputs[-1], flow)
        gates.redirect(step, [flow.producer])
    return None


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


def _last_items(writes: Sequence[Node]) -> _Items | None:
    """The latest of the writes comes first."""
    items = {write.inputs[1].ints: write.inputs[2] for write in reversed(writes)}
    return None if None in items else items


def _written_once(array: lists.NewArray, flow: Value) -> _Items | None:
    """All that is ever written to the array, if this flow comes after it. A second write to a position fails."""
    writes, start = _writes_before(flow, lists.ArrayWrite, slot=3)
    items = _last_items(writes) if start is array and set(_writers(array)) == set(writes) else None
    return items if items and len(items) == len(writes) else None


def _stack(items: _Items, positions: Sequence[int], rw: Rewriter) -> Value | None:
    parts = [items[position,] for position in positions if (position,) in items]
    if len(parts) < len(positions):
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


RULES = [list_of_tensor, array_of_tensor, array_of_items, list_of_items, written_item, unread_array, array_size]
