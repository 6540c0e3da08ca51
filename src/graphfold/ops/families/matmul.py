"""Matrix products."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from graphfold.ir import dims
from graphfold.ir.dims import Dim, Shape
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Value
from graphfold.ops.axes import AxisMap, Order, span
from graphfold.ops.op import Op, PartialShape
from graphfold.ops.params import Fixed, Param

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


def product_shape(a: Shape | None, b: Shape | None) -> Shape | None:
    if a is None or b is None:
        return None
    return (*dims.broadcast_shapes([a[:-2], b[:-2]]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


def product_work(a: Value, result: Value, inner: int = -1) -> Sequence[Shape]:
    """The multiply-adds of a product that sums over this axis of `a`."""
    return () if not a.shape or result.shape is None else [(*result.shape, a.shape[inner])]


def product_axes(rank: int, *, may_swap: bool = True) -> AxisMap:
    """The map of a @ b with operands of one rank. Batch axes come in any order, and (a @ b)' = b' @ a'."""
    *batch, rows, inner, columns = span(rank + 1)
    forms = [(rows, inner, columns), *[(columns, inner, rows)] * may_swap]
    operands = [(*batch, rows, inner), (*batch, inner, columns)]
    return AxisMap(rank + 1, operands, [(*batch, rows, columns)], accepts=lambda order: order[-3:] in forms)


def swaps_operands(order: Order) -> bool:
    """Whether a product in this order of its `product_axes` is b' @ a'."""
    return order[-1] != len(order) - 1


def _swapped(shape: Shape | None) -> Shape | None:
    return shape and (*shape[:-2], shape[-1], shape[-2])


class MatMul(Op):
    """NumPy's matmul, of operands whose last two axes may be swapped first."""

    data_slots = slice(0, 2)
    follows_types = True
    transpose_a: Param[Any] = Fixed(False)
    transpose_b: Param[Any] = Fixed(False)

    @property
    def has_flags(self) -> bool:
        return not isinstance(type(self).transpose_a, Fixed)

    def can_take_flags(self, build: Builder) -> bool:
        """Whether `with_flags` works, perhaps with another op."""
        return self.has_flags

    def with_flags(self, build: Builder, inputs: Sequence[Value], transpose_a: bool, transpose_b: bool) -> Value:
        return build.clone(self, inputs, transpose_a=transpose_a, transpose_b=transpose_b).output

    def infer_shape(self) -> PartialShape:
        a, b = (value.shape for value in self.data)
        return product_shape(_swapped(a) if self.transpose_a else a, _swapped(b) if self.transpose_b else b)

    def multiply_adds(self) -> Sequence[Shape]:
        return product_work(self.x, self.output, -2 if self.transpose_a and self.x.rank != 1 else -1)

    def evaluate(self, *data: Array) -> Array | None:
        a, b = data
        if a.dtype.kind not in "iuf":
            return None
        a, b = (x.swapaxes(-1, -2) if swap else x for x, swap in ((a, self.transpose_a), (b, self.transpose_b)))
        return np.asarray(a @ b)


class Gemm(MatMul):
    """alpha * a @ b + beta * bias, on matrices."""

    alpha: Param[float]
    beta: Param[float]

    @property
    def bias(self) -> Value | None:
        return self.operand(2)


class Einsum(Op):
    data_slots = slice(0, None)
    equation: Param[str]

    @property
    def terms(self) -> list[list[str]] | None:
        """The names of the axes of each input, then of the output. Digits name those of an ellipsis, from its end."""
        ranks = [value.rank for value in self.data if value.rank is not None]
        if len(ranks) < len(self.data):
            return None
        given, arrow, result = self.equation.replace(" ", "").replace("...", ".").partition("->")
        terms = given.split(",")
        hidden = [rank - len(term) + 1 if "." in term else 0 for term, rank in zip(terms, ranks, strict=True)]
        if not arrow:
            result = "." + "".join(sorted(name for name in given if name.isalpha() and given.count(name) == 1))
        return [_spelt_out(term, count) for term, count in zip([*terms, result], [*hidden, max(hidden)], strict=True)]

    def _sizes(self, terms: list[list[str]]) -> dict[str, Dim]:
        sizes: dict[str, Dim] = {}
        for term, value in zip(terms, self.data, strict=False):
            for name, size in zip(term, value.shape or (), strict=True):
                sizes[name] = dims.broadcast(sizes.get(name, 1), size)
        return sizes

    def infer_shape(self) -> PartialShape:
        terms = self.terms
        return None if terms is None else [self._sizes(terms)[name] for name in terms[-1]]

    def multiply_adds(self) -> Sequence[Shape]:
        terms = self.terms if len(self.data) > 1 and self.output.shape is not None else None
        return () if terms is None else [tuple(self._sizes(terms).values())]

    def evaluate(self, *data: Array) -> Array | None:
        if data[0].dtype.kind not in "iuf" or data[0].dtype.itemsize < 4:
            return None
        return np.asarray(np.einsum(self.equation, *data, optimize=True))


def _spelt_out(term: str, hidden: int) -> list[str]:
    before, ellipsis, after = term.partition(".")
    return [*before, *(map(str, reversed(range(hidden))) if ellipsis else ()), *after]
