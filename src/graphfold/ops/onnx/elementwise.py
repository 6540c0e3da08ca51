"""ONNX's elementwise ops and casts."""

import math
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING

import numpy as np

from graphfold.ir import dtypes
from graphfold.ir.dims import Dim
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import Node, Value
from graphfold.ops.axes import AxisMap, same_axes
from graphfold.ops.families import casts
from graphfold.ops.families import elementwise as family
from graphfold.ops.families.elementwise import Elementwise, Predicate, Unary, pointwise
from graphfold.ops.onnx.types import TypeAttr
from graphfold.ops.op import TensorType
from graphfold.ops.params import Param

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class Cast(casts.Cast):
    to = TypeAttr("to")


class _TypeOfSecondInput(Param[DType | None]):
    def read(self, node: Node) -> DType | None:
        return node.inputs[1].dtype


class CastLike(casts.Cast):
    to = _TypeOfSecondInput()


class BitCast(casts.Bitcast):
    to = TypeAttr("to")


class Clip(family.Clip):
    @property
    def limits(self) -> tuple[float, float] | None:
        if self.version < 11:
            largest = float(np.finfo(np.float32).max)
            return self.attrs.get("min", -largest), self.attrs.get("max", largest)
        dtype = self.x.dtype
        if dtype is None or not dtype.native:
            return None
        # Without a limit, the standard clips infinity to the largest finite number.
        largest = float(np.finfo(dtype.numpy).max) if dtype.is_float else math.inf
        low, high = self.operand(1), self.operand(2)
        limits = -largest if low is None else low.scalar, largest if high is None else high.scalar
        return None if None in limits or math.isnan(limits[0]) or math.isnan(limits[1]) else limits

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        if self.version < 11 or (dtype := (x := self.x).dtype) is None or not dtype.native:
            return
        for extreme, limit, sign in (family.Maximum, self.operand(1), -1), (family.Minimum, self.operand(2), 1):
            if dtype.is_float:
                x = build.make(extreme, x, limit or build.scalar(sign * float(np.finfo(dtype.numpy).max), dtype))
            elif limit is not None:
                x = extreme.of_integers(build, x, limit)
        yield [x]


class Mod(Elementwise):
    def _meaning(self) -> type[Elementwise]:
        return family.TruncateMod if self.attrs.get("fmod", 0) else family.FloorMod

    def infer_entries(self) -> Sequence[Sequence[Dim | None]] | None:
        return self.map_entries(self._meaning().on_sizes)

    def evaluate(self, *data: Array) -> Array | None:
        if data[0].dtype.kind in "iu" and self.attrs.get("fmod", 0) and (np.abs(data[0]) >= 2**53).any():
            return None  # ONNX Runtime goes through doubles.
        return self.apply(self._meaning().kernel, data)


class Dropout(family.Dropout):
    @property
    def is_inference(self) -> bool:
        training = self.operand(2)
        drops_nothing = (ratio := self.operand(1)) is not None and ratio.scalar == 0
        return training is None or training.ints == (0,) or drops_nothing

    def infer(self) -> Sequence[TensorType]:
        return [(self.x.dtype, self.x.shape), (dtypes.BOOL if self.version >= 10 else self.x.dtype, self.x.shape)]

    def axis_map(self) -> AxisMap | None:
        """In training, a seed decides which positions are dropped."""
        return same_axes(self.x.rank, outputs=2) if self.x.rank is not None and self.is_inference else None


def _total(*operands: Array) -> Array:
    """A partial sum may be too large for float16 where the result is not."""
    return reduce(np.add, map(widened, operands))


class Sum(family.Add):
    kernel = staticmethod(_total)


class Mean(Elementwise):
    @staticmethod
    def kernel(*operands: Array) -> Array:
        return _total(*operands) / len(operands)

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        if (dtype := self.x.dtype) is dtypes.FLOAT32:
            yield [
                build.make(
                    family.Div, reduce(partial(build.make, family.Add), self.data), build.scalar(len(self.data), dtype)
                )
            ]


class Swish(family.Smooth):
    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        if (dtype := self.x.dtype) is dtypes.FLOAT32:
            scaled = build.make(family.Mul, self.x, build.scalar(self.attrs.get("alpha", 1), dtype))
            yield [build.make(family.Mul, self.x, build.make(family.Sigmoid, scaled))]


class IsInf(Predicate):
    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        above, below = (self.attrs.get(f"detect_{sign}", 1) for sign in ("positive", "negative"))
        if (dtype := self.x.dtype) is dtypes.FLOAT32 and (above or below):
            x = build.make(family.Abs if above else family.Neg, self.x) if below else self.x
            yield [build.make(family.Greater, x, build.scalar(float(np.finfo(np.float32).max), dtype))]


class Xor(Predicate):
    kernel = np.logical_xor

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        yield [build.make(family.Not, build.make(family.Equal, *family.as_numbers(build, self.data)))]


def widened(array: Array) -> Array:
    """In the type that runtimes compute it in."""
    return array.astype(np.float32) if array.dtype == np.float16 else array


def _unary(kernel: family.Kernel | None = None) -> type[Elementwise]:
    return pointwise(kernel, Unary)


TABLE: dict[str, type[Node]] = {
    "Identity": family.Identity,
    "Cast": Cast,
    "CastLike": CastLike,
    "BitCast": BitCast,
    "Dropout": Dropout,
    # Arithmetic
    "Add": family.Add,
    "Sum": Sum,
    "Sub": family.Sub,
    "Mul": family.Mul,
    "Div": family.Div,
    "Mod": Mod,
    "Pow": family.Pow,
    "Min": family.Minimum,
    "Max": family.Maximum,
    "Mean": Mean,
    "Neg": family.Neg,
    "Abs": family.Abs,
    "Sqrt": family.Sqrt,
    "Reciprocal": family.Reciprocal,
    "Exp": family.Exp,
    "Erf": family.Erf,
    "Floor": family.Floor,
    "Ceil": family.Ceil,
    "Sign": _unary(),
    **family.TRIGONOMETRY,
    # Activations
    "Relu": family.Relu,
    "Tanh": family.Tanh,
    "Sigmoid": family.Sigmoid,
    "Swish": Swish,
    **dict.fromkeys("Celu Elu Selu".split(), family.Smooth),
    **dict.fromkeys("Shrink ThresholdedRelu".split(), Unary),
    # Comparison and logic
    "Equal": family.Equal,
    "Less": family.Less,
    "LessOrEqual": family.LessOrEqual,
    "Greater": family.Greater,
    "GreaterOrEqual": family.GreaterOrEqual,
    "IsNaN": family.IsNaN,
    "IsInf": IsInf,
    "Not": family.Not,
    "And": family.And,
    "Or": family.Or,
    "Xor": Xor,
    "Where": family.Where,
    "BitwiseNot": _unary(np.invert),
    "BitwiseAnd": pointwise(np.bitwise_and),
    "BitwiseOr": pointwise(np.bitwise_or),
    "BitwiseXor": pointwise(np.bitwise_xor),
    "BitShift": Elementwise,
}
