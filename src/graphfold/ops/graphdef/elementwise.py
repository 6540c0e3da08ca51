"""TensorFlow's elementwise ops and casts."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from graphfold.ir import dtypes
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import Node, Value
from graphfold.ops.families import casts, fused
from graphfold.ops.families import elementwise as family
from graphfold.ops.families.elementwise import Elementwise, Kernel, Predicate, Unary, pointwise
from graphfold.ops.families.reshaping import through_matrix
from graphfold.ops.graphdef.base import Respelled, Stated, TypeAttr, Varying
from graphfold.ops.graphdef.long_tail import Pure, SameShape
from graphfold.ops.op import Op, PartialShape
from graphfold.ops.params import RealAttr

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class Cast(casts.Cast):
    to = TypeAttr("DstT")

    @property
    def is_plain(self) -> bool:
        return not self.attrs.get("Truncate", False)


class Bitcast(casts.Bitcast):
    to = TypeAttr("type")


class EnsureShape(Op):
    """Fails unless its input has the stated shape."""

    def infer_shape(self) -> PartialShape:
        stated, shape = self.attrs.get("shape"), self.x.shape
        if stated is None:
            return shape
        return [own if size < 0 else size for size, own in zip(stated, shape or [None] * len(stated), strict=True)]

    def forwarded(self, index: int) -> Value | None:
        shape = self.infer_shape()
        return self.x if shape is None or tuple(shape) == self.x.shape else None


class AddV2(family.Add):
    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        a, b = self.data
        if (pair := self.split_constant()) is not None:
            yield from shifts_behind_scale(build, self, *pair)
        elif a.shape is not None and a.shape == b.shape:
            yield [build.make(build.dialect.table["AddN"], a, b)]  # type: ignore[arg-type]


def shifts_behind_scale(build: Builder, node: Op, x: Value, shift: Value, sign: int = 1) -> Iterator[Sequence[Value]]:
    """x * 1 + shift, for a consumer that has a shift only as part of a scale, and perhaps only on a matrix."""
    array = np.asarray(shift.array)

    def shifted(rows: Value) -> Value:
        scaled = build.make(family.Mul, rows, build.constant(np.ones_like(array)))
        return build.make(Add, scaled, build.constant(array if sign > 0 else -array))

    if array.dtype.kind == "f" and (array.ndim == 1 or shift.is_small_constant):
        yield [shifted(x)]
        if x is node.x and array.ndim == 1 and x.shape == node.output.shape:
            yield from through_matrix(build, node, shifted)


class Sub(family.Sub):
    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        yield from super().decompositions(build)
        if self.inputs[1].tensor is not None:
            yield from shifts_behind_scale(build, self, self.x, self.inputs[1], -1)


class Mul(family.Mul):
    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        x, factors = self.data
        if factors.rank == 1 and x.shape == self.output.shape:
            yield from through_matrix(build, self, lambda rows: build.with_data(self, rows, factors))


class Add(Varying, AddV2):
    def variant(self) -> type[Op] | None:
        return Elementwise if self.attrs.get("T") is dtypes.STRING else None  # It joins strings, in order.


class RealDiv(Respelled, family.Div):
    def respell(self) -> None:
        if self.x.dtype is not None and self.x.dtype.is_integer:
            self.become("Div", family.Div)


class _Comparison(Varying):
    def variant(self) -> type[Op] | None:
        # Without the error, shapes that don't broadcast give a scalar.
        return None if self.attrs.get("incompatible_shape_error", True) or self._surely_broadcasts() else Pure

    def _surely_broadcasts(self) -> bool:
        a, b = (value.shape for value in self.inputs)
        return () in (a, b) or (a is not None and a == b)


class Equal(_Comparison, family.Equal):
    pass


class NotEqual(_Comparison, family.NotEqual):
    pass


class Relu(family.Relu):
    @staticmethod
    def kernel(x: Array) -> Array:
        return np.where(x <= 0, 0, x)  # -0 becomes +0.


class Relu6(fused.Relu6):
    def evaluate(self, *data: Array) -> Array | None:
        return self.apply(lambda x: np.minimum(Relu.kernel(x), 6), data)


class ClipByValue(Varying, fused.Clamp):
    @classmethod
    def build(cls, build: Builder, x: Value, low: float, high: float) -> Value:
        assert x.dtype is not None
        return build.make(ClipByValue, x, build.scalar(low, x.dtype), build.scalar(high, x.dtype))

    def variant(self) -> type[Op] | None:
        return None if self.inputs[1].rank == self.inputs[2].rank == 0 else SameShape

    @property
    def limits(self) -> tuple[float, float] | None:
        low, high = self.inputs[1].scalar, self.inputs[2].scalar
        return (low, high) if isinstance(low, (int, float)) and isinstance(high, (int, float)) and low <= high else None

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        if self.limits is not None:
            yield [build.make(Maximum, build.make(Minimum, self.x, self.inputs[2]), self.inputs[1])]


class _Slope(Stated[float], RealAttr):
    pass


class Erfc(family.Smooth):
    kernel = np.vectorize(math.erfc, otypes=[float])


class _Limited(Elementwise):
    """Minimum or Maximum."""

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        x, bound = self.split_constant() or (self.x, self.x)
        if bound.shape == () and isinstance(number := bound.scalar, float) and not math.isnan(number):
            limits = (number, math.inf) if isinstance(self, family.Maximum) else (-math.inf, number)
            yield [ClipByValue.build(build, x, *limits)]


class Minimum(_Limited, family.Minimum):
    pass


class Maximum(_Limited, family.Maximum):
    matches_relu = True


class SquaredDifference(fused.SquaredDifference):
    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        yield [build.make(family.Square, build.make(family.Sub, *self.data))]


class LeakyRelu(fused.LeakyRelu):
    alpha = _Slope("alpha", 0.2)

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        yield [build.clone(self, alpha=self.alpha).output]

    def evaluate(self, *data: Array) -> Array | None:
        return self.apply(lambda x: np.where(x > 0, x, x * x.dtype.type(self.alpha)), data)


class _Retyped(Elementwise):
    """Its result has the type that an attribute states."""

    def infer_dtype(self) -> DType | None:
        dtype: DType | None = self.attrs.get("Tout")
        return dtype


def _real(kernel: Kernel) -> Kernel:
    """On branch cuts and at infinity, libraries differ in complex functions."""
    return lambda *operands: kernel(*operands) if operands[0].dtype.kind != "c" else None


def _unary(kernel: Kernel) -> type[Elementwise]:
    return pointwise(_real(kernel), Unary)


def _in_double(kernel: Kernel, kind: type[Unary] = family.Smooth) -> type[Elementwise]:
    return pointwise(lambda x: kernel(x.astype(np.float64)), kind)


def _truncate_divide(a: Array, b: Array) -> Any:
    assert family.Div.kernel is not None
    return np.trunc(a / b) if a.dtype.kind == "f" else family.Div.kernel(a, b)


def _selu(x: Array) -> Any:
    return 1.0507009873554805 * np.where(x < 0, 1.6732632423543772 * np.expm1(x), x)


TABLE: dict[str, type[Node]] = {
    **dict.fromkeys("Identity StopGradient PreventGradient Snapshot".split(), family.Identity),
    "EnsureShape": EnsureShape,
    "Cast": Cast,
    "Bitcast": Bitcast,
    # Arithmetic
    "Add": Add,
    "AddV2": AddV2,
    "Sub": Sub,
    "Mul": Mul,
    "RealDiv": RealDiv,
    "Div": family.Div,
    "FloorDiv": family.FloorDiv,
    "FloorMod": family.FloorMod,
    "TruncateDiv": pointwise(_real(_truncate_divide)),
    "TruncateMod": family.TruncateMod,
    "Mod": family.TruncateMod,
    "DivNoNan": pointwise(_real(lambda a, b: np.where(b == 0, 0, a / b))),
    "MulNoNan": pointwise(_real(lambda a, b: np.where(b == 0, 0, a * b))),
    "SquaredDifference": SquaredDifference,
    "Pow": family.Pow,
    "Minimum": Minimum,
    "Maximum": Maximum,
    "Atan2": pointwise(np.arctan2),
    **dict.fromkeys("Igamma Igammac NextAfter Polygamma Xdivy Xlog1py Xlogy Zeta".split(), Elementwise),
    **dict.fromkeys("Angle Complex ComplexAbs Imag Real".split(), _Retyped),
    "Neg": family.Neg,
    "Abs": family.Abs,
    "Square": family.Square,
    "Sqrt": family.Sqrt,
    "Rsqrt": family.Rsqrt,
    "Reciprocal": family.Reciprocal,
    "Inv": family.Reciprocal,
    "Exp": family.Exp,
    "Erf": family.Erf,
    "Erfc": Erfc,
    "Floor": family.Floor,
    "Ceil": family.Ceil,
    "Round": _unary(lambda x: np.rint(x) if x.dtype.kind == "f" else x),
    "Rint": _unary(np.rint),
    "Sign": _unary(np.sign),
    "Conj": pointwise(np.conj, Unary),
    "Expm1": pointwise(_real(np.expm1), family.Smooth),
    "Log": fused.Log,
    "Log1p": _unary(np.log1p),
    **family.TRIGONOMETRY,
    **dict.fromkeys("BesselI0 BesselI0e BesselI1 BesselI1e Digamma Erfinv Lgamma Ndtri".split(), Unary),
    # Activations
    "Relu": Relu,
    "ClipByValue": ClipByValue,
    "Relu6": Relu6,
    "LeakyRelu": LeakyRelu,
    "Tanh": family.Tanh,
    "Sigmoid": family.Sigmoid,
    "Elu": _in_double(lambda x: np.where(x < 0, np.expm1(x), x)),
    "Selu": _in_double(_selu),
    "Softplus": _in_double(lambda x: np.logaddexp(x, 0), fused.Softplus),
    "Softsign": _in_double(lambda x: x / (1 + np.abs(x)), fused.Softsign),
    # Comparison and logic
    "Equal": Equal,
    "NotEqual": NotEqual,
    "Less": family.Less,
    "LessEqual": family.LessOrEqual,
    "Greater": family.Greater,
    "GreaterEqual": family.GreaterOrEqual,
    "IsNan": family.IsNaN,
    "IsInf": pointwise(np.isinf, Predicate),
    "IsFinite": pointwise(np.isfinite, Predicate),
    "LogicalNot": family.Not,
    "LogicalAnd": family.And,
    "LogicalOr": family.Or,
    "SelectV2": family.Where,
    "Invert": _unary(np.invert),
    "BitwiseAnd": pointwise(np.bitwise_and),
    "BitwiseOr": pointwise(np.bitwise_or),
    "BitwiseXor": pointwise(np.bitwise_xor),
    "LeftShift": Elementwise,
    "RightShift": Elementwise,
}
