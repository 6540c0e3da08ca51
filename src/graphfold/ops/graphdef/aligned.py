"""TensorFlow's ops that work element by element, but do not broadcast as the others do."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from graphfold.ir import dims, dtypes
from graphfold.ir.dims import Dim
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import Node, Value
from graphfold.ops.axes import AxisMap, Order, same_axes, span, without
from graphfold.ops.families import elementwise as family
from graphfold.ops.graphdef.base import Respelled, Varying, clone_with
from graphfold.ops.graphdef.elementwise import Add, shifts_behind_scale
from graphfold.ops.op import Op, PartialShape, agreed

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class _AddsVector(Op):
    """BiasAdd in either data format. Its bias is a parameter, which stays a vector where an op allows that."""

    def axis_map(self) -> AxisMap | None:
        rank = self.x.rank
        return None if rank is None else same_axes(rank)

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        rank, (x, bias) = len(order), inputs
        axis = order.index(1 if isinstance(self, ChannelsFirstBiasAdd) else rank - 1)
        if axis == rank - 1:
            return [build.make(BiasAdd, x, bias)]
        if axis == 1 and build.layout == "NCHW" and self.op_type == "BiasAdd":
            return clone_with(build, self, inputs, {"data_format": "NCHW"}).outputs
        if (vector := bias.tensor) is not None:
            return [build.make(Add, x, build.constant(vector.reshaped([vector.size, *[1] * (rank - 1 - axis)])))]
        return [build.make(Add, x, build.unsqueeze(bias, without(rank - axis, [0])))]


class BiasAdd(_AddsVector, Varying, Respelled, family.BiasAdd):
    def variant(self) -> type[Op] | None:
        return ChannelsFirstBiasAdd if self.attrs.get("data_format") == "NCHW" else None

    def infer_shape(self) -> PartialShape:
        return super().infer_shape() if self.inputs[1].shape is not None else self.x.shape

    def respell(self) -> None:
        x, bias = (value.shape for value in self.inputs)
        fits = x is not None and bias is not None and len(x) > 1 and bias == x[-1:]
        dtype = self.x.dtype
        if not fits or dtype is None or not dtype.is_float:
            self.become("Add", Add)

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        yield [build.make(BiasAdd, *self.inputs)]  # Without a data format.
        if self.inputs[1].tensor is not None:
            yield from shifts_behind_scale(build, self, self.x, self.inputs[1])


class ChannelsFirstBiasAdd(_AddsVector):
    def infer_shape(self) -> PartialShape:
        return self.x.shape

    def evaluate(self, *data: Array) -> Array | None:
        (x,), bias = data, self.inputs[1].array
        return None if bias is None or not dtypes.of(x).native else x + bias.reshape(-1, *[1] * (x.ndim - 2))


class AddN(Op):
    """Not of the family of Add, because it does not broadcast."""

    data_slots = slice(0, None)

    def infer_shape(self) -> PartialShape:
        shapes = [value.shape for value in self.inputs if value.shape is not None]
        return [agreed(column) for column in zip(*shapes, strict=True)] if shapes else None

    def forwarded(self, index: int) -> Value | None:
        return self.x if len(self.inputs) == 1 else None

    def evaluate(self, *data: Array) -> Array | None:
        return np.asarray(reduce(np.add, data)) if dtypes.of(data[0]).native else None

    def axis_map(self) -> AxisMap | None:
        rank = self.output.rank
        return same_axes(rank, len(self.inputs)) if rank and all(part.rank == rank for part in self.inputs) else None


class Select(Op):
    """Its branches have one shape. The condition has it too, or is a scalar, or has an entry for each row."""

    data_slots = slice(0, 3)

    def infer_dtype(self) -> DType | None:
        return self.inputs[1].dtype or self.inputs[2].dtype

    def infer_shape(self) -> PartialShape:
        a, b = self.inputs[1].shape, self.inputs[2].shape
        return a if b is None else b if a is None else [agreed(pair) for pair in zip(a, b, strict=True)]

    def infer_entries(self) -> Sequence[Sequence[Dim | None]] | None:
        condition, a, b = (value.entries for value in self.inputs)
        if condition is None or a is None or b is None or not a:
            return None
        return [[dims.select(condition[i * len(condition) // len(a)], a[i], b[i]) for i in range(len(a))]]

    def forwarded(self, index: int) -> Value | None:
        condition = self.inputs[0].array
        if condition is None or (condition.any() and not condition.all()):
            return None
        return self.inputs[1 if condition.all() else 2]

    def evaluate(self, *data: Array) -> Array:
        condition, a, b = data
        return np.where(condition.reshape(condition.shape + (1,) * (a.ndim - condition.ndim)), a, b)

    def axis_map(self) -> AxisMap | None:
        own, rank, other = (value.rank for value in self.inputs)
        if rank is None or other != rank or own not in (0, rank):
            return None
        return AxisMap(rank, [span(rank) if own else None, span(rank), span(rank)], [span(rank)])


TABLE: dict[str, type[Node]] = {"BiasAdd": BiasAdd, "BiasAddV1": BiasAdd, "AddN": AddN, "Select": Select}
