"""Ops that stand for several simpler ones: activations, norms and normalizations."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Value
from graphfold.ops.families.elementwise import Clip, Elementwise, Unary
from graphfold.ops.families.reducing import Reduce
from graphfold.ops.families.selecting import AlongAxis
from graphfold.ops.op import Op, PartialShape
from graphfold.ops.params import Param

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class Log(Unary):
    kernel = np.log


class Round(Unary):
    """To the nearest integer, and to the even one of two."""

    kernel = np.rint


class SquaredDifference(Elementwise):
    commutative = True

    @staticmethod
    def kernel(a: Array, b: Array) -> Array | None:
        return None if a.dtype.kind == "c" else np.square(a - b)


# Activations


class Clamp(Clip):
    """A Clip that can be built with any limits."""

    matches_relu: ClassVar[bool] = False
    """At a limit of 0, it does with -0 what the format's Relu does."""

    @classmethod
    def build(cls, build: Builder, x: Value, low: float, high: float) -> Value:
        raise NotImplementedError


class Relu6(Clip):
    @property
    def limits(self) -> tuple[float, float]:
        return 0, 6


class LeakyRelu(Unary):
    alpha: Param[float]


class PRelu(Elementwise):
    """Its second input, the slope below zero, broadcasts onto the first and never the other way."""

    @property
    def broadcasts(self) -> bool:
        return False

    def infer_shape(self) -> PartialShape:
        return self.x.shape


class HardSigmoid(Unary):
    """clip(alpha * x + beta, 0, 1)"""

    alpha: Param[float]
    beta: Param[float]


class HardSwish(Unary):
    """x * clip(x / 6 + 1/2, 0, 1)"""


class Gelu(Unary):
    approximation: Param[str]
    """Either "none" or "tanh"."""


class Softplus(Unary):
    pass


class Softsign(Unary):
    pass


class Mish(Unary):
    """x * tanh(softplus(x))"""


# Norms


class ReduceL1(Reduce):
    pass


class ReduceL2(Reduce):
    pass


class ReduceSumSquare(Reduce):
    pass


class LogSoftmax(AlongAxis):
    pass


# Normalizations


class Normalization(Op):
    """Normalizes its first input, multiplies by its second, and adds its third if there is one."""

    epsilon: Param[float]
    takes_shift: ClassVar[bool] = True

    @property
    def parameter_axes(self) -> range | None:
        """The axes of the result that the scale and the shift run along."""
        raise NotImplementedError

    def infer_shape(self) -> PartialShape:
        return self.x.shape


class TrailingNormalization(Normalization):
    """Takes its statistics over the axes from `axis` on."""

    axis: Param[int]

    @property
    def parameter_axes(self) -> range | None:
        rank = self.x.rank
        return None if rank is None else range(rank)[self.axis :]


class LayerNorm(TrailingNormalization):
    pass


class RMSNorm(TrailingNormalization):
    takes_shift = False


class InstanceNorm(Normalization):
    """Takes its statistics over the axes from 2 on. Axis 1 is the channels."""

    @property
    def parameter_axes(self) -> range:
        return range(1, 2)


class GroupNorm(Normalization):
    """The same, with statistics that each group of neighbouring channels shares."""

    groups: Param[int]


class Attention(Op):
    """softmax(queries @ keys.T * scale) @ values, on tensors of batch, head, position and feature."""

    data_slots = slice(0, 3)
    scale: Param[float | None]
