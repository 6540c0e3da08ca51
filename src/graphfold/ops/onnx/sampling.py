"""ONNX's ops that sample images, pick boxes, or draw random numbers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from graphfold.ir import dims, dtypes
from graphfold.ir.dims import Dim
from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Node, Value
from graphfold.ops.axes import AxisMap, Order, moved, same_axes
from graphfold.ops.families.selecting import as_size
from graphfold.ops.onnx.types import DTYPES
from graphfold.ops.op import Op, PartialShape, axes_in, vector_length
from graphfold.ops.params import Attr, Ints

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class GridSample(Op):
    def infer_shape(self) -> PartialShape:
        shape, grid = self.x.shape, self.inputs[1].shape
        if shape is None or grid is None:
            return shape and (*shape[:2], *[None] * (len(shape) - 2))
        return (*shape[:2], *grid[1:-1])


class AffineGrid(Op):
    def infer_shape(self) -> PartialShape:
        size = self.inputs[1].entries
        return size and (*map(as_size, (size[0], *size[2:])), len(size) - 2)


class RoiAlign(Op):
    def infer_shape(self) -> PartialShape:
        shape, boxes = self.x.shape, self.inputs[1].shape
        pooled = [self.attrs.get(f"output_{side}", 1) for side in ("height", "width")]
        return (boxes[0] if boxes else None, shape[1] if shape else None, *pooled)


class NonMaxSuppression(Op):
    def infer_dtype(self) -> DType:
        return dtypes.INT64

    def infer_shape(self) -> PartialShape:
        return None, 3


class Col2Im(Op):
    def infer_shape(self) -> PartialShape:
        shape, image, block = self.x.shape, self.inputs[1].entries, self.inputs[2].entries
        if shape is None or image is None or block is None:
            count = vector_length(self.inputs[1])
            return None if count is None else [None] * (2 + count)
        return (shape[0], dims.floor_div(shape[1], dims.product(map(as_size, block))), *map(as_size, image))


class CenterCropPad(Op):
    axes = Attr[Ints | None]("axes", None)

    def axis_map(self) -> AxisMap | None:
        return None if self.x.rank is None else same_axes(self.x.rank)

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        return build.clone(self, inputs, axes=moved(self.axes or range(len(order)), order)).outputs

    def infer_shape(self) -> PartialShape:
        shape, target = self.x.shape, self.inputs[1].entries
        if shape is None:
            return None
        result: list[Dim | None] = list(shape)
        for index, axis in enumerate(axes_in(self.axes or range(len(shape)), len(shape))):
            result[axis] = None if target is None else as_size(target[index])
        return result


class ImageDecoder(Op):
    def infer_dtype(self) -> DType:
        return dtypes.UINT8

    def infer_shape(self) -> PartialShape:
        return None, None, 1 if self.attrs.get("pixel_format") == "Grayscale" else 3


class RandomLike(Op):
    pure = False

    def infer_dtype(self) -> DType | None:
        return DTYPES.get(self.attrs["dtype"]) if "dtype" in self.attrs else self.default_dtype()

    def default_dtype(self) -> DType | None:
        return self.x.dtype

    def infer_shape(self) -> PartialShape:
        return self.x.shape


class Random(RandomLike):
    def default_dtype(self) -> DType:
        return dtypes.FLOAT32

    def infer_shape(self) -> PartialShape:
        return tuple(self.attrs["shape"])


class Multinomial(RandomLike):
    def default_dtype(self) -> DType:
        return dtypes.INT32

    def infer_shape(self) -> PartialShape:
        return self.x.shape[0] if self.x.shape else None, self.attrs.get("sample_size", 1)


TABLE: dict[str, type[Node]] = {
    "GridSample": GridSample,
    "AffineGrid": AffineGrid,
    "RoiAlign": RoiAlign,
    "NonMaxSuppression": NonMaxSuppression,
    "Col2Im": Col2Im,
    "CenterCropPad": CenterCropPad,
    "ImageDecoder": ImageDecoder,
    **dict.fromkeys(["RandomNormalLike", "RandomUniformLike", "Bernoulli"], RandomLike),
    **dict.fromkeys(["RandomNormal", "RandomUniform"], Random),
    "Multinomial": Multinomial,
}
