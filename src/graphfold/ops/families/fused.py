"""Ops that stand for several simpler ones: activations, norms and normalizations."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar, cast

import numpy as np

from graphfold.ir import dims
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Value
from graphfold.ops.families import elementwise as ew
from graphfold.ops.families.elementwise import Clip, Elementwise, Unary
from graphfold.ops.families.generating import reshaped_like
from graphfold.ops.families.matmul import MatMul
from graphfold.ops.families.reducing import Reduce, ReduceMax, ReduceMean, ReduceSum, Softmax
from graphfold.ops.families.reshaping import Reshape
from graphfold.ops.families.selecting import AlongAxis
from graphfold.ops.op import Op, PartialShape
from graphfold.ops.params import Param

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


def _with(build: Builder, family: type[Op], x: Value, number: float) -> Value:
    assert x.dtype is not None
    return build.make(family, x, build.scalar(number, x.dtype))


def _is_precise(x: Value) -> bool:
    """In half precision a fused op keeps digits between its steps, which the formula would lose."""
    return x.dtype is not None and x.dtype.is_float and x.dtype.bits >= 32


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

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        x, slope = self.data
        if x.dtype is not None:
            yield [build.make(ew.Where, _with(build, ew.Less, x, 0), build.make(ew.Mul, x, slope), x)]
            below = build.make(ew.Mul, build.make(ew.Relu, build.make(ew.Neg, x)), slope)
            yield [build.make(ew.Sub, build.make(ew.Relu, x), below)]


class HardSigmoid(Unary):
    """clip(alpha * x + beta, 0, 1)"""

    alpha: Param[float]
    beta: Param[float]

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        if _is_precise(self.x):
            line = _with(build, ew.Add, _with(build, ew.Mul, self.x, self.alpha), self.beta)
            yield [build.native(Clamp).build(build, line, 0, 1)]


class HardSwish(Unary):
    """x * clip(x / 6 + 1/2, 0, 1)"""

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        if _is_precise(self.x):
            yield [build.make(ew.Mul, self.x, build.make(HardSigmoid, self.x, alpha=1 / 6, beta=0.5))]


class Gelu(Unary):
    approximation: Param[str]
    """Either "none" or "tanh"."""

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        """In the spellings that consumers recognize."""
        if not _is_precise(x := self.x):
            return
        if self.approximation == "none":
            gate = build.make(ew.Erf, _with(build, ew.Div, x, math.sqrt(2)))
        else:
            cubic = build.make(ew.Add, x, _with(build, ew.Mul, _with(build, ew.Pow, x, 3), 0.044715))
            gate = build.make(ew.Tanh, _with(build, ew.Mul, cubic, math.sqrt(2 / math.pi)))
        yield [build.make(ew.Mul, _with(build, ew.Mul, x, 0.5), _with(build, ew.Add, gate, 1))]


class Softplus(Unary):
    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        """max(x, 0) + log(1 + exp(-|x|)), which can't overflow."""
        if _is_precise(x := self.x):
            decay = build.make(ew.Exp, build.make(ew.Neg, build.make(ew.Abs, x)))
            yield [build.make(ew.Add, build.make(ew.Relu, x), build.make(Log, _with(build, ew.Add, decay, 1)))]


class Softsign(Unary):
    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        if _is_precise(x := self.x):
            yield [build.make(ew.Div, x, _with(build, ew.Add, build.make(ew.Abs, x), 1))]


class Mish(Unary):
    """x * tanh(softplus(x))"""

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        if _is_precise(x := self.x):
            yield [build.make(ew.Mul, x, build.make(ew.Tanh, build.make(Softplus, x)))]


# Norms


class _Norm(Reduce):
    """A sum of what `_term` makes of each element."""

    def _term(self, build: Builder) -> Value:
        return build.make(ew.Mul, self.x, self.x)

    def _of_total(self, build: Builder, total: Value) -> Value:
        return total

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        yield from super().decompositions(build)
        if self.reduced and _is_precise(self.x):
            total = build.make(ReduceSum, self._term(build), axes=self.reduced, keep_dims=self.keep_dims)
            yield [self._of_total(build, total)]


class ReduceL1(_Norm):
    def _term(self, build: Builder) -> Value:
        return build.make(ew.Abs, self.x)


class ReduceL2(_Norm):
    def _of_total(self, build: Builder, total: Value) -> Value:
        return build.make(ew.Sqrt, total)


class ReduceSumSquare(_Norm):
    pass


