"""Whether two results are the same: integers, bools and strings exactly, floats up to rounding.

An element may be off by `atol + rtol * |expected|`. By default `rtol` follows the coarsest type that
the model computes in, and `atol` is that share of the output's scale, since the rounding error of a
sum goes with the size of its terms and not with the size of the sum. A column that is much
smaller than the rest, such as scores beside boxes, has a scale of its own.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from graphfold.ir import dtypes
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import Constant, Model

_BY_BITS = {64: 1e-9, 32: 1e-4, 16: 1e-2}
_COARSE = 5e-2
"""For bfloat16 and below, and for quantized values, where one rounding can move a whole step."""
_HALVED = 2e-2
_SAMPLE = 1 << 16
COLUMN = 8
"""Fewer elements may all be small by chance."""
_HEADROOM = 4
_LEAST_SHARE = 0.1
"""Of what its type's rounding allows the whole output, this much is left to any column."""


class Tolerance(NamedTuple):
    rtol: float | None = None
    atol: float | None = None
    precision: float = 0.0
    """The default `rtol` that the inside of the model calls for, whatever the types of its outputs."""
    least_scale: float = 0.0
    """For an output that may be small only because its terms cancel."""
    takes_repairs: bool = False
    """Anything will do where the original gives NaN or an infinity."""
    flips: float = 0.0
    """The share of the integers or bools that may differ, as those of an ArgMax do between near equals."""

    def halved(self) -> Tolerance:
        """For a model that rounds to float16 after each of many layers."""
        return self._replace(precision=max(self.precision, _HALVED), flips=_HALVED)


class Difference(NamedTuple):
    text: str
    error: float = math.inf
    """The largest absolute error among the elements that are out of tolerance."""


def precision_of(model: Model) -> float:
    nodes = [node for graph in model.graphs for node in graph.walk() if not isinstance(node, Constant)]
    if any("Quant" in node.op_type and not node.op_type.startswith("Dequant") for node in nodes):
        return _COARSE
    computed = {value.dtype for node in nodes for value in node.outputs}
    return max((_rounding(dtype) for dtype in computed if dtype is not None), default=0.0)


def _rounding(dtype: DType) -> float:
    if dtype.kind == "complex":
        return _BY_BITS[dtype.bits // 2]
    return 0.0 if not dtype.is_float else _BY_BITS[dtype.bits] if dtype.native else _COARSE


def difference(expected: Any, found: Any, tolerance: Tolerance) -> Difference | None:
    wanted, got = dict(parts(expected)), dict(parts(found))
    if wanted.keys() != got.keys():
        return Difference(f"has {len(got)} tensors, or other keys, where the original has {len(wanted)}")
    differences = (_between_arrays(array, got[place], tolerance) for place, array in wanted.items())
    return next((found for found in differences if found is not None), None)


def parts(result: Any, place: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Array]]:
    """The tensors in a result, which may be a sequence, a map or an empty optional, each with its place."""
    if isinstance(result, (list, dict)):
        for key, item in result.items() if isinstance(result, dict) else enumerate(result):
            yield from parts(item, (*place, key))
    elif result is not None:
        yield place, np.asarray(result, np.float32 if type(result) is float else None)


def largest_error(expected: Any, found: Any) -> float:
    """Over the elements that are finite in both."""
    errors = [0.0]
    for (_, want), (_, got) in zip(parts(expected), parts(found), strict=False):
        if want.shape == got.shape and _rounding(dtypes.of(want)):
            error = _absolute_error(_widened(want), _widened(got))
            errors.append(float(error[np.isfinite(error)].max(initial=0)))
    return max(errors)


def is_noise(expected: Any, found: Any, others: list[Any], tolerance: Tolerance, margin: float) -> bool:
    """Whether `found` is off by no more than so many times what other results are, which are just as right.

    The noise of large columns does not excuse small ones, and none excuses a new NaN or infinity.
    """
    results = [dict(parts(result)) for result in (found, *others)]
    for place, want in parts(expected):
        got, *rest = (result.get(place) for result in results)
        if got is not None and _between_arrays(want, got, tolerance) is None:
            continue
        dtype = dtypes.of(want)
        if got is None or (dtypes.of(got), got.shape) != (dtype, want.shape) or not _rounding(dtype):
            return False
        a, b, noise = _widened(want), _widened(got), np.zeros(want.shape)
        for other in rest:
            if other is not None and other.shape == want.shape:
                noise = np.maximum(noise, np.nan_to_num(_absolute_error(a, _widened(other)), posinf=0))
        is_small = _column_scales(a) < _scale(a)
        allowed = margin * np.where(is_small, noise.max(initial=0, where=is_small), noise.max())
        if (_out_of_tolerance(a, b, dtype, tolerance) & ~(_absolute_error(a, b) <= allowed)).any():
            return False
    return results[0].keys() == dict(parts(expected)).keys()


