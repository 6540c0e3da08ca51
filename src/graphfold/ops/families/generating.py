"""Ops that read shapes, and ops that make tensors from sizes."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from graphfold.ir import dims
from graphfold.ir.dims import Dim, Shape
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import Value
from graphfold.ops.families.reshaping import Reshape
from graphfold.ops.families.selecting import as_size
from graphfold.ops.op import Op, PartialShape, vector_length
from graphfold.ops.params import IntsOperand, Param, real

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class Measure(Op):
    """An op that looks at its input's shape and not at its elements."""

    follows_types = True
    dtype: Param[DType]

    def infer_dtype(self) -> DType:
        return self.dtype


class ShapeOf(Measure):
    @classmethod
    def can_slice(cls, version: int) -> bool:
        """Whether one node can give the sizes of a range of axes."""
        return False

    @classmethod
    def build(cls, build: Builder, x: Value, axes: range, dtype: DType) -> Value:
        """The sizes of these axes, which are all of them unless `can_slice`."""
        return build.make(ShapeOf, x, dtype=dtype)

    @property
    def axes(self) -> range | None:
        rank = self.x.rank
        return None if rank is None else range(rank)

    def infer_shape(self) -> PartialShape:
        axes = self.axes
        return (None if axes is None else len(axes),)

    def infer_entries(self) -> Sequence[Shape] | None:
        shape, axes = self.x.shape, self.axes
        return None if shape is None or axes is None else [shape[axes.start : axes.stop]]

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        axes, dtype = self.axes, self.output.dtype
        if axes and dtype is not None:
            yield [build.pick(self.build(build, self.x, range(self.x.rank or 0), dtype), axes)]


class SizeOf(Measure):
    def infer_shape(self) -> PartialShape:
        return ()

    def infer_entries(self) -> Sequence[Sequence[Dim | None]]:
        return [[self.x.size]]


class Fill(Op):
    """A tensor of a given shape with one value throughout."""

    data_slots: ClassVar[slice] = slice(0, 0)
    target = IntsOperand(0)

    @classmethod
    def build(cls, build: Builder, target: Value, element: Array) -> Value:
        return build.make(Fill, target, build.constant(element))

    @property
    def element(self) -> Array | None:
        """The value as a scalar, if it is known."""
        raise NotImplementedError

    def infer_shape(self) -> PartialShape:
        entries = self.inputs[0].entries
        if entries is not None:
            return tuple(map(as_size, entries))
        rank = vector_length(self.inputs[0])
        return None if rank is None else [None] * rank

    def infer_entries(self) -> Sequence[Sequence[Dim | None]] | None:
        element, size = self.element, self.output.size
        return None if element is None or not isinstance(size, int) else [[int(element)] * size]

    def evaluate(self, *data: Array) -> Array | None:
        element, target = self.element, self.target
        return None if element is None or target is None else np.broadcast_to(element, target)


class Range(Op):
    """Its data are the start, the limit and the step."""

    data_slots = slice(0, 3)

    def infer_shape(self) -> PartialShape:
        start, limit, step = (value.entries for value in self.data)
        if start is None or limit is None or step is None:
            return (self._float_count(),)
        stride, reach = step[0], limit[0] - start[0]
        if not isinstance(stride, int):
            return (None,)
        reach = reach if stride > 0 else -reach
        return (dims.ceil_div(dims.maximum(reach, 0) if dims.is_bounded(reach) else as_size(reach), abs(stride)),)

    def _float_count(self) -> int | None:
        start, limit, step = (real(value).scalar for value in self.data)
        if start is None or limit is None or not step or not math.isfinite(count := (limit - start) / step):
            return None
        # A count that is nearly whole depends on the precision in which a runtime divides.
        certain = count == round(count) or abs(count - round(count)) > 1e-3 * max(1, abs(count) / 1000)
        return max(math.ceil(count), 0) if certain else None

    def evaluate(self, *data: Array) -> Array | None:
        start, _, step = (array.reshape(()) for array in data)
        shape = self.output.static_shape
        if shape is None or start.dtype.kind not in "iuf":
            return None
        exact = start + step * np.arange(shape[0]).astype(start.dtype)
        # Runtimes add the step over and over, or multiply it: fold only where that makes no difference.
        if start.dtype.kind == "f" and not np.array_equal(exact[:-1] + step, exact[1:]):
            return None
        return np.asarray(exact)


def reshaped_like(build: Builder, x: Value, model: Value) -> Value:
    """`x` in the shape of a tensor of known rank, which is measured if no constant will do."""
    shape = model.shape or ()
    if (target := build.native(Reshape).constant_target(x.shape, shape)) is not None:
        return build.reshape(x, target)
    sizes = build.native(ShapeOf).build(build, model, range(len(shape)), build.dialect.index_dtype)
    return build.make(Reshape, x, target=sizes)
