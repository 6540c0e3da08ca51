"""Concats and Stacks of pieces, and pieces of them."""

import itertools

from graphfold.ir import dims
from graphfold.ir.dims import Dim
from graphfold.ir.graph import Node, Value
from graphfold.ops.families.selecting import Concat, Gather, Split, Stack, Unstack
from graphfold.ops.families.slicing import Slice
from graphfold.ops.spans import MOST_PARTS, Span, first_index, slice_span, span_of
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


@rule(Slice, Gather, Split, reading=Concat)
def part_of_concat(node: Slice | Gather | Split, rw: Rewriter) -> Replacement:
    """A piece of a Concat that lies within one of its parts is taken from that part."""
    concat = node.x.producer
    if not isinstance(concat, Concat) or (axis := concat.position) is None or node.output.entries is not None:
        return None
    if _is_too_wide(concat, rw) or _is_too_wide(node, rw):
        return None
    if isinstance(node, Gather) and node.indices.rank == 0 and node.position == axis:
        index = first_index(node)
        found = None if index is None else _within_part(concat, Span(node.x, axis, index, index + 1))
        if found is None or not isinstance(found.start, int):
            return None
        return rw.with_data(node, found.whole, rw.ints(found.start, node.indices.dtype))
    spans = [span_of(value) for value in node.outputs]
    inner = [span and _within_part(concat, span) for span in spans]
    if isinstance(node, Split):
        is_whole = [
            span is not None and (span.start, span.stop) == (0, (span.whole.shape or ())[axis]) for span in inner
        ]
        return [span and span.whole for span in inner] if all(is_whole) else None
    return inner[0] and slice_span(inner[0], rw)


def _is_too_wide(node: Node, rw: Rewriter) -> bool:
    if is_wide := max(len(node.inputs), len(node.outputs)) > MOST_PARTS:
        rw.decline(node, f"it has more than {MOST_PARTS} parts, which are not told apart", "cap")
    return is_wide


def _within_part(concat: Concat, span: Span) -> Span | None:
    if span.axis != concat.position:
        return None
    start: Dim = 0
    for part in concat.data:
        if part.shape is None:
            return None
        stop = start + part.shape[span.axis]
        if dims.at_most(start, span.start) and dims.at_most(span.stop, stop) and dims.differ(part.shape[span.axis], 0):
            return Span(part, span.axis, span.start - start, span.stop - start)
        start = stop
    return None


@rule(Unstack, Gather, reading=Stack)
def part_of_stack(node: Unstack | Gather, rw: Rewriter) -> Replacement:
    """What is taken from a Stack along its new axis is what was stacked."""
    stack, rank = node.x.producer, node.x.rank
    if not isinstance(stack, Stack) or node.axis is None:
        return None
    if node.axis != stack.axis and (rank is None or node.axis % rank != stack.axis % rank):
        return None
    if isinstance(node, Unstack):
        return stack.data if len(stack.data) == len(node.outputs) else None
    index = first_index(node) if node.indices.rank == 0 else None
    return stack.data[index] if isinstance(index, int) and 0 <= index < len(stack.data) else None


@rule(Stack, reading=Unstack)
def stack_of_parts(node: Stack, rw: Rewriter) -> Replacement:
    """Stack(Unstack(x)) = x along one axis."""
    unstack, rank = node.x.producer, node.output.rank
    if not isinstance(unstack, Unstack) or unstack.outputs != node.data:
        return None
    return unstack.x if node.axis == unstack.axis or (rank and node.axis % rank == unstack.axis % rank) else None


@rule(Concat, reading=Concat)
def concat_chain(node: Concat, rw: Rewriter) -> Replacement:
    """Concat(Concat(a, b), c) = Concat(a, b, c) along one axis."""
    if any(isinstance(reader, Concat) and _merges(node.output, reader) for reader in node.output.uses):
        return None  # The outermost one takes the whole tree in one step.
    parts, waiting = [], [(part, node) for part in reversed(node.data)]
    while waiting:
        part, reader = waiting.pop()
        if isinstance(inner := part.producer, Concat) and _merges(part, reader):
            waiting += [(piece, inner) for piece in reversed(inner.data)]
        else:
            parts.append(part)
    return rw.with_data(node, *parts) if len(parts) > len(node.data) else None


def _merges(part: Value, reader: Concat) -> bool:
    """Whether the part is a Concat along the reader's axis that nothing else needs."""
    inner = part.producer
    if not isinstance(inner, Concat) or inner.graph is not reader.graph:
        return False
    if len(part.uses) != 1 or len(part.uses[reader]) != 1 or inner.axis is None:
        return False
    return inner.axis == reader.axis or (inner.position is not None and inner.position == reader.position)


@rule(Concat, reading=(Slice, Split, Gather))
def adjacent_parts(node: Concat, rw: Rewriter) -> Replacement:
    """Neighbouring pieces of one tensor, joined again, are one piece."""
    axis, data = node.position, node.data
    if axis is None or node.output.entries is not None:
        return None
    runs: list[tuple[list[Value], Span | None]] = []
    for part in data:
        span = None if part.made_by(Split) and _is_too_wide(part.producer, rw) else span_of(part)
        last = runs[-1][1] if runs else None
        if span and last and (span.whole, span.axis, span.start) == (last.whole, axis, last.stop) and last.axis == axis:
            runs[-1][0].append(part)
            runs[-1] = runs[-1][0], last._replace(stop=span.stop)
        else:
            runs.append(([part], span))
    parts = list(itertools.chain.from_iterable(_rejoined(run, span, rw) for run, span in runs))
    if len(parts) == len(data):
        return None
    return parts[0] if len(parts) == 1 else rw.with_data(node, *parts)


def _rejoined(run: list[Value], span: Span | None, rw: Rewriter) -> list[Value]:
    if len(run) == 1 or span is None:
        return run
    is_whole = span.start == 0 and span.stop == (span.whole.shape or ())[span.axis]
    frees_a_node = any(len(part.uses) == 1 and len(part.producer.outputs) == 1 for part in run)
    joined = slice_span(span, rw) if is_whole or frees_a_node else None
    return run if joined is None else [joined]


RULES = [part_of_concat, part_of_stack, stack_of_parts, concat_chain, adjacent_parts]
