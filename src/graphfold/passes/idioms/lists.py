"""A tensor that is cut into a TensorArray or a TensorList only to be read row by row."""

from __future__ import annotations

from collections.abc import Sequence

from graphfold.ir.graph import Node, Value
from graphfold.ops.families.generating import Range
from graphfold.ops.families.selecting import Gather
from graphfold.ops.graphdef import lists
from graphfold.ops.graphdef.flow import Enter
from graphfold.ops.graphdef.lists import origin
from graphfold.passes.switches.conditions import edges_of
from graphfold.passes.switches.gates import flow_gates
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


@rule(lists.ListItem, lists.ListStack)
def list_of_tensor(node: lists.ListItem | lists.ListStack, rw: Rewriter) -> Replacement:
    """An item of the list of x's rows is Gather(x), and their stack is x."""
    source, enters = origin(node.x)
    if not isinstance(source.producer, lists.ListFromTensor):
        return None
    rows = source.producer.x
    if isinstance(node, lists.ListStack):
        return _brought_in(rows, enters, rw)
    return _row(rows, enters, node.inputs[1], rw)


@rule(lists.ArrayRead)
def array_of_tensor(node: lists.ArrayRead, rw: Rewriter) -> Replacement:
    """An item of a TensorArray that holds x's rows and is never written again is Gather(x)."""
    flow, enters = origin(node.inputs[2])
    scatter, array = flow.producer, node.array
    if not isinstance(scatter, lists.ArrayScatter) or array is None or scatter.array is not array:
        return None
    positions, rows = scatter.inputs[1:3]
    # A position that was never written reads as zeros, so the rows must fill the array.
    is_full = rows.shape is not None and array.length is not None and rows.shape[:1] == (array.length,)
    if not is_full or not _counts_up(positions) or _writers(array) != [scatter]:
        return None
    row = _row(rows, enters, node.inputs[1], rw)
    if row is None:
        return None
    # Nothing else can tell that the array was made, filled or read, so only its other conditions are kept.
    gates = flow_gates(rw)
    conditions = gates.conditions
    private = conditions.facts(array).own | conditions.facts(scatter).own | conditions.facts(node).own
    gates.wait(row.producer, edges_of(node), conditions.of(node.output) & ~private)
    with gates.suspended():
        rw.replace(node.output, row)
    return None


@rule(lists.ArraySize)
def array_size(node: lists.ArraySize, rw: Rewriter) -> Replacement:
    """A TensorArray that does not grow has the size that it was made with."""
    array = node.array
    if array is None or not node.pure:
        return None
    return _brought_in(array.inputs[0], origin(node.inputs[0])[1], rw)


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
            elif not isinstance(reader, lists.ArrayRead | lists.ArrayGather | lists.ArraySize):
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


RULES = [list_of_tensor, array_of_tensor, array_size]
