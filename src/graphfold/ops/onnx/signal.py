"""ONNX's Fourier transforms and windows. A last axis holds a real number or the two parts of a complex one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from graphfold.ir import dims, dtypes
from graphfold.ir.dims import Dim
from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Node, Value
from graphfold.ops.axes import AxisMap, Order, moved, same_axes
from graphfold.ops.families.selecting import as_size
from graphfold.ops.onnx.types import TypeAttr
from graphfold.ops.op import Op, PartialShape, axis_in
from graphfold.ops.params import Attr, IntOperand

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


def stated_size(value: Value) -> Dim | None:
    """The size that a scalar input states."""
    return as_size(value.entries[0]) if value.entries else None


def _bins(length: Dim | None, onesided: bool) -> Dim | None:
    return dims.floor_div(length, 2) + 1 if onesided and length is not None else length


class _TransformedAxis(IntOperand):
    """The attribute has another default than the input that takes its place."""

    def __init__(self) -> None:
        super().__init__(2, -2, since=20)
        self.attr = Attr("axis", 1)


class Dft(Op):
    axis = _TransformedAxis()

    def axis_map(self) -> AxisMap | None:
        """The batch stays first and the parts of a number last."""
        rank = self.x.rank
        if rank is None or self.axis is None:
            return None
        return same_axes(rank)._replace(accepts=lambda order: order[0] == 0 and order[-1] == rank - 1)

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        return build.clone(self, inputs, axis=moved([self.axis or 0], order)[0]).outputs

    def infer_shape(self) -> PartialShape:
        shape, given, axis = self.x.shape, self.operand(1), self.axis
        if shape is None or axis is None:
            return shape and [None] * len(shape)
        axis, onesided = axis_in(axis, len(shape)), self.attrs.get("onesided", 0)
        result: list[Dim | None] = [*shape[:-1], 2]
        if onesided and self.attrs.get("inverse", 0):
            result[axis], result[-1] = as_size(2 * (shape[axis] - 1)) if given is None else stated_size(given), 1
        else:
            result[axis] = _bins(shape[axis] if given is None else stated_size(given), onesided)
        return result


class Stft(Op):
    def infer_shape(self) -> PartialShape:
        shape, step = self.x.shape, stated_size(self.inputs[1])
        window, given = self.operand(2), self.operand(3)
        length = stated_size(given) if given is not None else window.size if window is not None else None
        frames = None
        if shape is not None and length is not None and step is not None and dims.at_most(length, shape[1]):
            frames = dims.floor_div(shape[1] - length, step) + 1
        return shape[0] if shape else None, frames, _bins(length, self.attrs.get("onesided", 1)), 2


class Window(Op):
    dtype = TypeAttr("output_datatype", dtypes.FLOAT32)

    def infer_dtype(self) -> DType | None:
        return self.dtype

    def infer_shape(self) -> PartialShape:
        return (stated_size(self.x),)


class MelWeightMatrix(Window):
    def infer_shape(self) -> PartialShape:
        return _bins(stated_size(self.inputs[1]), onesided=True), stated_size(self.x)


TABLE: dict[str, type[Node]] = {
    "DFT": Dft,
    "STFT": Stft,
    **dict.fromkeys(["BlackmanWindow", "HammingWindow", "HannWindow"], Window),
    "MelWeightMatrix": MelWeightMatrix,
}
