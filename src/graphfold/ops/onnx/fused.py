"""ONNX's ops that stand for several."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from graphfold.ir.graph import Node, Value
from graphfold.ops.axes import AxisMap, Order, moved, same_axes, span
from graphfold.ops.families import fused as family
from graphfold.ops.onnx import elementwise, reducing
from graphfold.ops.onnx.types import DTYPES
from graphfold.ops.op import Op, PartialShape, TensorType, axes_in
from graphfold.ops.params import Attr, Ints

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


def _float_attr(name: str, default: float) -> Attr[float]:
    return Attr(name, float(np.float32(default)))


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
    alpha = _float_attr("alpha", 0.01)


class HardSigmoid(family.HardSigmoid):
    alpha = _float_attr("alpha", 0.2)
    beta = _float_attr("beta", 0.5)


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
    epsilon = _float_attr("epsilon", 1e-5)

    def axis_map(self) -> AxisMap | None:
        """The leading axes may come in any order."""
        axes, rank = self.parameter_axes, self.x.rank
        if not axes or rank is None or any(value.rank is None or value.rank > len(axes) for value in self._parameters):
            return None
        worked = tuple(axes)
        outputs = [span(rank)] * len(self.outputs)
        return AxisMap(rank, [span(rank)], outputs, worked=worked, accepts=lambda order: order[worked[0] :] == worked)

    @property
    def _parameters(self) -> list[Value]:
        return [value for index in (1, 2) if (value := self.operand(index)) is not None]


class LayerNorm(_TrailingNormalization, family.LayerNorm):
    def infer(self) -> Sequence[TensorType]:
        shape = self.x.shape
        statistics = None if shape is None else (*shape[: self.axis], *[1] * len(shape[self.axis :]))
        stashed = DTYPES.get(self.attrs.get("stash_type", 1))
        return [(self.x.dtype, shape), (stashed, statistics), (stashed, statistics)]


class RMSNorm(_TrailingNormalization, family.RMSNorm):
    def infer(self) -> Sequence[TensorType]:
        return [(self.inputs[1].dtype, self.x.shape)]


class _PerImage(Op):
    """Treats all spatial axes alike, so they may come in any order."""

    def infer_shape(self) -> PartialShape:
        return self.x.shape

    def axis_map(self) -> AxisMap | None:
        rank = self.x.rank
        return None if rank is None else same_axes(rank)._replace(accepts=lambda order: order[:2] == (0, 1))


class InstanceNorm(_PerImage, family.InstanceNorm):
    epsilon = _float_attr("epsilon", 1e-5)


class GroupNorm(_PerImage, family.GroupNorm):
    epsilon = _float_attr("epsilon", 1e-5)
    groups = Attr("num_groups", 0)

    @property
    def parameter_axes(self) -> range | None:
        """Before opset 21, there is one scale for each group."""
        return range(1, 2) if self.version >= 21 else None


class MeanVarianceNorm(Op):
    axes = Attr[Ints]("axes", (0, 2, 3))

    def infer_shape(self) -> PartialShape:
        return self.x.shape

    def axis_map(self) -> AxisMap | None:
        rank = self.x.rank
        return None if rank is None or not self.axes else same_axes(rank, worked=axes_in(self.axes, rank))

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        return build.clone(self, inputs, axes=sorted(moved(self.axes, order))).outputs


class RotaryEmbedding(Op):
    def infer_shape(self) -> PartialShape:
        return self.x.shape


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
    "RotaryEmbedding": RotaryEmbedding,
}
