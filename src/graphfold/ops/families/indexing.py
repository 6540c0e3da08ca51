"""Ops that read or write elements at computed positions."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from graphfold.ir.dims import Dim
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import Value
from graphfold.ops.axes import AxisMap, Order, moved, span, without
from graphfold.ops.families.selecting import Gather
from graphfold.ops.op import Op, PartialShape, axis_in
from graphfold.ops.params import Attr, Fixed, Param

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class Lookup(Op):
    """Its second input names positions on the first axes of its first, and it takes what lies behind each."""

    @property
    def indexed_axes(self) -> int | None:
        """How many axes those are."""
        raise NotImplementedError

    def look_up(self, build: Builder, x: Value) -> Value | None:
        """The same positions of a tensor whose first axes are the same."""
        return build.clone(self, [x, *self.inputs[1:]]).output


class GatherND(Lookup):
    """Its data are a tensor and indices, whose last axis holds positions on the tensor's first axes."""

    data_slots = slice(0, 2)
    batch_dims: Param[int] = Fixed(0)
    """How many leading axes the two have in common, before those that are indexed."""

    @property
    def indexed_axes(self) -> int | None:
        indices = self.inputs[1].shape
        return self.batch_dims + indices[-1] if indices and isinstance(indices[-1], int) else None

    def infer_shape(self) -> PartialShape:
        shape, indices = (value.shape for value in self.data)
        if shape is None or indices is None or not isinstance(indices[-1], int):
            return None
        return (*indices[:-1], *shape[self.batch_dims + indices[-1] :])

    def evaluate(self, *data: Array) -> Array | None:
        x, indices = data
        if (indices < 0).any() or not indices.shape[-1]:  # Only some formats count from the end.
            return None
        batch = np.indices(indices.shape[:-1], sparse=True)[: self.batch_dims]
        return np.asarray(x[(*batch, *np.moveaxis(indices, -1, 0))], x.dtype)

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        """Constant positions are those of a Gather, once the axes that they index are one."""
        shape, indices = self.x.static_shape, self.inputs[1].array
        if shape is None or indices is None or self.batch_dims or 0 in shape or not indices.size or (indices < 0).any():
            return
        indexed, rest = shape[: indices.shape[-1]], shape[indices.shape[-1] :]
        if (indices < indexed).all() and (result := self.output.static_shape):
            positions = np.ravel_multi_index(tuple(np.moveaxis(indices, -1, 0)), indexed).ravel().tolist()
            rows = build.reshape(self.x, (math.prod(indexed), *rest))
            yield [build.reshape(build.make(Gather, rows, build.ints(positions), axis=0), result)]


class ScatterND(Op):
    """Its data are a tensor, indices as those of a GatherND, and what to write there."""

    data_slots = slice(0, 3)

    @property
    def overwrites(self) -> bool:
        """False if it combines each update with what was there."""
        return True

    def infer_shape(self) -> PartialShape:
        return self.x.shape


class OneHot(Op):
    """Its inputs are the indices, the depth, and then the values that it writes."""

    axis = Attr("axis", -1)

    @property
    def depth(self) -> Dim | None:
        raise NotImplementedError

    def infer_dtype(self) -> DType | None:
        return self.inputs[2].dtype

    def infer_shape(self) -> PartialShape:
        shape = self.x.shape
        if shape is None:
            return None
        axis = axis_in(self.axis, len(shape) + 1)
        return (*shape[:axis], self.depth, *shape[axis:])

    def axis_map(self) -> AxisMap | None:
        rank = self.output.rank
        if rank is None or self.x.rank is None:
            return None
        axis = axis_in(self.axis, rank)
        return AxisMap(rank, [without(rank, [axis])], [span(rank)], worked=(axis,))

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        return build.clone(self, inputs, axis=moved([self.axis], order)[0]).outputs
