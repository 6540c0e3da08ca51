"""ONNX's reductions, and its ops that work along one axis."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from graphfold.ir import dtypes
from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Node, Value
from graphfold.ops.axes import AxisMap, Order, ends_with, ends_with_any_order_of, inverse, span, without
from graphfold.ops.families import reducing as family
from graphfold.ops.families.generating import reshaped_like
from graphfold.ops.families.reshaping import Flatten
from graphfold.ops.families.selecting import AlongAxis, as_size
from graphfold.ops.op import TensorType
from graphfold.ops.params import Attr, IntOperand, Ints, IntsOperand

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class Reduce(family.Reduce):
    axes = IntsOperand(1, (), attr="axes", since=18)
    keep_dims = Attr("keepdims", 1)

    @property
    def empty_means_all(self) -> bool:
        return not self.attrs.get("noop_with_empty_axes", 0)


class ReduceSum(Reduce, family.ReduceSum):
    axes = IntsOperand(1, (), attr="axes", since=13)


class ReduceProd(Reduce, family.ReduceProd):
    pass


class ReduceMean(Reduce, family.ReduceMean):
    pass


class ReduceMin(Reduce, family.ReduceMin):
    pass


class ReduceMax(Reduce, family.ReduceMax):
    pass


class _OneAxis(Attr[Ints]):
    def read(self, node: Node) -> Ints:
        return (node.attrs.get("axis", 0),)

    def write(self, build: Builder, node: Node, setting: Sequence[int]) -> None:
        super().write(build, node, setting[0])


class ArgReduce(family.Reduce):
    axes = _OneAxis("axis", ())
    keep_dims = Attr("keepdims", 1)

    def infer_dtype(self) -> DType:
        return dtypes.INT64


class _NormalizedAxis(Attr[int | None]):
    def read(self, node: Node) -> int:
        return int(node.attrs.get("axis", -1 if node.version >= 13 else 1))


class Normalizing(AlongAxis):
    """Softmax and its kin. Before opset 13 they span every axis from `axis` on."""

    axis = _NormalizedAxis("axis", None)
    accepts_spanning = staticmethod(ends_with_any_order_of)

    def axis_map(self) -> AxisMap | None:
        axis_map, first = super().axis_map(), self.position
        if axis_map is None or first is None or self.version >= 13:
            return axis_map
        spanned = span(axis_map.rank)[first:]
        return axis_map._replace(worked=spanned, accepts=self.accepts_spanning(spanned))

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        return super().permuted(build, order, inputs) if self.version >= 13 else build.clone(self, inputs).outputs

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        yield build.clone(self, axis=self.axis).outputs
        shape, first = self.x.shape, self.position
        if self.version < 13 and shape is not None and first is not None:
            rows = build.make(Flatten, self.x, axis=first)
            yield [reshaped_like(build, build.with_data(self, rows, axis=1), self.x)]
        elif shape is not None and first is not None and first < len(shape) - 1:
            perm = (*without(len(shape), [first]), first)
            yield [build.transpose(build.with_data(self, build.transpose(self.x, perm), axis=-1), inverse(perm))]
        yield from super().decompositions(build)


class Hardmax(Normalizing):
    """Of equal maxima it marks the first, so the order of the axes that it spans matters."""

    accepts_spanning = staticmethod(ends_with)


class Softmax(Normalizing, family.Softmax):
    pass


class Cumulative(AlongAxis):
    axis = IntOperand(1)


class TopK(AlongAxis):
    axis = Attr("axis", -1)

    def infer(self) -> Sequence[TensorType]:
        shape, axis = self.x.shape, self.position
        result = None
        if shape is not None and axis is not None:
            k = (self.attrs["k"],) if self.version < 10 else self.inputs[1].entries
            result = (*shape[:axis], None if k is None else as_size(k[0]), *shape[axis + 1 :])
        return [(self.x.dtype, result), (dtypes.INT64, result)]


class LpNormalization(AlongAxis):
    axis = Attr("axis", -1)


TABLE: dict[str, type[Node]] = {
    "ReduceSum": ReduceSum,
    "ReduceProd": ReduceProd,
    "ReduceMean": ReduceMean,
    "ReduceMin": ReduceMin,
    "ReduceMax": ReduceMax,
    **dict.fromkeys(["ReduceLogSum", "ReduceLogSumExp"], Reduce),
    "ArgMax": ArgReduce,
    "ArgMin": ArgReduce,
    "Softmax": Softmax,
    "Hardmax": Hardmax,
    "CumSum": Cumulative,
    "CumProd": Cumulative,
    "TopK": TopK,
    "LpNormalization": LpNormalization,
}
