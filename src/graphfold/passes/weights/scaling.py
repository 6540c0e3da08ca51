"""Scales large weights a piece at a time, as they are written."""

import math

import numpy as np

from graphfold.ir.coefficients import narrowed, peak, with_rank
from graphfold.ir.dtypes import Array
from graphfold.ir.tensor import SMALL_BYTES, Region, Tensor, deferred
from graphfold.passes.analysis.affine import Affine

_HARMLESS_SCALE = 2.0**12
"""Up to this factor, only a weight beyond 1e34 or below 1e-34 could leave float32's range."""
_LEAST_PEAK = {32: 2.0**-63, 64: 2.0**-511}
"""By the type's width: below this, squares underflow."""


def transformed(weights: Tensor, change: Affine) -> Tensor | None:
    """The scaled and shifted weights, computed when they are written. None if their type can't hold them."""
    dtype, rank = weights.dtype, len(weights.shape)
    work = np.dtype(np.float64) if dtype.bits != 32 else dtype.numpy
    scale, shift = (None if part is None else with_rank(part, rank).astype(work) for part in change)

    def compute(box: Region) -> Array:
        result = weights.region(box).astype(work, copy=False)
        result = result if scale is None else result * part_in(scale, box)
        return result if shift is None else result + part_in(shift, box)

    scaled = deferred(dtype, weights.shape, compute, [weights])
    if dtype.bits < 32:
        return scaled if all(narrowed(compute(box), dtype) is not None for box in weights.boxes()) else None
    if weights.nbytes > SMALL_BYTES and (scale is None or 1 / _HARMLESS_SCALE <= peak(scale) <= _HARMLESS_SCALE):
        return scaled
    peaks = list(map(peak, scaled.pieces()))
    return scaled if all(map(math.isfinite, peaks)) and not 0 < max(peaks) < _LEAST_PEAK[dtype.bits] else None


def part_in(array: Array, box: Region) -> Array:
    """The part of an array that broadcasts onto this box of the weights."""
    return array[tuple(cut if size > 1 else slice(None) for size, cut in zip(array.shape, box, strict=True))]
