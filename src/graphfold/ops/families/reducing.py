"""Ops that combine the elements along some axes."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from graphfold.ir import dims, dtypes
from graphfold.ir.dims import Dim
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Value
from graphfold.ops.axes import AxisMap, Order, moved, permute, span, without
from graphfold.ops.families.elementwise import Kernel, fitted
from graphfold.ops.families.selecting import AlongAxis
from graphfold.ops.op import Op, PartialShape, axes_in
from graphfold.ops.params import Ints, Param

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class Reduce(Op):
    follows_types = True
    axes: Param[Ints | None]
    keep_dims: Param[Any]
    """True or not zero: the reduced axes stay, with size 1."""
    kernel: ClassVar[Kernel | None] = None
    """Takes an array, `axis` and `keepdims`, as NumPy's reductions do."""
    on_sizes: ClassVar[Kernel | None] = None
    """Reduces a sequence of symbolic integers."""
    keeps_single: ClassVar[bool] = False
    """The reduction of one element is that element."""

    @property
    def empty_means_all(self) -> bool:
        return False

    @property
    def reduced(self) -> list[int] | None:
        """The axes that it reduces, in order."""
        axes, rank = self.axes, self.x.rank
        if axes is None or rank is None:
            return None
        return list(range(rank)) if not axes and self.empty_means_all else sorted(set(axes_in(axes, rank)))

    def infer_shape(self) -> PartialShape:
        shape, reduced = self.x.shape, self.reduced
        if shape is None:
            return () if self.axes == () and self.empty_means_all and not self.keep_dims else None
        if reduced is None:
            return [1 if size == 1 else None for size in shape] if self.keep_dims else None
        if self.keep_dims:
            return tuple([1 if axis in reduced else size for axis, size in enumerate(shape)])
        return permute(shape, without(len(shape), reduced))

    def infer_entries(self) -> Sequence[Sequence[Dim | None]] | None:
        function, entries = type(self).on_sizes, self.x.entries
        if function is None or not entries or self.output.size != 1 or not all(map(dims.is_bounded, entries)):
            return None
        return [[fitted(function(entries), self.output.dtype)]]

    def evaluate(self, *data: Array) -> Array | None:
        (x,) = data
        kernel, reduced = type(self).kernel, self.reduced
        # Runtimes differ on empty input, and on whether a NaN is passed on.
        if kernel is None or reduced is None or not x.size or not dtypes.of(x).native or np.isnan(x).any():
            return None
        wide = x.astype(np.float64) if x.dtype.kind == "f" else x
        result = kernel(wide, axis=tuple(reduced), keepdims=bool(self.keep_dims))
        if result is None or (x.dtype.kind in "iu" and not self._is_exact(x, result)):
            return None
        return np.asarray(result).astype(x.dtype)

    def _is_exact(self, x: Array, result: Array) -> bool:
        """On overflow some runtimes wrap and others saturate, and some add integers as doubles."""
        kernel = type(self).kernel
        assert kernel is not None
        nearly = kernel(x.astype(np.float64), axis=tuple(self.reduced or ()), keepdims=bool(self.keep_dims))
        return bool((nearly == np.asarray(result).astype(x.dtype)).all() and (np.abs(nearly) < 2**53).all())

    def axis_map(self) -> AxisMap | None:
        rank, reduced = self.x.rank, self.reduced
        if rank is None or reduced is None:
            return None
        result = span(rank) if self.keep_dims else without(rank, reduced)
        return AxisMap(rank, [span(rank)], [result], worked=tuple(reduced))

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        if not self.axes:
            return build.clone(self, inputs).outputs
        return build.clone(self, inputs, axes=sorted(moved(self.reduced or (), order))).outputs

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        """Over one more axis, of size 1."""
        rank, axes = self.x.rank, self.reduced
        if rank is not None and axes and self.output.dtype is self.x.dtype:
            wider = build.with_data(self, build.unsqueeze(self.x, [rank]), axes=[*axes, rank])
            yield [build.squeeze(wider, [rank]) if self.keep_dims else wider]


class ReduceSum(Reduce):
    kernel = staticmethod(np.sum)
    on_sizes = sum
    keeps_single = True


class ReduceProd(Reduce):
    kernel = staticmethod(np.prod)
    on_sizes = dims.product
    keeps_single = True


class ReduceMean(Reduce):
    kernel = staticmethod(np.mean)
    keeps_single = True


class _Extreme(Reduce):
    keeps_single = True

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        """One axis at a time."""
        if axes := self.reduced:
            yield [reduce(lambda x, axis: build.with_data(self, x, axes=[axis]), reversed(axes), self.x)]


class ReduceMin(_Extreme):
    kernel = staticmethod(np.min)


class ReduceMax(_Extreme):
    kernel = staticmethod(np.max)


class Softmax(AlongAxis):
    pass
