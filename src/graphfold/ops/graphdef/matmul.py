"""TensorFlow's matrix products."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from graphfold.ir.graph import Node, Value
from graphfold.ops.families import matmul
from graphfold.ops.families.reshaping import through_matrix
from graphfold.ops.graphdef.base import Flag, Respelled, Varying, sizes
from graphfold.ops.graphdef.long_tail import Pure
from graphfold.ops.op import Op, PartialShape
from graphfold.ops.params import Attr

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class _Product(matmul.MatMul):
    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        """A product with constant weights as a plain one of two matrices."""
        weights = self.inputs[1].tensor
        if weights is None or len(weights.shape) != 2 or self.transpose_a:
            return

        def product(rows: Value) -> Value:
            b = build.constant(weights.transposed((1, 0))) if self.transpose_b else self.inputs[1]
            return build.make(MatMul, rows, b)

        yield from [[product(self.x)]] if self.x.rank == 2 else through_matrix(build, self, product)


class MatMul(Respelled, _Product):
    """Of two matrices."""

    transpose_a = Flag("transpose_a", False)
    transpose_b = Flag("transpose_b", False)

    def infer_shape(self) -> PartialShape:
        a, b = (sizes(value, 2) for value in self.data)
        return (a[self.transpose_a], b[not self.transpose_b]) if len(a) == len(b) == 2 else super().infer_shape()

    def respell(self) -> None:
        if any((value.rank or 2) > 2 for value in self.data):
            self.become("BatchMatMulV2", BatchMatMul, adj_x=self.transpose_a, adj_y=self.transpose_b)


class BatchMatMul(Varying, Respelled, _Product):
    """Its first version does not broadcast, and its third may change the type."""

    transpose_a = Flag("adj_x", False)
    transpose_b = Flag("adj_y", False)

    def variant(self) -> type[Op] | None:
        dtype = self.x.dtype
        is_mixed = any(self.attrs.get(name, dtype) is not dtype for name in ("Tb", "Tout"))
        return Pure if is_mixed or dtype is None or dtype.kind == "complex" else None  # The flags also conjugate.

    def respell(self) -> None:
        a, b = (value.shape for value in self.data)
        if self.op_type == "BatchMatMul" and a is not None and b is not None and a[:-2] != b[:-2]:
            self.op_type = "BatchMatMulV2"


class Einsum(matmul.Einsum):
    equation = Attr("equation", "")


TABLE: dict[str, type[Node]] = {
    "MatMul": MatMul,
    "Einsum": Einsum,
    **dict.fromkeys(["BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"], BatchMatMul),
}
