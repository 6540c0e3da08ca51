"""TensorFlow's reductions, and its ops that work along one axis."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from graphfold.ir import dtypes
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import Node, Value
from graphfold.ops.axes import AxisMap, Order, moved, permute, span, without
from graphfold.ops.families import fused
from graphfold.ops.families import reducing as family
from graphfold.ops.families.reshaping import through_matrix
from graphfold.ops.families.selecting import AlongAxis
from graphfold.ops.graphdef.base import Flag, stated_size
from graphfold.ops.op import Op, PartialShape, TensorType, axes_in
from graphfold.ops.params import Fixed, IntOperand, IntsOperand

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class Reduce(family.Reduce):
    axes = IntsOperand(1)
    keep_dims = Flag("keep_dims", False)


class Sum(Reduce, family.ReduceSum):
    pass


class Prod(Reduce, family.ReduceProd):
    pass


class Mean(Reduce, family.ReduceMean):
    pass


class Min(Reduce, family.ReduceMin):
    pass


class Max(Reduce, family.ReduceMax):
    pass


class All(Reduce):
    kernel = staticmethod(np.all)
    on_sizes = staticmethod(lambda flags: 0 if 0 in flags else 1 if set(flags) == {1} else None)
    keeps_single = True


class Any(Reduce):
    kernel = staticmethod(np.any)
    on_sizes = staticmethod(lambda flags: 1 if 1 in flags else 0 if set(flags) == {0} else None)
    keeps_single = True


class ArgReduce(Op):
    """Not of the family of Reduce, because it can't keep its axis."""

    axis = IntOperand(1)

    def infer_shape(self) -> PartialShape:
        axis, shape = self.axis, self.x.shape
        return (
            None if axis is None or shape is None else permute(shape, without(len(shape), axes_in([axis], len(shape))))
        )

    def axis_map(self) -> AxisMap | None:
        axis, rank = self.axis, self.x.rank
        if axis is None or rank is None:
            return None
        return AxisMap(rank, [span(rank)], [without(rank, [axis % rank])], worked=(axis % rank,))

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        return build.clone(self, inputs, axis=moved([self.axis or 0], order)[0]).outputs

    def infer_dtype(self) -> DType:
        dtype: DType = self.attrs.get("output_type", dtypes.INT64)
        return dtype

    def evaluate(self, *data: Array) -> Array | None:
        (x,) = data
        if self.axis is None or x.dtype.kind not in "iuf" or not np.isfinite(x).all():
            return None
        positions = (np.argmax if self.op_type == "ArgMax" else np.argmin)(x, self.axis)
        return np.asarray(positions, self.infer_dtype().numpy)


class _LastAxis(Fixed[int]):
    def write(self, build: Builder, node: Node, setting: int) -> None:
        assert setting == -1 or setting + 1 == node.inputs[0].rank


class AlongLastAxis(AlongAxis):
    axis = _LastAxis(-1)

    def axis_map(self) -> AxisMap | None:
        axis_map = super().axis_map()
        return axis_map and axis_map._replace(accepts=lambda order: order[-1] == len(order) - 1)

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        return build.clone(self, inputs).outputs


class LogSoftmax(AlongLastAxis, fused.LogSoftmax):
    def evaluate(self, *data: Array) -> Array | None:
        logarithms = _log_softmax(data[0])
        return None if logarithms is None else logarithms.astype(data[0].dtype)


class Softmax(AlongLastAxis, family.Softmax):
    def evaluate(self, *data: Array) -> Array | None:
        logarithms = _log_softmax(data[0])
        return None if logarithms is None else np.exp(logarithms).astype(data[0].dtype)

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        return through_matrix(build, self, lambda rows: build.with_data(self, rows))


def _log_softmax(x: Array) -> Array | None:
    if x.dtype.kind != "f" or not x.size or not np.isfinite(x).all():
        return None
    shifted = x.astype(np.float64) - x.max(-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))


class TopK(AlongLastAxis):
    def infer(self) -> Sequence[TensorType]:
        k = self.attrs["k"] if self.op_type == "TopK" else stated_size(self.inputs[1])
        shape = None if self.x.shape is None else (*self.x.shape[:-1], k)
        return [(self.x.dtype, shape), (self.attrs.get("index_type", dtypes.INT32), shape)]


class Cumulative(AlongAxis):
    axis = IntOperand(1)

    def evaluate(self, *data: Array) -> Array | None:
        (x,) = data
        operation = {"Cumsum": np.add, "Cumprod": np.multiply}.get(self.op_type)
        if operation is None or self.axis is None or x.dtype.kind not in "iuf":
            return None
        direction = -1 if self.attrs.get("reverse") else 1
        rows = np.moveaxis(x, self.axis, 0)[::direction]
        if self.attrs.get("exclusive"):
            rows = np.concatenate([np.full_like(rows[:1], operation.identity), rows[:-1]])
        return np.moveaxis(operation.accumulate(rows, dtype=x.dtype)[::direction], 0, self.axis)


TABLE: dict[str, type[Node]] = {
    "Sum": Sum,
    "Prod": Prod,
    "Mean": Mean,
    "Min": Min,
    "Max": Max,
    "All": All,
    "Any": Any,
    "EuclideanNorm": Reduce,
    "ArgMax": ArgReduce,
    "ArgMin": ArgReduce,
    "Softmax": Softmax,
    "LogSoftmax": LogSoftmax,
    "TopKV2": TopK,
    "TopK": TopK,
    **dict.fromkeys(["Cumsum", "Cumprod", "CumulativeLogsumexp"], Cumulative),
}
