"""ONNX's ops that stand for several."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from graphfold.ir import dtypes
from graphfold.ir.graph import ABSENT, Node, Value
from graphfold.ops.axes import AxisMap, Order, ends_with, ends_with_any_order_of, moved, same_axes
from graphfold.ops.families import fused as family
from graphfold.ops.onnx import elementwise, reducing
from graphfold.ops.onnx.long_tail import SameShape
from graphfold.ops.onnx.types import TypeAttr
from graphfold.ops.op import TensorType, axes_in
from graphfold.ops.params import Attr, Ints, RealAttr, StatedReal

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class Clip(elementwise.Clip, family.Clamp):
    matches_relu = True
    low = Attr[float | None]("min", None)
    high = Attr[float | None]("max", None)

    @classmethod
    def build(cls, build: Builder, x: Value, low: float, high: float) -> Value:
        if build.dialect.version < 11:
            return build.make(Clip, x, low=float(low), high=float(high))
        assert x.dtype is not None
        return build.make(Clip, x, build.scalar(low, x.dtype), build.scalar(high, x.dtype))


class LeakyRelu(family.LeakyRelu):
    alpha = RealAttr("alpha", 0.01)


class HardSigmoid(family.HardSigmoid):
    alpha = RealAttr("alpha", 0.2)
    beta = RealAttr("beta", 0.5)


class Gelu(family.Gelu):
    approximation = Attr("approximate", "none")


class ReduceL1(reducing.Reduce, family.ReduceL1):
    pass


class ReduceL2(reducing.Reduce, family.ReduceL2):
    pass


class ReduceSumSquare(reducing.Reduce, family.ReduceSumSquare):
    pass


class LogSoftmax(reducing.Normalizing, family.LogSoftmax):
    pass


class _TrailingNormalization(family.TrailingNormalization):
    axis = Attr("axis", -1)
    epsilon = RealAttr("epsilon", 1e-5)

    def axis_map(self) -> AxisMap | None:
        """The leading axes may come in any order, and so may the normalized ones if the scale and shift have them."""
        shape, worked = self.x.shape, tuple(self.parameter_axes or ())
        parameters = [value for value in self.inputs[1:] if value is not ABSENT]
        if not shape or not worked or any(value.rank is None or value.rank > len(worked) for value in parameters):
            return None
        axis_map = same_axes(len(shape), outputs=len(self.outputs), worked=worked)
        if all(value.shape == shape[self.axis :] for value in parameters):
            return axis_map._replace(inputs=[*axis_map.inputs, worked, worked], accepts=ends_with_any_order_of(worked))
        return axis_map._replace(accepts=ends_with(worked))


class LayerNorm(_TrailingNormalization, family.LayerNorm):
    stash_type = TypeAttr("stash_type", dtypes.FLOAT32)

    def infer(self) -> Sequence[TensorType]:
        shape = self.x.shape
        statistics = None if shape is None else (*shape[: self.axis], *[1] * len(shape[self.axis :]))
        # Before opset 17 it is ONNX Runtime's own op, whose result has the type of its scale.
        return [(self.inputs[int(self.version < 17)].dtype, shape), *[(self.stash_type, statistics)] * 2]


class RMSNorm(_TrailingNormalization, family.RMSNorm):
    def infer(self) -> Sequence[TensorType]:
        return [(self.inputs[1].dtype, self.x.shape)]


class _PerImage(SameShape):
    """Treats all spatial axes alike, so they may come in any order."""

    def axis_map(self) -> AxisMap | None:
        rank = self.x.rank
        return None if rank is None else same_axes(rank)._replace(accepts=lambda order: order[:2] == (0, 1))


class InstanceNorm(_PerImage, family.InstanceNorm):
    epsilon = StatedReal("epsilon", 1e-5)


class GroupNorm(_PerImage, family.GroupNorm):
    epsilon = RealAttr("epsilon", 1e-5)
    groups = Attr("num_groups", 0)

    @property
    def parameter_axes(self) -> range | None:
        """Before opset 21, there is one scale for each group."""
        return range(1, 2) if self.version >= 21 else None


class MeanVarianceNorm(SameShape):
    axes = Attr[Ints]("axes", (0, 2, 3))

    def axis_map(self) -> AxisMap | None:
        rank = self.x.rank
        return None if rank is None or not self.axes else same_axes(rank, worked=axes_in(self.axes, rank))

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        return build.clone(self, inputs, axes=sorted(moved(self.axes, order))).outputs


TABLE: dict[str, type[Node]] = {
    "Log": family.Log,
    "Round": family.Round,
    "Clip": Clip,
    "LeakyRelu": LeakyRelu,
    "PRelu": family.PRelu,
    "HardSigmoid": HardSigmoid,
    "HardSwish": family.HardSwish,
    "Gelu": Gelu,
    "Softplus": family.Softplus,
    "Softsign": family.Softsign,
    "Mish": family.Mish,
    "ReduceL1": ReduceL1,
    "ReduceL2": ReduceL2,
    "ReduceSumSquare": ReduceSumSquare,
    "LogSoftmax": LogSoftmax,
    "LayerNormalization": LayerNorm,
    "RMSNormalization": RMSNorm,
    "InstanceNormalization": InstanceNorm,
    "GroupNormalization": GroupNorm,
    "MeanVarianceNormalization": MeanVarianceNorm,
    "LRN": _PerImage,
}
