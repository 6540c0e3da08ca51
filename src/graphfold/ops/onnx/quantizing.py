"""ONNX's quantization, and its ops on quantized tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from graphfold.ir import dtypes
from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Node, Value
from graphfold.ops.axes import AxisMap, Order, moved, same_axes
from graphfold.ops.families import quantizing
from graphfold.ops.families.matmul import product_shape
from graphfold.ops.onnx.linear import Conv
from graphfold.ops.onnx.types import DTYPES
from graphfold.ops.op import Op, PartialShape, TensorType, axis_in
from graphfold.ops.params import Attr

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class _Scaled(Op):
    """Its scale and zero point are one number, one for each position on an axis, or one for each block of them."""

    axis = Attr("axis", 1)

    @property
    def _is_per_tensor(self) -> bool:
        return self.inputs[1].shape in ((), (1,)) and not self.attrs.get("block_size")

    @property
    def _stated_dtype(self) -> DType | None:
        return DTYPES.get(self.attrs.get("output_dtype", 0))

    def axis_map(self) -> AxisMap | None:
        rank, scale = self.x.rank, self.inputs[1].static_shape
        if rank is None or scale is None:
            return None
        if self._is_per_tensor:
            return same_axes(rank)
        inputs = len(self.inputs) if self.attrs.get("block_size") else 1
        return same_axes(rank, inputs, worked=[axis_in(self.axis, rank)])

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        if self._is_per_tensor:
            return build.clone(self, inputs).outputs
        return build.clone(self, inputs, axis=moved([self.axis], order)[0]).outputs


class Quantize(_Scaled, quantizing.Quantize):
    def infer_dtype(self) -> DType | None:
        zero_point = self.operand(2)
        return self._stated_dtype or (dtypes.UINT8 if zero_point is None else zero_point.dtype)


class Dequantize(_Scaled, quantizing.Dequantize):
    def infer_dtype(self) -> DType | None:
        return self._stated_dtype or self.inputs[1].dtype


class DynamicQuantize(quantizing.DynamicQuantize):
    def infer(self) -> Sequence[TensorType]:
        return [(dtypes.UINT8, self.x.shape), (dtypes.FLOAT32, ()), (dtypes.UINT8, ())]

    def axis_map(self) -> AxisMap | None:
        return None if self.x.rank is None else same_axes(self.x.rank)


class MatMulInteger(quantizing.MatMulInteger):
    def infer(self) -> Sequence[TensorType]:
        return [(dtypes.INT32, product_shape(self.x.shape, self.inputs[1].shape))]


class QLinearMatMul(Op):
    def infer(self) -> Sequence[TensorType]:
        return [(self.inputs[7].dtype, product_shape(self.x.shape, self.inputs[3].shape))]


def _convolved_shape(node: Op, weights: Value) -> PartialShape:
    """These ops are of no convolution family, because rules for real numbers don't hold on them."""
    return Conv("Conv", [node.x, weights], 1, node.attrs).infer_shape()


class ConvInteger(Op):
    def infer(self) -> Sequence[TensorType]:
        return [(dtypes.INT32, _convolved_shape(self, self.inputs[1]))]


class QLinearConv(Op):
    def infer(self) -> Sequence[TensorType]:
        return [(self.inputs[7].dtype, _convolved_shape(self, self.inputs[3]))]


TABLE: dict[str, type[Node]] = {
    "QuantizeLinear": Quantize,
    "DequantizeLinear": Dequantize,
    "DynamicQuantizeLinear": DynamicQuantize,
    "MatMulInteger": MatMulInteger,
    "QLinearMatMul": QLinearMatMul,
    "ConvInteger": ConvInteger,
    "QLinearConv": QLinearConv,
}
