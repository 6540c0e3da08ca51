"""Slices, Gathers and Concats of one another."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from graphfold.ir import dims
from graphfold.ir.dims import Dim
from graphfold.ir.graph import Value
from graphfold.ops.families.reshaping import Reshaping
from graphfold.ops.families.selecting import Concat, Gather, Split, Stack, Unstack
from graphfold.ops.families.slicing import Cut, Slice
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


class Span(NamedTuple):
    """A value that is the positions from `start` to `stop` along one axis of `whole`."""

    whole: Value
    axis: int
    start: Dim
    stop: Dim


def span_of(value: Value) -> Span | None:
    node, shape = value.producer, value.shape
    if shape is None:
        return None
    if isinstance(node, Split) and (axis := node.position) is not None:
        start = sum((part.shape or shape)[axis] for part in node.outputs[: value.index])
        return Span(node.x, axis, start, start + shape[axis])
    if isinstance(node, Slice) and (windows := node.windows) is not None and node.x.shape is not None:
        cut = {axis: taken for axis, taken in windows.items() if taken != (0, node.x.shape[axis], 1)}
        if len(cut) == 1:
            ((axis, taken),) = cut.items()
            if taken is not None and (taken.step == 1 or taken.length == 1):
                return Span(node.x, axis, taken.first, taken.first + taken.length)
    if isinstance(node, Gather) and node.indices.rank == 1 and (start_at := first_index(node)) is not None:
        axis, indices = node.position or 0, node.indices.ints or ()
        if indices == tuple(range(indices[0], indices[0] + len(indices))) and (indices[0] >= 0 or indices[-1] < 0):
            return Span(node.x, axis, start_at, start_at + len(indices))
    return None


def first_index(node: Gather) -> Dim | None:
    """The position that a Gather with few, constant indices takes first, if it is proved to exist."""
    indices, shape, axis = node.indices.entries, node.x.shape, node.position
    if not indices or shape is None or axis is None or not isinstance(index := indices[0], int):
        return None
    return index if index >= 0 else shape[axis] + index if node.wraps else None


def slice_span(span: Span, rw: Rewriter) -> Value | None:
    """The span by at most one Slice with constant bounds."""
    whole, axis, start, stop = span
    size = (whole.shape or ())[axis]
    if start == 0 and stop == size:
        return whole
    bounds = [bound if isinstance(bound, int) else bound - size for bound in (start, stop)]
    if not isinstance(bounds[0], int) or not isinstance(bounds[1], int) or not rw.supports(Slice, whole.dtype):
        return None
    if (not isinstance(start, int) and bounds[0] >= 0) or (not isinstance(stop, int) and bounds[1] > 0):
        return None
    return rw.native(Slice).build(rw, whole, {axis: Cut(bounds[0], None if stop == size else bounds[1])})


@rule(Slice, reading=Slice)
def slice_chain(node: Slice, rw: Rewriter) -> Replacement:
    """Slice(Slice(x)) = Slice(x)."""
    inner = node.x.producer
    if not isinstance(inner, Slice) or (outer_cuts := node.cuts) is None or (inner_cuts := inner.cuts) is None:
        return None
    merged: dict[int, Cut] = {}
    for axis in sorted({*inner_cuts, *outer_cuts}):
        first, second = inner_cuts.get(axis, Cut()), outer_cuts.get(axis, Cut())
        if first is None or second is None or not (first.is_constant and second.is_constant):
            return None
        cut = _composed(first, second, (inner.x.shape or ())[axis])
        if cut is None:
            return None
        if cut != Cut():
            merged[axis] = cut
    return rw.native(Slice).build(rw, inner.x, merged) if merged else inner.x


def _composed(first: Cut, second: Cut, size: Dim) -> Cut | None:
    if isinstance(size, int):
        taken = range(size)[first.as_slice()][second.as_slice()]
        if not taken:
            return Cut(0, 0)
        return Cut(taken.start, taken.stop if taken.stop >= 0 else None, taken.step)
    first, second = (cut._replace(start=None) if cut.start == 0 and cut.step > 0 else cut for cut in (first, second))
    if Cut() in (first, second):
        cut = second if first == Cut() else first
        return cut if cut.step > 0 or cut.start in (None, -1) else None
    if first.step != 1 or second.step < 1 or not all(dims.at_least(cut.start or 0, 0) for cut in (first, second)):
        return None
    offset = first.start or 0
    if second.stop is None:
        stop = first.stop
    elif dims.at_least(second.stop, 0) and (first.stop is None or dims.at_least(first.stop, 0)):
        stop = offset + second.stop if first.stop is None else dims.minimum(offset + second.stop, first.stop)
    elif dims.at_most(second.stop, -1) and dims.at_most(first.stop or 0, -1 if first.stop is not None else 0):
        stop = (first.stop or 0) + second.stop
    else:
        return None
    start = offset + (second.start or 0)
    is_small = all(abs(bound) < dims.MAX_DIM for bound in (start, stop) if isinstance(bound, int))
    return Cut(start, stop, second.step) if is_small else None


@rule(Slice, Gather, Split, reading=Concat)
def part_of_concat(node: Slice | Gather | Split, rw: Rewriter) -> Replacement:
    """A piece of a Concat that lies within one of its parts is taken from that part."""
    concat = node.x.producer
    if not isinstance(concat, Concat) or (axis := concat.position) is None or node.output.entries is not None:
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
    inner = part.producer
    if (
        not isinstance(inner, Concat)
        or len(part.uses) != 1
        or len(part.uses[reader]) != 1
        or inner.graph is not reader.graph
    ):
        return False
    return inner.axis is not None and (
        inner.axis == reader.axis or (inner.position or 0, True) == (reader.position, inner.position is not None)
    )


@rule(Concat, reading=(Slice, Split, Gather))
def adjacent_parts(node: Concat, rw: Rewriter) -> Replacement:
    """Neighbouring pieces of one tensor, joined again, are one piece."""
    axis, data = node.position, node.data
    if axis is None or sum(isinstance(part.producer, Slice | Split | Gather) for part in data) < 2:
        return None
    runs: list[tuple[list[Value], Span | None]] = []
    for part in data:
        span, last = span_of(part), runs[-1][1] if runs else None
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


@rule(Reshaping, reading=(Gather, Slice))
def reshaped_pick(node: Reshaping, rw: Rewriter) -> Replacement:
    """Taking one position and then dropping or adding its axis is one Gather."""
    picked, shape = node.x.producer, node.output.shape
    if shape is None or len(node.x.uses) > 1 or node.output.entries is not None:
        return None
    if isinstance(picked, Gather) and picked.indices.tensor is not None and (axis := picked.position) is not None:
        whole, indices = picked.x, picked.indices.tensor
        outer, inner = (whole.shape or ())[:axis], (whole.shape or ())[axis + 1 :]
        middle = shape[axis : len(shape) - len(inner)]
        fits = (*outer, *middle, *inner) == shape and dims.product(middle) == indices.size
        if fits and (indices.size <= 64 or len(picked.indices.uses) == 1) and all(isinstance(n, int) for n in middle):
            return rw.with_data(picked, whole, rw.constant(indices.reshaped(middle)))  # type: ignore[arg-type]
    if isinstance(picked, Slice) and (span := span_of(node.x)) is not None and rw.supports(Gather, node.x.dtype):
        whole, axis, start, stop = span
        sizes = whole.shape or ()
        index = start if isinstance(start, int) or not rw.native(Gather).wraps else start - sizes[axis]
        if stop - start == 1 and isinstance(index, int) and shape == (*sizes[:axis], *sizes[axis + 1 :]):
            return rw.make(Gather, whole, rw.ints(index), axis=axis)
    return None


RULES = [slice_chain, part_of_concat, part_of_stack, stack_of_parts, concat_chain, adjacent_parts, reshaped_pick]
