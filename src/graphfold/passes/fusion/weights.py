"""Scales large weights a piece at a time, as they are written."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from graphfold.ir.dtypes import Array
from graphfold.ir.tensor import PIECE_BYTES, SMALL_BYTES, Region, Tensor, deferred
from graphfold.passes.fusion.affine import (
    Affine,
    narrowed,
    peak,
    with_rank,
)

_HARMLESS_SCALE = 2.0**12
"""Up to this factor, only a weight beyond 1e34 or below 1e-34 could leave float32's range."""


def transformed(weights: Tensor, change: Affine) -> Tensor | None:
    """The scaled and shifted weights, computed when they are written. None if their type can't hold them."""
    dtype, rank = weights.dtype, len(weights.shape)
    work = np.dtype(np.float64) if dtype.bits != 32 else dtype.numpy
    scale, shift = (None if part is None else with_rank(part, rank).astype(work) for part in change)

    def compute(box: Region) -> Array:
        result = weights.region(box).astype(work, copy=False)
        result = result if scale is None else result * part_in(scale, box)
        return result if shift is None else result + part_in(shift, box)

    is_harmless = dtype.bits >= 32 and (scale is None or 1 / _HARMLESS_SCALE <= peak(scale) <= _HARMLESS_SCALE)
    if weights.nbytes <= SMALL_BYTES or not is_harmless:
        largest = 0.0
        for box in row_boxes(weights):
            piece = compute(box)
            if narrowed(piece, dtype) is None:
                return None
            largest = max(largest, peak(piece))
        if dtype.bits >= 32 and 0 < largest < math.sqrt(np.finfo(dtype.numpy).tiny):
            return None
    return deferred(dtype, weights.shape, compute, [weights])


def row_boxes(tensor: Tensor) -> Iterator[Region]:
    count, rest = tensor.shape[0], [slice(0, size) for size in tensor.shape[1:]]
    step = max(1, PIECE_BYTES // 4 * count // tensor.nbytes)
    return ((slice(start, min(start + step, count)), *rest) for start in range(0, count, step))


def part_in(array: Array, box: Region) -> Array:
    """The part of an array that broadcasts onto this box of the weights."""
    return array[tuple(cut if size > 1 else slice(None) for size, cut in zip(array.shape, box, strict=True))]
