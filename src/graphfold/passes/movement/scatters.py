"""Assignments to a slice, which exporters write as a ScatterND that lists every position."""

import math

import numpy as np

from graphfold.ir import dims
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Value
from graphfold.ops.families.indexing import ScatterND
from graphfold.ops.families.reshaping import Reshaping
from graphfold.ops.families.selecting import Concat, Expand
from graphfold.ops.families.slicing import Cut, Slice
from graphfold.passes.analysis.sizes import Sizes
from graphfold.passes.shapes.targets import reshape_by_constants
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_MAX_INDICES = 1 << 22
_MAX_STEPS = 4
_BYTES_PER_WRITE = 256
"""So many are copied in the time that a scatter spends on one position."""
_NEGLIGIBLE_BYTES = 64 << 10


@rule(ScatterND)
def scatter_into_slice(node: ScatterND, rw: Rewriter) -> Replacement:
    """A ScatterND that overwrites a box, in order, is a Concat of its updates and what lies around them."""
    x, indices, updates = node.data
    if not node.overwrites or x.shape is None or updates.shape is None or (box := _box(indices, x.shape)) is None:
        return None
    if not rw.supports(Concat, x.dtype) or not rw.supports(Slice, x.dtype):
        return None
    # What stays is copied twice now, where the scatter copied it once.
    sizes, lengths = Sizes(rw.context.model), tuple(map(len, box))
    is_cheap = sizes.nbytes(x) - sizes.nbytes(updates) <= _NEGLIGIBLE_BYTES + _BYTES_PER_WRITE * math.prod(lengths)
    if not is_cheap and not rw.audience.lacks(node):
        return None
    patch = reshape_by_constants(rw, updates, (*lengths, *updates.shape[(indices.rank or 0) - 1 :]))
    return patch and _patched(rw, x, box, patch)


def _box(indices: Value, shape: dims.Shape) -> list[range] | None:
    """A run of positions for each indexed axis, if the indices are all their combinations, in order."""
    array = _constant(indices, _MAX_STEPS)
    if array is None or not array.ndim or not 0 < array.shape[-1] <= len(shape) or not array.size:
        return None
    rows, indexed = array.reshape(-1, array.shape[-1]), shape[: array.shape[-1]]
    rows = np.where(rows < 0, rows + [size if isinstance(size, int) else 0 for size in indexed], rows)
    box = [range(first, last + 1) for first, last in zip(rows[0].tolist(), rows[-1].tolist(), strict=True)]
    if any(run.start < 0 or dims.at_most(size, run.stop - 1) for run, size in zip(box, indexed, strict=True)):
        return None
    lengths = tuple(map(len, box))
    is_full = math.prod(lengths) == len(rows) and (np.indices(lengths).reshape(len(box), -1).T + rows[0] == rows).all()
    return box if is_full else None


def _constant(value: Value, steps: int) -> Array | None:
    """The positions are often broadcast from a few vectors, and not folded because the file would grow."""
    node, shape = value.producer, value.static_shape
    if shape is None or math.prod(shape) > _MAX_INDICES:
        return None
    if not steps or not isinstance(node, (Concat, Expand, Reshaping)):
        return value.array
    data = [_constant(each, steps - 1) for each in node.data]
    return None if any(each is None for each in data) else node.evaluate(*data)  # type: ignore[arg-type]


def _patched(rw: Rewriter, x: Value, box: list[range], patch: Value) -> Value:
    """Each axis that the box does not fill takes a Concat, the last axis first."""
    shape, cut = x.shape or (), rw.native(Slice).build
    cuts = {axis: Cut(run.start, run.stop) for axis, run in enumerate(box) if run.start or run.stop != shape[axis]}
    while cuts:
        axis, (start, stop, _) = cuts.popitem()
        before = [cut(rw, x, {**cuts, axis: Cut(0, start)})] if start else []
        after = [cut(rw, x, {**cuts, axis: Cut(stop, None)})] if stop != shape[axis] else []
        patch = rw.make(Concat, *before, patch, *after, axis=axis)
    return patch


RULES = [scatter_into_slice]
