"""Ops that compute each element from the elements at the same, broadcast, position."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from graphfold.ir import dims, dtypes
from graphfold.ir.dims import Dim
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import Value
from graphfold.ir.tensor import Tensor, deferred
from graphfold.ops.axes import AxisMap, span
from graphfold.ops.op import Op, PartialShape, entry_array

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder

type Kernel = Callable[..., Any]
_MAX_COEFFICIENT = 2**24
"""Sizes times more than this might wrap around, which polynomials don't."""


class Elementwise(Op):
    follows_types = True
    data_slots = slice(0, None)
    kernel: ClassVar[Kernel | None] = None
    """Computes it on arrays, or returns None for values on which runtimes disagree."""
    on_sizes: ClassVar[Kernel | None] = None
    """Computes one element from symbolic integers."""
    commutative: ClassVar[bool] = False

    @property
    def broadcasts(self) -> bool:
        """Every data input broadcasts against every other."""
        return True

    def infer_shape(self) -> PartialShape:
        shapes = [value.shape for value in self.data]
        if len(shapes) == 1:
            return shapes[0]
        return None if None in shapes else dims.broadcast_shapes(shapes)  # type: ignore[arg-type]

    def infer_entries(self) -> Sequence[Sequence[Dim | None]] | None:
        return self.map_entries(type(self).on_sizes)

    def map_entries(self, function: Kernel | None) -> Sequence[Sequence[Dim | None]] | None:
        if function is None:
            return None
        arrays = [entry_array(value) for value in self.data]
        if any(array is None for array in arrays):
            return None
        dtype = self.output.dtype
        rows = np.broadcast(*arrays)  # type: ignore[arg-type]
        return [[fitted(function(*row), dtype) if all(map(dims.is_bounded, row)) else None for row in rows]]

    def evaluate(self, *data: Array) -> Array | None:
        return self.apply(type(self).kernel, data)

    def apply(self, kernel: Kernel | None, data: Sequence[Array]) -> Array | None:
        dtype = self.output.dtype
        if kernel is None or dtype is None or not all(dtypes.of(array).native for array in data):
            return None
        result = kernel(*data)
        return None if result is None else np.asarray(result).astype(dtype.numpy, copy=False)

    def defer(self, *data: Tensor) -> Tensor | None:
        dtype, shape = self.output.dtype, self.output.static_shape
        # Only on floats is a kernel that works on one element sure to work on all.
        if dtype is None or shape is None or not (dtype.is_float and all(part.dtype.is_float for part in data)):
            return None
        if self.evaluate(*(np.ones(1, part.dtype.numpy) for part in data)) is None:
            return None

        def compute(box: tuple[slice, ...]) -> Array:
            result = self.evaluate(*(part.broadcast_region(box) for part in data))
            assert result is not None
            return result

        return deferred(dtype, shape, compute, data)

    def axis_map(self) -> AxisMap | None:
        rank = self.output.rank
        if rank is None or any(value.shape is None for value in self.data):
            return None
        labels = span(rank)
        inputs = [labels[rank - len(value.shape or ()) :] for value in self.data]
        return AxisMap(rank, inputs, [labels], broadcasts=True)

    def other(self, operand: Value) -> Value:
        """The operand of a binary op that is not this one."""
        a, b = self.data
        return b if a is operand else a


class Unary(Elementwise):
    """One data input. Any other input is a scalar parameter."""

    data_slots = slice(0, 1)


class Smooth(Unary):
    """Has no step, pole or edge of its domain, so it makes nothing large of a rounding error."""


class Predicate(Elementwise):
    def infer_dtype(self) -> DType:
        return dtypes.BOOL


def pointwise(kernel: Kernel | None = None, family: type[Elementwise] = Elementwise) -> type[Elementwise]:
    """The class of an elementwise op that no rule needs to know by name."""
    return family if kernel is None else type(family.__name__, (family,), {"kernel": kernel})


def fitted(entry: Dim | None, dtype: DType | None) -> Dim | None:
    """An integer as a tensor of this type holds it, or None if that is not certain."""
    if entry is None or dtype is None:
        return None
    if isinstance(entry, int):
        return int(entry) if -(2 ** (dtype.bits - 1)) <= entry < 2 ** (dtype.bits - 1) else None
    return entry if all(abs(factor) <= _MAX_COEFFICIENT for factor in entry.terms.values()) else None


def _variadic(function: Kernel) -> Kernel:
    return lambda *operands: reduce(function, operands)


def _on_floats(kernel: Kernel) -> Kernel:
    return lambda x: kernel(x) if x.dtype.kind == "f" else None


def _dividing(kernel: Kernel) -> Kernel:
    """Integer division by zero, and of the least integer by -1, is an error at run time."""

    def guarded(a: Array, b: Array) -> Any:
        if b.dtype.kind in "iu" and (not b.all() or ((a == np.iinfo(a.dtype).min) & (b == -1)).any()):
            return None
        return kernel(a, b)

    return guarded


def _truncating_divide(a: Array, b: Array) -> Any:
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


