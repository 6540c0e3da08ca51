"""Ops that change the element type: by value, or by reading the same bits another way."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from graphfold.errors import ModelError
from graphfold.ir import dims, dtypes
from graphfold.ir.dims import Dim
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import Value
from graphfold.ops.axes import AxisMap, same_axes
from graphfold.ops.families.elementwise import Equal, Not, Unary, fitted
from graphfold.ops.op import Op, PartialShape
from graphfold.ops.params import Param

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class Cast(Unary):
    to: Param[DType | None]

    @property
    def is_plain(self) -> bool:
        """It converts as C does, with no option that changes the rounding."""
        return True

    def infer_dtype(self) -> DType | None:
        return self.to

    def infer_entries(self) -> Sequence[Sequence[Dim | None]] | None:
        entries = self.x.entries
        if entries is None:
            return None
        if self.to is dtypes.BOOL:
            return [[1 - dims.equal(entry, 0) for entry in entries]]
        widens = self.to is dtypes.INT64 or self.to is self.x.dtype
        return [[entry if widens else fitted(entry, self.to) if dims.is_bounded(entry) else None for entry in entries]]

    def evaluate(self, *data: Array) -> Array | None:
        (x,) = data
        source, target = dtypes.of(x), self.to
        if target is None or not self.is_plain or not (_is_real(source) and _is_real(target)):
            return None
        if source is dtypes.BFLOAT16 or (target.is_float and target.bits == 16):
            x = x.astype(np.float32)  # Runtimes round twice, through float32.
        if source.is_float and target.is_integer:
            limits = np.iinfo(target.numpy)
            wide = x.astype(np.float64)
            if not ((wide > limits.min - 1.0) & (wide < limits.max + 1.0)).all():
                return None  # Undefined in C, and so it differs by processor.
        return x.astype(target.numpy)

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        x, source, target = self.x, self.x.dtype, self.to
        if source is None or target is None or not source.native or not self.is_plain:
            return
        yield [build.make(Cast, x, to=target)]
        if target is dtypes.BOOL and source is not dtypes.BOOL:
            yield [build.make(Not, build.make(Equal, x, build.scalar(0, source)))]


def _is_real(dtype: DType) -> bool:
    return dtype is dtypes.BFLOAT16 or (dtype.native and dtype.kind != "complex")


class Bitcast(Op):
    """Narrowing adds a last axis, and widening takes up a last axis of exactly the widths' ratio."""

    to: Param[DType | None]

    def infer_dtype(self) -> DType:
        if self.to is None:
            raise self._invalid("its target type is missing or undefined")
        return self.to

    def infer_shape(self) -> PartialShape:
        source, target, shape = self.x.dtype, self.infer_dtype(), self.x.shape
        if source is None:
            return None
        if dtypes.STRING in (source, target):
            raise self._invalid("strings have no fixed bits")
        ratio, remainder = divmod(max(source.bits, target.bits), min(source.bits, target.bits))
        if remainder:
            raise self._invalid(f"the widths of {source} and {target} don't divide")
        if shape is None or ratio == 1:
            return shape
        if source.bits > target.bits:
            return (*shape, ratio)
        if not shape or dims.differ(shape[-1], ratio):
            raise self._invalid(f"{source} to {target} needs a last axis of {ratio}, but the shape is {list(shape)}")
        return shape[:-1]

    def evaluate(self, *data: Array) -> Array | None:
        (x,) = data
        target, shape = self.infer_dtype(), self.output.static_shape
        if shape is None or min(target.bits, dtypes.of(x).bits) < 8 or target is dtypes.BOOL:
            return None
        return np.ascontiguousarray(x).reshape(-1).view(target.numpy).reshape(shape)

    def axis_map(self) -> AxisMap | None:
        rank = self.x.rank
        return same_axes(rank) if rank is not None and rank == self.output.rank else None

    def _invalid(self, cause: str) -> ModelError:
        return ModelError(f"{self.op_type} node {self.label!r} is invalid: {cause}")
