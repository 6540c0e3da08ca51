"""ONNX sequences that are plain lists or splits, and optionals whose content is known."""

import math

from graphfold.ir import dims
from graphfold.ir.graph import Node, Value
from graphfold.ops.families.selecting import Concat, Gather, Split
from graphfold.ops.families.slicing import Cut, Slice
from graphfold.ops.onnx.sequences import (
    ConcatFromSequence,
    OptionalGetElement,
    SequenceAt,
    SequenceConstruct,
    SequenceEmpty,
    SequenceErase,
    SequenceInsert,
    SplitToSequence,
    held,
)
from graphfold.ops.op import axis_in
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_MAX_PARTS = 256
_MAX_EDITS = 256
"""A list is walked for each reader, so a longer one that is read as it grows would take too long."""


def _items(sequence: Value, most_edits: float = math.inf) -> list[Value] | None:
    """The tensors of a sequence that is built from them at constant positions."""
    edits: list[Node] = []
    node = sequence.producer
    while isinstance(node, (SequenceInsert, SequenceErase)) and len(edits) < most_edits:
        edits.append(node)
        node = node.x.producer
    if not isinstance(node, (SequenceEmpty, SequenceConstruct)):
        return None
    items = list(node.inputs)
    for edit in reversed(edits):
        inserts = isinstance(edit, SequenceInsert)
        last = len(items) if inserts else len(items) - 1
        given = edit.operand(2 if inserts else 1)
        position = last if given is None else given.scalar
        if position is None or not -len(items) <= position <= last or last < 0:
            return None
        if inserts:
            items.insert(position, edit.inputs[1])
        else:
            del items[position]
    return items


@rule(SequenceAt)
def item_of_list(node: SequenceAt, rw: Rewriter) -> Replacement:
    """SequenceAt([a, b, ...], 1) = b."""
    if node.position is None or not isinstance(node.x.producer, (SequenceConstruct, SequenceInsert, SequenceErase)):
        return None
    grows = any(isinstance(reader, (SequenceInsert, SequenceErase)) for reader in node.x.uses)
    if items := _items(node.x, _MAX_EDITS if grows else math.inf):
        # All readers at once, or each would walk the same long list.
        for reader in list(node.x.uses):
            wanted = reader.position if isinstance(reader, SequenceAt) and not reader.keep else None
            if wanted is not None and -len(items) <= wanted < len(items):
                rw.replace(reader.output, items[wanted])
    return None


@rule(ConcatFromSequence)
def concat_of_list(node: ConcatFromSequence, rw: Rewriter) -> Replacement:
    """ConcatFromSequence([a, b, ...]) = Concat(a, b, ...), and the parts of a split are their whole."""
    source = node.x.producer
    if isinstance(source, SplitToSequence) and _undoes(node, source):
        return source.x
    items = _items(node.x)
    if not items or not rw.supports(Concat, items[0].dtype):
        return None
    if not node.stacks:
        return rw.make(Concat, *items, axis=node.axis)
    rank = items[0].rank
    if node.axis < 0 and rank is None:
        return None
    axis = node.axis if node.axis >= 0 else axis_in(node.axis, (rank or 0) + 1)
    return rw.make(Concat, *(rw.unsqueeze(item, [axis]) for item in items), axis=axis)


def _undoes(join: ConcatFromSequence, split: SplitToSequence) -> bool:
    is_same_axis = abs(split.axis - join.axis) in (0, split.x.rank)
    return is_same_axis and not split.is_ambiguous and split.drops_axis == bool(join.stacks)


@rule(SplitToSequence)
def sequence_as_split(node: SplitToSequence, rw: Rewriter) -> Replacement:
    """A sequence of so many parts that is only read at constant positions, or joined, is a Split."""
    count, x, sizes = node.contents.length, node.x, node.operand(1)
    if not isinstance(count, int) or not 0 < count <= _MAX_PARTS or node.drops_axis or node.is_ambiguous:
        return None
    if not all(_takes_list(reader, count) for reader in node.output.uses) or not _can_split(x, rw):
        return None
    parts: Value | list[int]
    if (step := node.step) is not None:
        total = x.shape[node.axis] if x.shape else None
        if not isinstance(total, int):
            return None
        parts = [min(step, total - start) for start in range(0, total, step)]
    elif sizes is not None and sizes.ints is not None:
        parts = list(sizes.ints)
    elif sizes is not None and sizes.dtype is rw.dialect.index_dtype and rw.dialect.version >= 13:
        parts = sizes
    else:
        return None
    split = rw.make_node(Split, [x], count, axis=node.axis, sizes=parts)
    return rw.make(SequenceConstruct, *split.outputs)


def _can_split(x: Value, rw: Rewriter) -> bool:
    """From opset 13, ONNX Runtime splits whatever it can slice."""
    return rw.supports(Split, x.dtype) or (rw.dialect.version >= 13 and rw.supports(Slice, x.dtype))


def _takes_list(reader: Node, count: int) -> bool:
    if isinstance(reader, SequenceAt):
        return reader.position is not None and -count <= reader.position < count
    return isinstance(reader, (ConcatFromSequence, SequenceInsert, SequenceErase)) and not reader.output.is_output


@rule(SequenceAt, reading=SplitToSequence)
def item_of_split(node: SequenceAt, rw: Rewriter) -> Replacement:
    """An item of a tensor that is cut into equal parts is a Gather or a Slice of it."""
    split, position = node.x.producer, node.position
    if not isinstance(split, SplitToSequence) or split.is_ambiguous or not rw.supports(Gather, split.x.dtype):
        return None
    if split.drops_axis:
        index = node.inputs[1]
        if index.rank == 0 or position is not None:
            return rw.make(Gather, split.x, index if position is None else rw.ints(position), axis=split.axis)
    elif (step := split.step) is not None and position is not None and (position >= 0 or step == 1):
        start = position * step
        if abs(start) <= dims.MAX_DIM:  # Otherwise there is no such item.
            return rw.native(Slice).build(rw, split.x, {split.axis: Cut(start, start + step or None)})
    return None


@rule(OptionalGetElement)
def content_of_optional(node: OptionalGetElement, rw: Rewriter) -> Replacement:
    """OptionalGetElement(Optional(x)) = x."""
    return held(node.x)


RULES = [item_of_list, concat_of_list, sequence_as_split, item_of_split, content_of_optional]