def is_tie(expected: Any, others: list[Any]) -> bool:
    """Whether results that are just as right have other shapes or other integers, as an ArgMax of equals does."""

    def discrete(result: Any) -> list[tuple[Any, ...]]:
        return [(a.shape, None if _rounding(dtypes.of(a)) else a.tolist()) for _, a in parts(result)]

    return any(discrete(other) != discrete(expected) for other in others)


def scale_of(result: Any) -> float:
    return max((_scale(_widened(array)) for _, array in parts(result) if _rounding(dtypes.of(array))), default=0.0)


def shows_nothing(result: Any) -> str | None:
    """Why agreement on this result would prove little, if so."""
    arrays = [array for _, array in parts(result) if array.size]
    if not arrays:
        return "empty"
    if all(_rounding(dtypes.of(array)) and np.isnan(_widened(array)).all() for array in arrays):
        return "all NaN"
    return None


def _between_arrays(want: Array, got: Array, tolerance: Tolerance) -> Difference | None:
    dtype = dtypes.of(want)
    if dtype is not dtypes.of(got) or want.shape != got.shape:
        return Difference(f"is {dtypes.of(got)}{list(got.shape)} where the original's is {dtype}{list(want.shape)}")
    if dtype is dtypes.STRING:
        wrong, error = np.asarray(want != got), np.ones(want.shape)
    elif not _rounding(dtype):
        wrong, error = np.asarray(want != got), np.maximum(_absolute_error(_widened(want), _widened(got)), 1)
        wrong &= wrong.sum() > tolerance.flips * wrong.size
    else:
        a, b = _widened(want), _widened(got)
        wrong, error = _out_of_tolerance(a, b, dtype, tolerance), _absolute_error(a, b)
    if not wrong.any():
        return None
    error = np.where(wrong, np.where(np.isnan(error), np.inf, error), 0)
    worst = tuple(map(int, np.unravel_index(error.argmax(), error.shape)))
    return Difference(
        f"is off by up to {error[worst]:.3g} in {wrong.sum():,} of {wrong.size:,} elements "
        f"({got[worst]!s} for {want[worst]!s}{f' at {list(worst)}' if worst else ''})",
        float(error[worst]),
    )


def _out_of_tolerance(a: Array, b: Array, dtype: DType, tolerance: Tolerance) -> Array:
    rtol = max(_rounding(dtype), tolerance.precision) if tolerance.rtol is None else tolerance.rtol
    atol: Any = tolerance.atol
    if atol is None:
        scale = _scale(a)
        least = max(min(rtol, _rounding(dtype) * _LEAST_SHARE) * scale, rtol * tolerance.least_scale)
        if np.isclose(b, a, rtol, least, equal_nan=True).all():  # Most results are, and it spares the columns.
            return np.zeros(a.shape, bool)
        atol = np.maximum(rtol * np.minimum(_column_scales(a), scale), least)
    wrong = np.asarray(~np.isclose(b, a, rtol, atol, equal_nan=True))
    return np.asarray(wrong & np.isfinite(a)) if tolerance.takes_repairs else wrong


def _column_scales(array: Array) -> Array:
    """For each element, a bound on its smallest column: all that share its index along one axis.

    Zeros don't count, as what a Relu leaves of a column says nothing about the size of its terms.
    """
    magnitudes, scales = np.nan_to_num(np.abs(array), posinf=0), np.full(array.shape, np.inf)
    for axis in range(array.ndim):
        others = tuple(other for other in range(array.ndim) if other != axis)
        is_long = np.count_nonzero(magnitudes, others, keepdims=True) >= COLUMN
        largest = magnitudes.max(others, keepdims=True, initial=0)
        scales = np.minimum(scales, np.where(is_long, _HEADROOM * largest, np.inf))
    return scales


def _widened(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _absolute_error(a: Array, b: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(np.abs(a - b))


def _scale(array: Array) -> float:
    """A large, ordinary magnitude. The maximum would let one outlier, or a mask of -1e38, excuse everything."""
    sample = array.ravel()[:: array.size // _SAMPLE + 1]
    magnitudes = np.unique(np.abs(sample[np.isfinite(sample) & (sample != 0)]))
    return float(magnitudes[(len(magnitudes) - 1) * 9 // 10]) if len(magnitudes) else 0.0
