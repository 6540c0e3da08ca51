"""Proved bounds on the elements of a value: `Ranges().of(value)`.

They hold on every input, for every element that is not NaN, and however a runtime rounds. What is
not understood has the range of its type.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from graphfold.ir import dims
from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Value
from graphfold.ir.memo import Memo
from graphfold.ir.tensor import Tensor
from graphfold.ops.families import elementwise as ew
from graphfold.ops.families import fused
from graphfold.ops.families.casts import Cast
from graphfold.ops.families.reducing import Softmax
from graphfold.ops.families.reshaping import Reshaping, Transpose
from graphfold.ops.families.selecting import Concat, Expand, Gather, Split, Stack, Tile, Unstack
from graphfold.ops.families.slicing import Slice

_INF = math.inf
_SLACK = 2.0**-10
"""The share by which a computed float may be off: one step of float16, which also covers approximate kernels."""
_COARSE_SLACK = 2.0**-7


class Interval(NamedTuple):
    """Both ends belong to it, and may be infinite."""

    low: float = -_INF
    high: float = _INF

    @staticmethod
    def of_type(dtype: DType | None) -> Interval:
        if dtype is not None and dtype.kind == "int":
            return Interval(-(2 ** (dtype.bits - 1)), 2 ** (dtype.bits - 1) - 1)
        if dtype is not None and dtype.kind in ("uint", "bool"):
            return Interval(0, 2**dtype.bits - 1 if dtype.is_integer else 1)
        return Interval()

    @property
    def peak(self) -> float:
        return max(-self.low, self.high)

    def lies_in(self, other: Interval) -> bool:
        return other.low <= self.low and self.high <= other.high

    def gap_to(self, other: Interval) -> float:
        """0 if the two meet."""
        return max(0, self.low - other.high, other.low - self.high)


class Ranges:
    """Remembers its answers, so that all questions together visit each value once."""

    def __init__(self) -> None:
        self._known: dict[Value, Interval] = {}

    def of(self, value: Value) -> Interval:
        known, pending = self._known, [value]
        while value not in known:
            top = pending[-1]
            operands = _operands(top)
            if missing := [x for x in operands if x not in known]:
                pending += missing
            elif pending.pop() not in known:
                known[top] = _interval(top, [known[x] for x in operands])
        return known[value]


def _operands(value: Value) -> Sequence[Value]:
    """No op that is followed closes a loop."""
    node: Any = value.producer
    is_followed = value.tensor is None and not value.entries and _TRANSFERS[type(node)] is not None
    return node.data if is_followed else ()


def _interval(value: Value, operands: Sequence[Interval]) -> Interval:
    dtype, whole = value.dtype, Interval.of_type(value.dtype)
    if dtype is None or not (dtype.is_integer or (dtype.is_float and dtype.bits >= 16) or dtype.kind == "bool"):
        return whole
    if value.tensor is not None:
        return _of_tensor(value.tensor) or whole
    if value.entries:
        found = _hull(*(Interval(*dims.bounds(entry)) for entry in value.entries))
    elif (transfer := _TRANSFERS[type(value.producer)]) is not None:
        found = transfer(value.producer, *operands)
    else:
        return whole
    if dtype.is_float:  # Past the largest number comes infinity.
        largest = 65504.0 if dtype.bits == 16 and dtype.native else 3.38e38
        found = Interval(
            -_INF if found.low < -largest else min(found.low, largest),
            _INF if found.high > largest else max(found.high, -largest),
        )
    return found if found.low <= found.high and found.lies_in(whole) else whole  # An integer wraps around.


def _of_tensor(tensor: Tensor) -> Interval | None:
    if not tensor.size or tensor.is_vast:
        return None
    number = float if tensor.dtype.is_float else int
    pieces = [Interval(number(piece.min()), number(piece.max())) for piece in tensor.pieces()]
    return _hull(*pieces) if all(piece.low <= piece.high for piece in pieces) else None


def _hull(*parts: Interval) -> Interval:
    return Interval(min(part.low for part in parts), max(part.high for part in parts))


def _rounded(node: Any, x: Interval) -> Interval:
    """Rounding keeps the sign, though what is tiny may become 0."""
    dtype = node.output.dtype
    if not dtype.is_float:
        return x
    slack, tiny = _SLACK if dtype.native else _COARSE_SLACK, 2.0**-14 if dtype.bits == 16 else 2.0**-126

    def lowered(bound: float) -> float:
        if bound < 0:
            return min(bound * (1 + slack), -tiny)
        return 0.0 if bound < tiny else bound * (1 - slack)

    return Interval(lowered(x.low), -lowered(-x.high))


def _negated(x: Interval) -> Interval:
    return Interval(-x.high, -x.low)


def _magnitude(x: Interval) -> Interval:
    return Interval(max(0, x.low, -x.high), x.peak)


def _sum(node: Any, *terms: Interval) -> Interval:
    """The slack is that of the terms, so that it outlasts a cancellation."""
    terms = tuple(_rounded(node, term) for term in terms)
    return Interval(sum(term.low for term in terms), sum(term.high for term in terms))


def _product(node: Any, a: Interval, b: Interval) -> Interval:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return _rounded(node, Interval(min(corners), max(corners)))


def _square(node: Any, x: Interval) -> Interval:
    return _product(node, _magnitude(x), _magnitude(x))


def _times(node: ew.Mul, a: Interval, b: Interval) -> Interval:
    return _square(node, a) if node.inputs[0] is node.inputs[1] else _product(node, a, b)


def _quotient(node: Any, a: Interval, b: Interval) -> Interval:
    if b.low <= 0 <= b.high or not node.output.dtype.is_float:
        return Interval()
    return _product(node, a, Interval(1 / b.high, 1 / b.low))


def _clipped(node: ew.Clip, x: Interval) -> Interval:
    limits = node.limits
    if limits is None or limits[0] > limits[1]:
        return Interval()
    return Interval(*(min(max(bound, limits[0]), limits[1]) for bound in x))


def _cast(node: Any, x: Interval) -> Interval:
    if node.to.is_float:
        return _rounded(node, x)
    return x if node.to.is_integer and node.x.dtype is not None and not node.x.dtype.is_float else Interval()


def _extreme(choose: Callable[[float, float], float]) -> Transfer:
    """Some runtimes give the other operand for a NaN, so only the bounds of a constant are sure to bind."""

    def transfer(node: Any, *operands: Interval) -> Interval:
        limits = [x for x, value in zip(operands, node.data, strict=True) if value.tensor is not None]
        finite = [x for x in limits if x.peak < _INF]
        return reduce(lambda a, b: Interval(choose(a.low, b.low), choose(a.high, b.high)), finite, _hull(*operands))

    return transfer


def _rising(function: Callable[[float], float]) -> Transfer:
    return lambda node, x: _rounded(node, Interval(function(x.low), function(x.high)))


def _within(low: float, high: float) -> Transfer:
    """An approximate kernel may overshoot."""
    return lambda node, *_: _rounded(node, Interval(low, high))


type Transfer = Callable[..., Interval]
"""From a node and the ranges of its data, the range of its results."""

_BY_FAMILY: dict[Any, Transfer] = {
    (ew.Identity, Reshaping, Transpose, Slice, Concat, Split, Stack, Unstack, Expand, Tile): lambda _, *xs: _hull(*xs),
    Gather: lambda node, x, *_: x if node.wraps else _hull(x, Interval(0, 0)),
    ew.Where: lambda _, condition, a, b: _hull(a, b),
    ew.Add: _sum,
    ew.Sub: lambda node, a, b: _sum(node, a, _negated(b)),
    ew.Mul: _times,
    ew.Div: _quotient,
    ew.Reciprocal: lambda node, x: _quotient(node, Interval(1, 1), x),
    ew.Square: _square,
    ew.Neg: lambda _, x: _negated(x),
    ew.Abs: lambda _, x: _magnitude(x),
    ew.Relu: lambda _, x: Interval(max(x.low, 0), max(x.high, 0)),
    ew.Clip: _clipped,
    ew.Minimum: _extreme(min),
    ew.Maximum: _extreme(max),
    ew.Sqrt: _rising(lambda x: math.sqrt(max(x, 0))),
    ew.Exp: _rising(lambda x: math.exp(x) if x < 88 else _INF),
    (ew.Tanh, ew.Erf, fused.Softsign): _within(-1, 1),
    (ew.Sigmoid, fused.HardSigmoid, Softmax): _within(0, 1),
    (fused.Softplus, fused.SquaredDifference): _within(0, _INF),
    Cast: _cast,
}
_TRANSFERS = Memo[type, Transfer | None](
    lambda kind: next((transfer for family, transfer in _BY_FAMILY.items() if issubclass(kind, family)), None)
)
