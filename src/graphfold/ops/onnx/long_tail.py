"""The rest of ONNX's standard ops. No rule rewrites them, but their shapes carry inference past them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from graphfold.ir import dims, dtypes
from graphfold.ir.dims import Dim
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import Node, Value
from graphfold.ir.tensor import SMALL_BYTES
from graphfold.ops.axes import AxisMap, Order, moved, same_axes, span, without
from graphfold.ops.families.elementwise import Elementwise, Predicate, Unary, pointwise
from graphfold.ops.families.selecting import AlongAxis
from graphfold.ops.onnx import recurrent, sampling, signal
from graphfold.ops.onnx.types import TypeAttr
from graphfold.ops.op import Op, PartialShape, TensorType, axis_in
from graphfold.ops.params import Attr, IntOperand

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class SameShape(Op):
    """Its result has the type and shape of its first input."""

    def infer_shape(self) -> PartialShape:
        return self.x.shape


def _small_array(value: Value) -> Array | None:
    """The elements of a constant that is cheap to look at whenever a shape is inferred."""
    tensor = value.tensor
    return tensor.array() if tensor is not None and tensor.dtype.native and tensor.nbytes <= SMALL_BYTES else None


class Trilu(SameShape):
    offset = IntOperand(1, 0)
    upper = Attr("upper", 1)

    def evaluate(self, *data: Array) -> Array | None:
        if self.offset is None or data[0].ndim < 2 or not dtypes.of(data[0]).native:
            return None
        offset = max(-dims.MAX_DIM, min(self.offset, dims.MAX_DIM))
        return np.triu(data[0], offset) if self.upper else np.tril(data[0], offset)

    def axis_map(self) -> AxisMap | None:
        rank = self.x.rank
        if rank is None:
            return None
        matrix = span(rank)[-2:]
        forms = [matrix] if self.offset is None else [matrix, matrix[::-1]]
        return same_axes(rank, worked=matrix)._replace(accepts=lambda order: order[-2:] in forms)

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        if self.offset is None or order[-1] > order[-2]:
            return build.clone(self, inputs).outputs
        return build.clone(self, inputs, upper=int(not self.upper), offset=-max(self.offset, -dims.MAX_DIM)).outputs


class EyeLike(SameShape):
    dtype = TypeAttr("dtype")

    def infer_dtype(self) -> DType | None:
        return self.dtype or self.x.dtype

    def evaluate(self, *data: Array) -> Array | None:
        dtype, (rows, columns) = self.output.dtype, data[0].shape
        return np.eye(rows, columns, self.attrs.get("k", 0), dtype.numpy) if dtype and dtype.native else None


class OneHot(Op):
    data_slots = slice(0, 3)
    axis = Attr("axis", -1)

    def infer_dtype(self) -> DType | None:
        return self.inputs[2].dtype

    def infer_shape(self) -> PartialShape:
        shape, depth = self.x.shape, self.inputs[1]
        if shape is None:
            return None
        result: list[Dim | None] = list(shape)
        size = signal.stated_size(depth) if depth.scalar is None else int(depth.scalar)
        result.insert(axis_in(self.axis, len(shape) + 1), size)
        return result

    def evaluate(self, *data: Array) -> Array | None:
        indices, depth, values = data
        if indices.dtype.kind != "i" or (self.version < 11 and (indices < 0).any()):
            return None
        count, wide = int(depth.item()), indices.astype(np.int64)
        is_hot = np.where(wide < 0, wide + count, wide)[..., None] == np.arange(count)
        return np.asarray(np.moveaxis(np.take(values, is_hot.astype(np.uint8)), -1, self.axis))

    def axis_map(self) -> AxisMap | None:
        rank = self.output.rank
        if rank is None:
            return None
        axis = axis_in(self.axis, rank)
        return AxisMap(rank, [without(rank, [axis])], [span(rank)], worked=(axis,))

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        return build.clone(self, inputs, axis=moved([self.axis], order)[0]).outputs


class NonZero(Op):
    def infer_dtype(self) -> DType:
        return dtypes.INT64

    def infer_shape(self) -> PartialShape:
        known = _small_array(self.x)
        # Of a scalar, the standard gives no rows and ONNX Runtime one.
        return self.x.rank or None, None if known is None else int(np.count_nonzero(known))

    def evaluate(self, *data: Array) -> Array | None:
        return np.array(np.nonzero(data[0]), np.int64) if data[0].ndim else None


class Compress(Op):
    data_slots = slice(0, 2)
    axis = Attr[int | None]("axis", None)

    def axis_map(self) -> AxisMap | None:
        rank = self.x.rank
        return None if rank is None or self.axis is None else same_axes(rank, worked=[axis_in(self.axis, rank)])

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        return build.clone(self, inputs, axis=moved([self.axis or 0], order)[0]).outputs

    def infer_shape(self) -> PartialShape:
        shape, axis, condition = self.x.shape, self.axis, _small_array(self.inputs[1])
        if axis is None:
            shape, axis = None if shape is None else (dims.product(shape),), 0
        if shape is None:
            return None if "axis" in self.attrs else [None]
        result: list[Dim | None] = list(shape)
        is_covered = condition is not None and dims.at_least(shape[axis], condition.size)
        result[axis] = int(np.count_nonzero(condition)) if is_covered and condition is not None else None
        return result

    def evaluate(self, *data: Array) -> Array:
        return np.compress(data[1], data[0], self.attrs.get("axis"))


class Unique(Op):
    """It gives the distinct items, where each is first found, which of them each item is, and their counts."""

    def infer(self) -> Sequence[TensorType]:
        shape, axis = self.x.shape, self.attrs.get("axis")
        distinct: list[Dim | None] | None = [None]
        count = self.x.size
        if axis is not None and shape is None:
            distinct = None
        elif axis is not None and shape is not None:
            distinct = [*shape]
            distinct[axis], count = None, shape[axis]
        return [(self.x.dtype, distinct), (dtypes.INT64, [None]), (dtypes.INT64, [count]), (dtypes.INT64, [None])]


class Det(Op):
    def infer_shape(self) -> PartialShape:
        return self.x.shape and self.x.shape[:-2]

    def axis_map(self) -> AxisMap | None:
        rank = self.x.rank
        if rank is None or rank < 2:
            return None
        return AxisMap(rank, [span(rank)], [span(rank - 2)], accepts=lambda order: min(order[-2:]) == rank - 2)


class ReverseSequence(SameShape):
    """Its first two axes are the time and the batch, either way round."""

    time_axis = Attr("time_axis", 0)
    batch_axis = Attr("batch_axis", 1)

    def axis_map(self) -> AxisMap | None:
        rank = self.x.rank
        return None if rank is None or rank < 2 else same_axes(rank)._replace(accepts=lambda order: max(order[:2]) == 1)

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        time_axis, batch_axis = moved([self.time_axis, self.batch_axis], order)
        return build.clone(self, inputs, time_axis=time_axis, batch_axis=batch_axis).outputs


class Loss(Op):
    """Of scores with a class axis and of labels without. A second output has the scores' shape."""

    def infer(self) -> Sequence[TensorType]:
        shape = self.inputs[1].shape if self.attrs.get("reduction", "mean") == "none" else ()
        return [(self.x.dtype, shape), (self.x.dtype, self.x.shape)]


