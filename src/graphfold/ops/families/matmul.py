"""Matrix products."""

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from graphfold.ir import dims
from graphfold.ir.dims import Dim, Shape
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Value
from graphfold.ops.axes import AxisMap, Order, span
from graphfold.ops.families.elementwise import Add, Mul
from graphfold.ops.families.reshaping import Reshape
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

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        a, b = self.data
        if b.rank == 1 and a.rank and not (self.transpose_a or self.transpose_b):
            yield [build.squeeze(build.make(MatMul, a, build.unsqueeze(b, [1])), [a.rank - 1])]


class Gemm(MatMul):
    """alpha * a @ b + beta * bias, on matrices."""

    alpha: Param[float]
    beta: Param[float]

    @property
    def bias(self) -> Value | None:
        return self.operand(2)

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        flagged = zip(self.data, (self.transpose_a, self.transpose_b), strict=True)
        if (dtype := self.x.dtype) is None or not dtype.is_float:
            return

        def scaled(x: Value, factor: float) -> Value:
            return x if factor == 1 else build.make(Mul, x, build.scalar(factor, dtype))

        y = scaled(build.make(MatMul, *(build.transpose(x, (1, 0)) if flag else x for x, flag in flagged)), self.alpha)
        yield [y if self.bias is None or not self.beta else build.make(Add, y, scaled(self.bias, self.beta))]


class PackedMatMul(Op):
    """The product of its first input's rows with a matrix that it keeps in a form of its own."""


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

    @property
    def factors(self) -> list[tuple[Value, bool]] | None:
        """The operands of the MatMul that it is, each with whether its last two axes must be swapped first."""
        terms = self.terms
        if terms is None or len(terms) != 3 or min(map(len, terms)) < 2 or self.output.shape is None:
            return None
        *batch, rows, columns = terms[2]
        summed = {*terms[0], *terms[1]} - {*terms[2]}
        if len(summed) != 1 or not all(batch[len(batch) + 2 - len(term) :] == term[:-2] for term in terms[:2]):
            return None
        (inner,) = summed
        for (left, a), (right, b) in itertools.permutations(zip(terms, self.data, strict=False)):
            if ({*left[-2:]}, {*right[-2:]}) == ({rows, inner}, {inner, columns}) and a.shape and b.shape:
                # Unlike a MatMul, it would broadcast the axis that it sums over.
                is_equal = a.shape[left.index(inner)] == b.shape[right.index(inner)]
                return [(a, left[-1] == rows), (b, right[-1] == inner)] if is_equal else None
        return None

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

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        """Of two tensors, where each axis of one is also the other's or the result's, it is one batched product."""
        terms = self.terms
        if terms is None or len(terms) != 3 or any(len({*term}) < len(term) for term in terms):
            return
        left, right, result = terms
        batch = [name for name in result if name in left and name in right]
        rows, columns = ([name for name in result if name not in other] for other in (right, left))
        inner = [name for name in left if name not in result]
        sizes = self._sizes(terms)
        # A MatMul broadcasts its batch axes too, but not the one that it sums over.
        if {*inner} != {*right} - {*result} or any(
            size != sizes[name] and name in inner
            for term, x in zip(terms, self.data, strict=False)
            for name, size in zip(term, x.shape or (), strict=True)
        ):
            return
        a = _as_matrices(build, self.data[0], left, batch, rows, inner)
        b = _as_matrices(build, self.data[1], right, batch, inner, columns)
        if a is not None and b is not None:
            names, product = batch + rows + columns, build.make(MatMul, a, b)
            if (y := _reshaped(build, product, tuple(sizes[name] for name in names))) is not None:
                yield [build.transpose(y, [names.index(name) for name in result])]


def _as_matrices(
    build: Builder, x: Value, term: list[str], batch: list[str], rows: list[str], columns: list[str]
) -> Value | None:
    x = build.transpose(x, [term.index(name) for name in batch + rows + columns])
    shape, first, second = x.shape or (), len(batch), len(batch + rows)
    return _reshaped(build, x, (*shape[:first], dims.product(shape[first:second]), dims.product(shape[second:])))


def _reshaped(build: Builder, x: Value, shape: Shape) -> Value | None:
    if x.shape == shape:
        return x
    target = build.native(Reshape).constant_target(x.shape, shape)
    return None if target is None else build.reshape(x, target)


def _spelt_out(term: str, hidden: int) -> list[str]:
    before, ellipsis, after = term.partition(".")
    return [*before, *(map(str, reversed(range(hidden))) if ellipsis else ()), *after]
