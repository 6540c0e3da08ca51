"""Slices of Slices, and picks that are reshaped."""

from graphfold.ir import dims
from graphfold.ir.dims import Dim
from graphfold.ops.families.reshaping import Reshaping
from graphfold.ops.families.selecting import Gather, Pad, Split
from graphfold.ops.families.slicing import Cut, Slice
from graphfold.ops.spans import Span, slice_span, span_of
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


@rule(Slice, reading=Slice)
def slice_chain(node: Slice, rw: Rewriter) -> Replacement:
    """Slice(Slice(x)) = Slice(x)."""
    if not (inner := node.x.made_by(Slice)) or (outer_cuts := node.cuts) is None or (inner_cuts := inner.cuts) is None:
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


@rule(Slice, reading=(Pad, Split))
def slice_of_original(node: Slice, rw: Rewriter) -> Replacement:
    """A Slice of a Pad that takes no padding, or of the only part of a Split that is read, is one of their input."""
    inner, span = node.x.producer, span_of(node.output)
    if span is None or len(node.x.uses) > 1 or node.output.entries is not None:
        return None
    if isinstance(inner, Pad) and (amounts := inner.amounts) is not None and inner.x.shape is not None:
        others = [pair for axis, pair in enumerate(amounts) if axis != span.axis]
        offset = -amounts[span.axis][0]
        is_inside = dims.at_least(span.start + offset, 0) and dims.at_most(span.stop + offset, inner.x.shape[span.axis])
        if not is_inside or any(pair != (0, 0) for pair in others) or not dims.at_least(amounts[span.axis][1], 0):
            return None
    elif isinstance(inner, Split) and (part := span_of(node.x)) is not None and part.axis == span.axis:
        if any(other.uses for other in inner.outputs if other is not node.x):
            return None
        offset = part.start
    else:
        return None
    return slice_span(Span(inner.x, span.axis, span.start + offset, span.stop + offset), rw)


RULES = [slice_chain, slice_of_original, reshaped_pick]