class LogSoftmax(AlongAxis):
    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        axis_map = self.axis_map()
        if axis_map is not None and _is_precise(self.x):
            over = {"axes": axis_map.worked, "keep_dims": True}
            shifted = build.make(ew.Sub, self.x, build.make(ReduceMax, self.x, **over))
            total = build.make(ReduceSum, build.make(ew.Exp, shifted), **over)
            yield [build.make(ew.Sub, shifted, build.make(Log, total))]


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

    def _standardized(self, build: Builder, x: Value, axes: Sequence[int]) -> Value:
        """In the spelling that consumers recognize."""
        over = {"axes": tuple(axes), "keep_dims": True}
        if self.takes_shift:
            x = build.make(ew.Sub, x, build.make(ReduceMean, x, **over))
        variance = build.make(ReduceMean, _with(build, ew.Pow, x, 2), **over)
        return build.make(ew.Div, x, build.make(ew.Sqrt, _with(build, ew.Add, variance, self.epsilon)))

    def _scaled(self, build: Builder, x: Value, trailing: int = 0) -> Value:
        """With the scale and the shift, behind whose axes `x` has so many more."""
        for family, slot in (ew.Mul, 1), (ew.Add, 2):
            if (parameter := self.operand(slot)) is not None:
                x = build.make(family, x, build.reshape(parameter, (-1, *[1] * trailing)) if trailing else parameter)
        return x


class TrailingNormalization(Normalization):
    """Takes its statistics over the axes from `axis` on."""

    axis: Param[int]

    @property
    def parameter_axes(self) -> range | None:
        rank = self.x.rank
        return None if rank is None else range(rank)[self.axis :]

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        axes, scale = self.parameter_axes, self.inputs[1]
        if not axes or scale.dtype is None or any(value.uses for value in self.outputs[1:]):
            return
        if self.takes_shift and self.operand(2) is None and scale.static_shape is not None:
            zeros = build.constant(np.zeros(scale.static_shape, scale.dtype.numpy))
            yield build.clone(self, [self.x, scale, zeros]).outputs
        if _is_precise(self.x) and scale.dtype is self.x.dtype:
            yield [self._scaled(build, self._standardized(build, self.x, range(-len(axes), 0)))]


class LayerNorm(TrailingNormalization):
    pass


class RMSNorm(TrailingNormalization):
    takes_shift = False


class InstanceNorm(Normalization):
    """Takes its statistics over the axes from 2 on. Axis 1 is the channels."""

    @property
    def parameter_axes(self) -> range:
        return range(1, 2)

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        yield build.clone(self, epsilon=self.epsilon).outputs
        rank = self.x.rank or 0
        if rank == 3:
            yield [build.squeeze(build.with_data(self, build.unsqueeze(self.x, [3])), [3])]
        if rank > 2 and _is_precise(self.x):
            yield [self._scaled(build, self._standardized(build, self.x, range(2, rank)), rank - 2)]


class GroupNorm(Normalization):
    """The same, with statistics that each group of neighbouring channels shares."""

    groups: Param[int]

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        shape = self.x.shape
        if shape is None or len(shape) < 2 or self.groups < 1 or self.parameter_axes is None or not _is_precise(self.x):
            return
        grouped = (shape[0], self.groups, dims.floor_div(shape[1], self.groups), dims.product(shape[2:]))
        there = build.native(Reshape).constant_target(shape, grouped)
        if there is not None:
            standardized = self._standardized(build, build.reshape(self.x, there), (2, 3))
            yield [self._scaled(build, reshaped_like(build, standardized, self.x), len(shape) - 2)]


class Attention(Op):
    """softmax(queries @ keys.T * scale) @ values, on tensors of batch, head, position and feature."""

    data_slots = slice(0, 3)
    scale: Param[float | None]

    @property
    def treats_queries_alike(self) -> bool:
        """A query's position matters only to the mask, which is its fourth input if it has one."""
        return False

    def _attended(self, build: Builder, queries: Value, keys: Value, values: Value, bias: Value | None) -> Value:
        width = (queries.shape or ())[-1]
        scale = self.scale if self.scale is not None else 1 / math.sqrt(cast(int, width))
        scores = _with(build, ew.Mul, build.make(MatMul, queries, build.transpose(keys, (0, 1, 3, 2))), scale)
        scores = scores if bias is None else build.make(ew.Add, scores, bias)
        return build.make(MatMul, build.make(Softmax, scores, axis=-1), values)