class LogCumSumExp(AlongAxis):
    axis = Attr("axis", 0)


class GroupedMatMul(Op):
    def infer_shape(self) -> PartialShape:
        weights, groups = self.inputs[1].shape, self.inputs[2].shape
        return weights and groups and (*groups, weights[1 if self.attrs.get("transB", 0) else 2])


class StringSplit(Op):
    def infer(self) -> Sequence[TensorType]:
        shape = self.x.shape
        return [(dtypes.STRING, None if shape is None else (*shape, None)), (dtypes.INT64, shape)]


class StringNormalizer(Op):
    def infer_shape(self) -> PartialShape:
        shape = self.x.shape
        keeps_all = not self.attrs.get("stopwords") and shape and dims.at_least(shape[-1], 1)
        return shape if keeps_all or not shape else (*shape[:-1], None)


class TfIdfVectorizer(Op):
    def infer_dtype(self) -> DType:
        return dtypes.FLOAT32

    def infer_shape(self) -> PartialShape:
        return (*self.x.shape[:-1], max(self.attrs["ngram_indexes"]) + 1) if self.x.shape else None


TABLE: dict[str, type[Node]] = {
    **recurrent.TABLE,
    **sampling.TABLE,
    **signal.TABLE,
    "ReverseSequence": ReverseSequence,
    "TensorScatter": SameShape,
    "Trilu": Trilu,
    "EyeLike": EyeLike,
    "OneHot": OneHot,
    "NonZero": NonZero,
    "Compress": Compress,
    "Unique": Unique,
    "Det": Det,
    "NegativeLogLikelihoodLoss": Loss,
    "SoftmaxCrossEntropyLoss": Loss,
    "LogCumSumExp": LogCumSumExp,
    "GroupedMatMul": GroupedMatMul,
    "Log1p": pointwise(np.log1p, Unary),
    "Expm1": pointwise(np.expm1, Unary),
    **dict.fromkeys(["GeGLU", "SwiGLU"], SameShape),
    "StringConcat": Elementwise,
    "RegexFullMatch": Predicate,
    "StringSplit": StringSplit,
    "StringNormalizer": StringNormalizer,
    "TfIdfVectorizer": TfIdfVectorizer,
}
