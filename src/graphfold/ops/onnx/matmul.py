"""ONNX's matrix products."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Node, Value
from graphfold.ops.families import matmul
from graphfold.ops.onnx.elementwise import widened
from graphfold.ops.op import Op, PartialShape
from graphfold.ops.params import Attr

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class MatMul(matmul.MatMul):
    def can_take_flags(self, build: Builder) -> bool:
        """As a Gemm, which needs no bias from opset 11 on."""
        on_matrices = all(value.rank == 2 for value in self.data)
        return on_matrices and self.version >= 11 and build.supports(Gemm, self.x.dtype)

    def with_flags(self, build: Builder, inputs: Sequence[Value], transpose_a: bool, transpose_b: bool) -> Value:
        if transpose_a or transpose_b:
            return build.make(Gemm, *inputs, transpose_a=int(transpose_a), transpose_b=int(transpose_b))
        return build.clone(self, inputs).output


class Gemm(matmul.Gemm):
    transpose_a = Attr("transA", 0)
    transpose_b = Attr("transB", 0)
    alpha = Attr("alpha", 1.0)
    beta = Attr("beta", 1.0)

    def with_flags(self, build: Builder, inputs: Sequence[Value], transpose_a: bool, transpose_b: bool) -> Value:
        return build.clone(self, inputs, transpose_a=int(transpose_a), transpose_b=int(transpose_b)).output

    def infer_shape(self) -> PartialShape:
        a, b = (value.shape or (None, None) for value in self.data)
        return a[bool(self.transpose_a)], b[not self.transpose_b]

    def evaluate(self, *data: Array) -> Array | None:
        product, bias = super().evaluate(*map(widened, data)), None if self.bias is None else self.bias.array
        if product is None or product.dtype.kind != "f":
            return None
        scaled: Array = self.alpha * product
        return (scaled if bias is None or not self.beta else scaled + self.beta * widened(bias)).astype(data[0].dtype)


class AnyRankGemm(Op):
    """From opset 29, the first operand may have any rank. Only on a matrix is it the Gemm that rules know."""

    def infer_shape(self) -> PartialShape:
        a, b = self.x.shape, self.inputs[1].shape or (None, None)
        if a is None:
            return None
        if len(a) == 2:
            self.__class__ = Gemm  # type: ignore[assignment]
        rows = (*a[:-2], a[-1]) if self.attrs.get("transA") and len(a) > 1 else a[:-1]
        return *rows, b[not self.attrs.get("transB")]


class Einsum(matmul.Einsum):
    equation = Attr("equation", "")


TABLE: dict[str, type[Node]] = {"MatMul": MatMul, "Gemm": Gemm, "Einsum": Einsum}
