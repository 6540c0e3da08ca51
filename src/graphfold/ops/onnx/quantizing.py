"""ONNX's quantization, and its ops on quantized tensors."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from graphfold.ir import dtypes
from graphfold.ir.dims import Shape
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import ABSENT, Node, Value
from graphfold.ir.tensor import ArrayTensor, Region, Tensor, deferred
from graphfold.ops.axes import AxisMap, Labels, Order, ends_with, moved, same_axes
from graphfold.ops.families import quantizing
from graphfold.ops.families.matmul import product_axes, product_shape, product_work, swaps_operands
from graphfold.ops.onnx.linear import Conv
from graphfold.ops.onnx.types import TypeAttr
from graphfold.ops.op import Op, PartialShape, TensorType, axis_in
from graphfold.ops.params import Attr, Ints

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder

_SINGLE = (), (1,)
"""The shapes of a parameter that holds for a whole tensor."""
_STEPS = dtypes.INT8, dtypes.UINT8, dtypes.INT16, dtypes.UINT16
_LEAST_SCALE = 2.0**-100
"""Between this and its inverse, no step is subnormal or overflows."""


class _Scaled(Op):
    """Its scale and zero point are one number, one for each position on an axis, or one for each block of them."""

    axis = Attr("axis", 1)
    block_size = Attr("block_size", 0)
    output_dtype = TypeAttr("output_dtype")

    @property
    def _is_per_tensor(self) -> bool:
        return self.inputs[1].shape in _SINGLE and not self.block_size

    def axis_map(self) -> AxisMap | None:
        rank, scale = self.x.rank, self.inputs[1].static_shape
        if rank is None or scale is None:
            return None
        if self._is_per_tensor:
            return same_axes(rank)
        inputs = len(self.inputs) if self.block_size else 1
        return same_axes(rank, inputs, worked=[axis_in(self.axis, rank)])

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        if self._is_per_tensor:
            return build.clone(self, inputs).outputs
        return build.clone(self, inputs, axis=moved([self.axis], order)[0]).outputs

    def _grid(self, integers: Value, reals: Value) -> tuple[Array, Array] | None:
        """The scale and the zero point as float32, arranged to broadcast. None for blocks and for rare types."""
        scale, given, rank = self.inputs[1].array, self.operand(2), self.x.rank
        if scale is None or rank is None or self.block_size or self.attrs.get("precision", 0):
            return None
        zero = np.zeros_like(scale) if given is None else given.array
        if zero is None or integers.dtype not in _STEPS or {reals.dtype, self.inputs[1].dtype} != {dtypes.FLOAT32}:
            return None
        if zero.size != scale.size or not ((scale > _LEAST_SCALE) & (scale < 1 / _LEAST_SCALE)).all():
            return None
        shape = [1] * rank
        if not self._is_per_tensor:
            shape[axis_in(self.axis, rank)] = -1
        return scale.reshape(shape), zero.astype(np.float32).reshape(shape)


class Quantize(_Scaled, quantizing.Quantize):
    def infer_dtype(self) -> DType | None:
        zero_point = self.operand(2)
        return self.output_dtype or (dtypes.UINT8 if zero_point is None else zero_point.dtype)

    def undoes(self, other: Dequantize) -> bool:
        own, others = self._grid(self.output, self.x), other._grid(other.x, other.output)
        if own is None or others is None or self.output.dtype is not other.x.dtype:
            return False
        return all(map(np.array_equal, own, others))

    def evaluate(self, *data: Array) -> Array | None:
        later = self.defer(ArrayTensor(data[0]))
        return None if later is None else later.array()

    def defer(self, *data: Tensor) -> Tensor | None:
        grid, dtype = self._grid(self.output, self.x), self.output.dtype
        if grid is None or dtype is None:
            return None
        (x,), (scale, zero), limits = data, map(ArrayTensor, grid), np.iinfo(dtype.numpy)

        def compute(box: Region) -> Array:
            steps = np.rint(x.region(box) / scale.broadcast_region(box)) + zero.broadcast_region(box)
            return np.asarray(np.fmin(np.fmax(steps, limits.min), limits.max))  # NaN is the least, as in ONNX Runtime.

        return deferred(dtype, x.shape, compute, data)


class Dequantize(_Scaled, quantizing.Dequantize):
    def infer_dtype(self) -> DType | None:
        return self.output_dtype or self.inputs[1].dtype

    def evaluate(self, *data: Array) -> Array | None:
        grid = self._grid(self.x, self.output)
        return None if grid is None else np.asarray((data[0].astype(np.float32) - grid[1]) * grid[0])


class DynamicQuantize(quantizing.DynamicQuantize):
    def infer(self) -> Sequence[TensorType]:
        return [(dtypes.UINT8, self.x.shape), (dtypes.FLOAT32, ()), (dtypes.UINT8, ())]

    def axis_map(self) -> AxisMap | None:
        return None if self.x.rank is None else same_axes(self.x.rank)


class _IntegerProduct(Op):
    """a @ b. Each other input is a scale or a zero point, of a whole tensor or of its rows or columns."""

    of_a: ClassVar[Ints]
    """The slots of `a` and of its parameters."""
    of_b: ClassVar[Ints]

    @property
    def b(self) -> Value:
        return self.inputs[self.of_b[0]]

    def infer_shape(self) -> PartialShape:
        return product_shape(self.x.shape, self.b.shape)

    def multiply_adds(self) -> Sequence[Shape]:
        return product_work(self.x, self.output)

    def axis_map(self) -> AxisMap | None:
        a, b, rank = self.x, self.b, self.x.rank or 0
        others = [slot for slot in range(1, len(self.inputs)) if slot not in self.of_b]
        if rank < 2 or not self._are_single(others):
            return None
        if rank > 2 and b.rank == 2:
            return same_axes(rank)._replace(accepts=ends_with((rank - 1,)))
        if b.rank != rank or not self._are_single(self.of_b[1:]):
            return None
        # Runtimes lack some pairings of types the other way round, and pack weights only on the right.
        axis_map = product_axes(rank, may_swap=a.dtype is b.dtype and (b.tensor is None or b.is_small_constant))
        inputs: list[Labels | None] = [None] * len(self.inputs)
        inputs[0], inputs[self.of_b[0]] = axis_map.inputs
        return axis_map._replace(inputs=inputs)

    def _are_single(self, slots: Iterable[int]) -> bool:
        return all(value is None or value.shape in _SINGLE for value in map(self.operand, slots))

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        if swaps_operands(order):
            inputs += [ABSENT] * (self.of_b[-1] + 1 - len(inputs))
            for left, right in zip(self.of_a, self.of_b, strict=True):
                inputs[left], inputs[right] = inputs[right], inputs[left]
        return build.clone(self, inputs).outputs


class MatMulInteger(_IntegerProduct, quantizing.MatMulInteger):
    of_a, of_b = (0, 2), (1, 3)

    def infer_dtype(self) -> DType:
        return dtypes.INT32


class QLinearMatMul(_IntegerProduct):
    of_a, of_b = (0, 1, 2), (3, 4, 5)

    def infer_dtype(self) -> DType | None:
        return self.inputs[7].dtype


class _IntegerConvolution(Op):
    """Of no convolution family, because rules for real numbers don't hold on it."""

    weights_slot: ClassVar[int]

    def _on_reals(self) -> Conv:
        conv = Conv("Conv", [self.x, self.inputs[self.weights_slot]], 1, self.attrs)
        conv.output.shape = self.output.shape
        return conv

    def infer_shape(self) -> PartialShape:
        return self._on_reals().infer_shape()

    def multiply_adds(self) -> Sequence[Shape]:
        return self._on_reals().multiply_adds()


class ConvInteger(_IntegerConvolution):
    weights_slot = 1

    def infer_dtype(self) -> DType:
        return dtypes.INT32


class QLinearConv(_IntegerConvolution):
    weights_slot = 3

    def infer_dtype(self) -> DType | None:
        return self.inputs[7].dtype


TABLE: dict[str, type[Node]] = {
    "QuantizeLinear": Quantize,
    "DequantizeLinear": Dequantize,
    "DynamicQuantizeLinear": DynamicQuantize,
    "MatMulInteger": MatMulInteger,
    "QLinearMatMul": QLinearMatMul,
    "ConvInteger": ConvInteger,
    "QLinearConv": QLinearConv,
}
