"""The rest of ONNX's standard ops. No rule names them, but shapes and layouts pass through them."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from graphfold.ir import dims, dtypes
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import Node, Value
from graphfold.ops.axes import AxisMap, Order, ends_with, ends_with_any_order_of, moved, same_axes, span, without
from graphfold.ops.families import elementwise as ew
from graphfold.ops.families.elementwise import Elementwise, Predicate, Unary, pointwise
from graphfold.ops.families.generating import Range, ShapeOf
from graphfold.ops.families.selecting import AlongAxis, Gather
from graphfold.ops.onnx import recurrent, sampling, signal
from graphfold.ops.onnx.types import TypeAttr
from graphfold.ops.op import Op, PartialShape, TensorType
from graphfold.ops.params import Attr, IntOperand

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class SameShape(Op):
    """Its result has the type and shape of its first input."""

    def infer_shape(self) -> PartialShape:
        return self.x.shape


class Positionwise(SameShape):
    """Its inputs have one shape. Not `Elementwise`, whose rules rely on broadcasting and on knowing the kernels."""

    def axis_map(self) -> AxisMap | None:
        rank = self.x.rank
        return (
            None if not rank or any(value.rank != rank for value in self.inputs) else same_axes(rank, len(self.inputs))
        )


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
        accepts = ends_with(matrix) if self.offset is None else ends_with_any_order_of(matrix)
        return same_axes(rank, worked=matrix)._replace(accepts=accepts)

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        if self.offset is None or order[-1] > order[-2]:
            return build.clone(self, inputs).outputs
        return build.clone(self, inputs, upper=int(not self.upper), offset=-max(self.offset, -dims.MAX_DIM)).outputs

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        rank, dtype = self.x.rank, self.x.dtype
        if rank is None or rank < 2 or dtype is None or not dtype.native:
            return
        sizes = build.make(ShapeOf, self.x)
        rows, columns = (
            build.make(Range, build.ints(0), build.make(Gather, sizes, build.ints(axis)), build.ints(1))
            for axis in (rank - 2, rank - 1)
        )
        diagonals = build.make(ew.Sub, columns, build.unsqueeze(rows, [1]))
        is_outside = build.make(ew.Less if self.upper else ew.Greater, diagonals, self.operand(1) or build.ints(0))
        if dtype is dtypes.BOOL:
            yield [build.make(ew.And, self.x, build.make(ew.Not, is_outside))]
        else:
            yield [build.make(ew.Where, is_outside, build.scalar(0, dtype), self.x)]


class EyeLike(SameShape):
    dtype = TypeAttr("dtype")
    offset = Attr("k", 0)

    def infer_dtype(self) -> DType | None:
        return self.dtype or self.x.dtype

    def evaluate(self, *data: Array) -> Array | None:
        dtype, (rows, columns) = self.output.dtype, data[0].shape
        return np.eye(rows, columns, self.offset, dtype.numpy) if dtype and dtype.native else None

    def axis_map(self) -> AxisMap | None:
        return same_axes(2) if self.x.rank == 2 else None

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        return build.clone(self, inputs, offset=-max(self.offset, -dims.MAX_DIM) if order[0] else self.offset).outputs


class Det(Op):
    def infer_shape(self) -> PartialShape:
        return self.x.shape and self.x.shape[:-2]

    def axis_map(self) -> AxisMap | None:
        rank = self.x.rank
        if rank is None or rank < 2:
            return None
        return AxisMap(rank, [span(rank)], [span(rank - 2)], accepts=ends_with_any_order_of(span(rank)[-2:]))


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

    reduction = Attr("reduction", "mean")

    def infer(self) -> Sequence[TensorType]:
        shape = self.inputs[1].shape if self.reduction == "none" else ()
        return [(self.x.dtype, shape), (self.x.dtype, self.x.shape)]

    def axis_map(self) -> AxisMap | None:
        rank = self.x.rank
        if rank is None or rank < 3 or self.inputs[1].rank != rank - 1:
            return None
        scores, samples = span(rank), without(rank, [1])
        outputs = [samples if self.reduction == "none" else None, scores]
        return AxisMap(rank, [scores, samples, None], outputs, accepts=lambda order: order[1] == 1)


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
    "RotaryEmbedding": SameShape,
    "Trilu": Trilu,
    "EyeLike": EyeLike,
    "Det": Det,
    "NegativeLogLikelihoodLoss": Loss,
    "SoftmaxCrossEntropyLoss": Loss,
    "LogCumSumExp": LogCumSumExp,
    "GroupedMatMul": GroupedMatMul,
    "Log1p": pointwise(np.log1p, Unary),
    "Expm1": pointwise(np.expm1, Unary),
    **dict.fromkeys(["GeGLU", "SwiGLU"], Positionwise),
    "StringConcat": Elementwise,
    "RegexFullMatch": Predicate,
    "StringSplit": StringSplit,
    "StringNormalizer": StringNormalizer,
    "TfIdfVectorizer": TfIdfVectorizer,
}
