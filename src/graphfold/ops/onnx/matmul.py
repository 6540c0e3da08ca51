"""ONNX's matrix products."""

from __future__ import annotations

from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Node
from graphfold.ops.families import matmul
from graphfold.ops.op import PartialShape
from graphfold.ops.params import Attr


class Gemm(matmul.Gemm):
    transpose_a = Attr("transA", 0)
    transpose_b = Attr("transB", 0)
    alpha = Attr("alpha", 1.0)
    beta = Attr("beta", 1.0)

    def infer_shape(self) -> PartialShape:
        a, b = (value.shape or (None, None) for value in self.data)
        return a[bool(self.transpose_a)], b[not self.transpose_b]

    def evaluate(self, *data: Array) -> Array | None:
        product, bias = super().evaluate(*data), None if self.bias is None else self.bias.array
        if product is None or product.dtype.kind != "f":
            return None
        scaled: Array = self.alpha * product
        return scaled if bias is None or not self.beta else scaled + self.beta * bias


class Einsum(matmul.Einsum):
    equation = Attr("equation", "")


TABLE: dict[str, type[Node]] = {"MatMul": matmul.MatMul, "Gemm": Gemm, "Einsum": Einsum}
