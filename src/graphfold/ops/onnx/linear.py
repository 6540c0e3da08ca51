"""ONNX's convolutions, pools and normalizations."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from graphfold.ir import dims, dtypes
from graphfold.ir.dims import Dim
from graphfold.ir.graph import Node
from graphfold.ops.families import linear
from graphfold.ops.families.linear import Sliding
from graphfold.ops.onnx.types import DTYPES
from graphfold.ops.op import Op, PartialShape, TensorType
from graphfold.ops.params import Attr


class _Windowed(linear.Windowed):
    @property
    def kernel(self) -> Sequence[Dim] | None:
        kernel: Sequence[int] | None = self.attrs.get("kernel_shape")
        return kernel

    @property
    def sliding(self) -> Sequence[Sliding] | None:
        kernel = self.kernel
        if kernel is None:
            return None
        count, auto_pad = len(kernel), self.attrs.get("auto_pad", "NOTSET")
        strides, dilations = (self.attrs.get(name) or (1,) * count for name in ("strides", "dilations"))
        pads = (self.attrs.get("pads") if auto_pad != "VALID" else None) or (0,) * (2 * count)
        padding = [None if auto_pad.startswith("SAME") else (pads[i], pads[count + i]) for i in range(count)]
        return [Sliding(*axis) for axis in zip(kernel, strides, dilations, padding, strict=True)]


class _Convolution(_Windowed, linear.Convolution):
    takes_bias = True

    @property
    def kernel(self) -> Sequence[Dim] | None:
        shape = self.weights.shape
        return super().kernel if shape is None else shape[2:]

    def nonzero_sizes(self) -> Iterable[Dim]:
        return self.spatial_sizes(self.output) or ()


class Conv(_Convolution, linear.Conv):
    @property
    def channels(self) -> Dim | None:
        return None if self.weights.shape is None else self.weights.shape[0]


class ConvTranspose(_Convolution, linear.ConvTranspose):
    @property
    def channels(self) -> Dim | None:
        shape = self.weights.shape
        return None if shape is None else shape[1] * int(self.attrs.get("group", 1))

    def infer_shape(self) -> PartialShape:
        sliding, sizes = self.sliding, self.spatial_sizes(self.x)
        if sliding is None or sizes is None:
            return super().infer_shape()
        if given := self.attrs.get("output_shape"):
            return self.image_shape(self.channels, given[-len(sliding) :])
        extras = self.attrs.get("output_padding") or (0,) * len(sliding)
        spatial: list[Dim | None] = []
        for axis, size, extra in zip(sliding, sizes, extras, strict=True):
            full = (size - 1) * axis.stride + axis.extent + extra
            if axis.padding is not None:
                spatial.append(full - sum(axis.padding))
            else:  # With a kernel shorter than the stride, runtimes give less than the standard says.
                spatial.append(size * axis.stride if dims.at_least(axis.extent + extra, axis.stride) else None)
        return self.image_shape(self.channels, spatial)


class Pool(_Windowed, linear.Pool):
    def positions(self, sliding: Sliding, size: Dim) -> Dim | None:
        if sliding.padding is None:
            return sliding.positions(size) if sliding.dilation == 1 else None
        before, after = sliding.padding
        room = size + before + after - sliding.extent
        if not self.attrs.get("ceil_mode", 0):
            # ONNX Runtime rounds toward zero where the window does not fit, and the standard down.
            return sliding.positions(size) if sliding.stride == 1 or dims.at_least(room, 0) else None
        # The last window may not start in the padding behind the input.
        count = dims.ceil_div(room, sliding.stride) + 1
        return dims.minimum(count, dims.ceil_div(size + before, sliding.stride)) if dims.at_least(room, 0) else None

    def infer(self) -> Sequence[TensorType]:
        shape = self.infer_shape()
        return [(self.x.dtype, shape), (dtypes.INT64, shape)]


class GlobalPool(linear.Spatial):
    def infer_shape(self) -> PartialShape:
        shape = self.x.shape
        return None if shape is None else (*shape[:2], *[1] * (len(shape) - 2))


class BatchNorm(linear.BatchNorm):
    epsilon = Attr("epsilon", 1e-5)

    @property
    def is_inference(self) -> bool:
        trains = self.attrs.get("training_mode", 0) or any(value.name != "" for value in self.outputs[1:])
        return not trains and bool(self.attrs.get("spatial", 1))

    def infer(self) -> Sequence[TensorType]:
        mean = self.inputs[3]
        return [(self.x.dtype, self.x.shape), *[(mean.dtype, mean.shape)] * 4]


class LayerNorm(Op):
    """Normalizes over the axes from `axis` on. Its other inputs are a scale and an optional shift."""

    axis = Attr("axis", -1)
    epsilon = Attr("epsilon", 1e-5)

    def infer(self) -> Sequence[TensorType]:
        shape = self.x.shape
        statistics = None if shape is None else (*shape[: self.axis], *[1] * len(shape[self.axis :]))
        stashed = DTYPES.get(self.attrs.get("stash_type", 1))
        return [(self.x.dtype, shape), (stashed, statistics), (stashed, statistics)]


TABLE: dict[str, type[Node]] = {
    "Conv": Conv,
    "ConvTranspose": ConvTranspose,
    **dict.fromkeys(["MaxPool", "AveragePool", "LpPool"], Pool),
    **dict.fromkeys(["GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"], GlobalPool),
    "BatchNormalization": BatchNorm,
    "LayerNormalization": LayerNorm,
}