def _for_positive_divisor(function: Kernel, *, any_dividend: bool) -> Kernel:
    return lambda a, b: function(a, b) if dims.at_least(b, 1) and (any_dividend or dims.at_least(a, 0)) else None


# Arithmetic


class Add(Elementwise):
    kernel = _variadic(np.add)
    on_sizes = _variadic(operator.add)
    commutative = True


class Sub(Elementwise):
    kernel = np.subtract
    on_sizes = operator.sub

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        a, b = self.data
        if a.array is not None and a.array.dtype.kind == "f":
            yield [build.make(Add, build.make(Mul, b, build.constant(np.full_like(a.array, -1))), a)]


class Mul(Elementwise):
    kernel = np.multiply
    on_sizes = operator.mul
    commutative = True

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        """The other way round, or with a half moved from one factor to the other, which does not round."""
        yield [build.with_data(self, *self.data[::-1])]
        for x, halved in self.either_order():
            pair = halved.producer.split_constant() if halved.made_by(Mul) else None
            if pair is not None and pair[1].scalar == 0.5:
                yield [build.make(Mul, build.make(Mul, x, pair[1]), pair[0])]


class Div(Elementwise):
    """On integers it rounds toward zero."""

    kernel = _dividing(_truncating_divide)
    on_sizes = _for_positive_divisor(dims.floor_div, any_dividend=False)

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        a, b = self.data
        if a.shape == () and isinstance(a.scalar, float) and a.scalar == 1 and build.supports(Reciprocal, b.dtype):
            yield [build.make(Reciprocal, b)]


class FloorDiv(Elementwise):
    kernel = _dividing(lambda a, b: a // b if a.dtype.kind in "iu" else np.floor(a / b))
    on_sizes = _for_positive_divisor(dims.floor_div, any_dividend=True)


class FloorMod(Elementwise):
    """The result has the divisor's sign."""

    kernel = _dividing(lambda a, b: np.mod(a, b) if a.dtype.kind in "iu" else None)
    on_sizes = _for_positive_divisor(dims.floor_mod, any_dividend=True)


class TruncateMod(Elementwise):
    """The result has the dividend's sign."""

    kernel = _dividing(np.fmod)
    on_sizes = _for_positive_divisor(dims.floor_mod, any_dividend=False)


class Pow(Elementwise):
    @staticmethod
    def kernel(base: Array, exponent: Array) -> Any:
        if base.dtype.kind == "f":
            return np.power(base.astype(np.float64), exponent)
        # Runtimes go through doubles, so only results that a double holds are certain.
        exact = np.power(base.astype(np.float64), exponent.astype(np.float64))
        certain = base.dtype.kind in "iu" and (exact == np.round(exact)).all() and (np.abs(exact) < 2**31).all()
        return exact if certain else None

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        x, exponent = self.data
        if exponent.shape == () and exponent.scalar in (2, 3):
            square = build.make(Mul, x, x)
            yield [square if exponent.scalar == 2 else build.make(Mul, square, x)]


class _Extreme(Elementwise):
    commutative = True

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        yield [reduce(lambda a, b: build.with_data(self, a, b), self.data)]
        if self.x.dtype is not None and self.x.dtype.is_integer:
            yield [reduce(partial(self.of_integers, build), self.data)]

    @classmethod
    def of_integers(cls, build: Builder, a: Value, b: Value) -> Value:
        return build.make(Where, build.make(Less if issubclass(cls, Minimum) else Greater, a, b), a, b)


class Minimum(_Extreme):
    kernel = _variadic(np.minimum)
    on_sizes = _variadic(dims.minimum)


class Maximum(_Extreme):
    matches_relu: ClassVar[bool] = False
    """With 0 as its second operand, it does with -0 what the format's Relu does."""
    kernel = _variadic(np.maximum)
    on_sizes = _variadic(dims.maximum)


class Neg(Unary):
    kernel = np.negative
    on_sizes = operator.neg

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        if (dtype := self.x.dtype) is not None and dtype.is_float:
            yield [build.make(Mul, self.x, build.scalar(-1, dtype))]


class Abs(Unary):
    kernel = np.abs

    @staticmethod
    def on_sizes(size: Dim) -> Dim:
        return dims.maximum(size, -size)


class Square(Unary):
    kernel = np.square


class Sqrt(Unary):
    kernel = _on_floats(np.sqrt)


class Rsqrt(Unary):
    kernel = _on_floats(lambda x: 1 / np.sqrt(x))

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        yield [build.make(Reciprocal, build.make(Sqrt, self.x))]


class Reciprocal(Unary):
    kernel = _on_floats(np.reciprocal)

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        if (dtype := self.x.dtype) is not None and dtype.is_float:
            yield [build.make(Reciprocal, self.x)]  # A format may have two names for it.
            yield [build.make(Div, build.scalar(1, dtype), self.x)]


class Exp(Unary):
    kernel = np.exp


class Erf(Unary):
    kernel = _on_floats(np.vectorize(math.erf, otypes=[float]))


class Floor(Unary):
    kernel = np.floor


class Ceil(Unary):
    kernel = np.ceil


TRIGONOMETRY = {
    name: pointwise(getattr(np, name.replace("A", "arc").lower()), family)
    for family, names in [(Smooth, "Sin Cos Atan Sinh Cosh Asinh"), (Unary, "Tan Asin Acos Acosh Atanh")]
    for name in names.split()
}
"""By the names that both formats give them. No rule needs to tell them apart."""


# Activations


class Tanh(Unary):
    kernel = np.tanh


class Sigmoid(Unary):
    kernel = _on_floats(lambda x: 1 / (1 + np.exp(-x.astype(np.float64))))


class Relu(Unary):
    @staticmethod
    def kernel(x: Array) -> Array:
        return np.where(x < 0, 0, x)


class Clip(Unary):
    @property
    def limits(self) -> tuple[float, float] | None:
        """The least and the greatest result, infinite where there is no limit."""
        raise NotImplementedError

    def evaluate(self, *data: Array) -> Array | None:
        (x,) = data
        if self.limits is None or not dtypes.of(x).native:
            return None
        low, high = self.limits
        x = x if low == -math.inf else np.where(x < low, np.asarray(low, x.dtype), x)
        return x if high == math.inf else np.where(x > high, np.asarray(high, x.dtype), x)


# Comparison and logic


def as_numbers(build: Builder, flags: Sequence[Value]) -> list[Value]:
    return [build.make(Where, flag, *(build.scalar(number, dtypes.FLOAT32) for number in (1, 0))) for flag in flags]


def _is_a_number(build: Builder, x: Value) -> Iterator[Value]:
    if x.dtype is not None and x.dtype.is_float and x.dtype.native:
        yield build.make(Equal, x, x)
        yield build.make(LessOrEqual, x, build.scalar(math.inf, x.dtype))


def _at_most(build: Builder, a: Value, b: Value) -> Value:
    if a.dtype is not None and a.dtype.is_integer:
        return build.make(Not, build.make(Less, b, a))
    return build.make(Or, build.make(Less, a, b), build.make(Equal, a, b))  # A NaN is neither.


class Equal(Predicate):
    kernel = np.equal
    on_sizes = dims.equal
    commutative = True

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        a, b = self.data
        if a.dtype is dtypes.BOOL:
            yield [build.make(Equal, *as_numbers(build, self.data))]
        yield from ([test] for test in _is_a_number(build, a) if a is b)


class NotEqual(Predicate):
    kernel = np.not_equal
    commutative = True

    @staticmethod
    def on_sizes(a: Dim, b: Dim) -> Dim:
        return 1 - dims.equal(a, b)


class Less(Predicate):
    kernel = np.less
    on_sizes = dims.less


class Greater(Predicate):
    kernel = np.greater

    @staticmethod
    def on_sizes(a: Dim, b: Dim) -> Dim:
        return dims.less(b, a)


class LessOrEqual(Predicate):
    kernel = np.less_equal

    @staticmethod
    def on_sizes(a: Dim, b: Dim) -> Dim:
        return 1 - dims.less(b, a)

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        yield [_at_most(build, *self.data)]


class GreaterOrEqual(Predicate):
    kernel = np.greater_equal

    @staticmethod
    def on_sizes(a: Dim, b: Dim) -> Dim:
        return 1 - dims.less(a, b)

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        yield [_at_most(build, *reversed(self.data))]


class IsNaN(Predicate):
    kernel = np.isnan

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        yield from ([build.make(Not, test)] for test in _is_a_number(build, self.x))


class Not(Predicate):
    kernel = np.logical_not

    @staticmethod
    def on_sizes(flag: Dim) -> Dim:
        return 1 - flag


class And(Predicate):
    kernel = np.logical_and
    on_sizes = dims.minimum
    commutative = True

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        yield [build.make(Greater, build.make(Mul, *as_numbers(build, self.data)), build.scalar(0, dtypes.FLOAT32))]


class Or(Predicate):
    kernel = np.logical_or
    on_sizes = dims.maximum
    commutative = True

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        yield [build.make(Greater, build.make(Add, *as_numbers(build, self.data)), build.scalar(0, dtypes.FLOAT32))]


class Where(Elementwise):
    """Its data are the condition, the value where it holds, and the value where it doesn't."""

    kernel = staticmethod(np.where)
    on_sizes = dims.select

    def infer_dtype(self) -> DType | None:
        return self.inputs[1].dtype or self.inputs[2].dtype

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        test, then, otherwise = self.data
        yield [build.make(Where, build.make(Not, test), otherwise, then)]


class Identity(Unary):
    follows_types = False
    moves_data = True

    def forwarded(self, index: int) -> Value:
        return self.x

    def evaluate(self, *data: Array) -> Array:
        return data[0]

    def defer(self, *data: Tensor) -> Tensor:
        return data[0]


class Dropout(Op):
    """Random in training, so it is never folded or shared. Its second output is the mask."""

    pure = False

    @property
    def is_inference(self) -> bool:
        raise NotImplementedError


class BiasAdd(Add):
    """Adds a vector along the last axis. A format may have an op for this that runtimes fuse."""

    @property
    def broadcasts(self) -> bool:
        return False
