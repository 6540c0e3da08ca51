"""ONNX's convolutions, pools and batch normalization."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from graphfold.ir import dims, dtypes
from graphfold.ir.dims import Dim
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Node, Value
from graphfold.ir.tensor import Tensor
from graphfold.ops.axes import AxisMap, Order, moved, same_axes
from graphfold.ops.families import linear
from graphfold.ops.families.linear import Sliding
from graphfold.ops.families.reducing import ReduceMean
from graphfold.ops.onnx.movement import Pad
from graphfold.ops.op import Op, PartialShape, TensorType
from graphfold.ops.params import Attr, Ints, StatedAttr, StatedReal

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class _Windowed(linear.Windowed):
    pads = Attr[Ints]("pads", ())
    auto_pad = Attr("auto_pad", "NOTSET")
    strides = StatedAttr[Ints]("strides", ())
    dilations = Attr[Ints]("dilations", ())
    stated_kernel = Attr[Ints]("kernel_shape", ())

    @property
    def kernel(self) -> Sequence[Dim] | None:
        kernel: Sequence[int] | None = self.attrs.get("kernel_shape")
        return kernel

    @property
    def sliding(self) -> Sequence[Sliding] | None:
        kernel = self.kernel
        if kernel is None:
            return None
        count, auto_pad = len(kernel), self.auto_pad
        strides, dilations = (self.attrs.get(name) or (1,) * count for name in ("strides", "dilations"))
        pads = (self.pads if auto_pad != "VALID" else None) or (0,) * (2 * count)
        padding = [None if auto_pad.startswith("SAME") else (pads[i], pads[count + i]) for i in range(count)]
        return [Sliding(*axis) for axis in zip(kernel, strides, dilations, padding, strict=True)]

    def _padded(self, build: Builder, x: Value, padding: Sequence[tuple[int, int]], **params: object) -> Value:
        before, after = zip(*padding, strict=True)
        return build.with_data(self, x, pads=before + after, auto_pad="NOTSET", **params)

    def with_sliding(self, build: Builder, x: Value, sliding: Sequence[Sliding]) -> Value | None:
        padding = [axis.padding or (0, 0) for axis in sliding]
        if isinstance(self, Pool) and not self._can_pad(padding):
            return None
        return self._padded(build, x, padding, strides=[axis.stride for axis in sliding])

    @property
    def own_padding(self) -> Sequence[tuple[int, int]] | None:
        amounts = []
        for axis, size in zip(self.sliding or (), self.spatial_sizes(self.x) or (), strict=False):
            total = (axis.positions(size) - 1) * axis.stride + axis.extent - size
            if axis.padding is not None:
                amounts.append(axis.padding)
            elif isinstance(total, int) and total >= 0 and axis.dilation == 1:
                halves = total // 2, total - total // 2
                amounts.append(halves[::-1] if self.auto_pad == "SAME_LOWER" else halves)
        return amounts if amounts and len(amounts) + 2 == self.x.rank else None

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        """With its strides stated, then its padding too, then with a Pad of its own."""
        if self.sliding is None or not isinstance(self, (Conv, Pool)):
            return
        strides = [axis.stride for axis in self.sliding]
        yield build.clone(self, strides=strides).outputs
        amounts, fill = self.own_padding, self.padding_fill
        if amounts is None or self.attrs.get("ceil_mode", 0) or len(self.outputs) > 1:
            return
        yield [self._padded(build, self.x, amounts, strides=strides)]
        if fill is not None and self.x.dtype is not None and self.x.dtype.is_float:
            padded = Pad.build(build, self.x, [(0, 0), (0, 0), *amounts], fill)
            yield [self._padded(build, padded, [(0, 0)] * len(amounts), strides=strides)]
        if fill == -math.inf and all(axis.dilation == 1 for axis in self.sliding):
            # A window that reaches past an edge has the elements at that edge already.
            pad = Pad.build(build, self.x, [(0, 0), (0, 0), *amounts], 0).producer
            padded = build.clone(pad, stated_mode="edge").output
            yield [self._padded(build, padded, [(0, 0)] * len(amounts), strides=strides)]


class _Filtering(_Windowed):
    """Its second input holds the filters."""

    @property
    def kernel(self) -> Sequence[Dim] | None:
        shape = self.inputs[1].shape
        return super().kernel if shape is None else shape[2:]

    @property
    def channels(self) -> Dim | None:
        shape = self.inputs[1].shape
        return None if shape is None else shape[0]


class _Convolution(_Filtering, linear.Convolution):
    takes_bias = True
    groups = Attr("group", 1)

    def nonzero_sizes(self) -> Iterable[Dim]:
        return self.spatial_sizes(self.output) or ()

    def _along_first_axis(self, factors: Array) -> Array | None:
        rank = self.weights.rank
        return None if rank is None else factors.reshape(-1, *[1] * (rank - 1))

    def _along_second_axis(self, factors: Array) -> Array | None:
        """The second axis of the weights counts within a group, and the first tells which group."""
        shape = self.weights.static_shape
        if shape is None or self.groups < 1 or factors.size % self.groups or shape[0] % self.groups:
            return None
        grouped = factors.reshape(self.groups, -1, *[1] * (len(shape) - 2))
        return grouped if self.groups == 1 else grouped.repeat(shape[0] // self.groups, axis=0)


class Conv(_Convolution, linear.Conv):
    per_output_channel = _Convolution._along_first_axis
    per_input_channel = _Convolution._along_second_axis
    kernel_axis, input_axis, output_axis = 2, 1, 0

    def on_channels(self, build: Builder, inputs: Sequence[Value]) -> Conv:
        channels = (inputs[0].shape or (None, None))[1]
        is_depthwise = self.groups > 1 and self.groups == (self.x.shape or (None, None))[1]
        return build.clone(self, inputs, groups=channels) if is_depthwise else build.clone(self, inputs)

    def with_weights(self, build: Builder, x: Value, weights: Value, *, keeps_bias: bool = True) -> Conv:
        inputs = [x, weights, *self.inputs[2:]] if keeps_bias else [x, weights]
        return build.clone(self, inputs, stated_kernel=self.stated_kernel and (weights.shape or ())[2:])

    def with_padding(self, build: Builder, x: Value, padding: Sequence[tuple[int, int]]) -> Value:
        return self._padded(build, x, padding)

    def transposed(
        self, build: Builder, x: Value, weights: Tensor, sliding: Sequence[Sliding], *, keeps_bias: bool
    ) -> Value | None:
        if not build.supports(linear.ConvTranspose, x.dtype):
            return None
        kernel, strides, _, padding = zip(*sliding, strict=True)
        pads = [pair[side] for side in (0, 1) for pair in padding]
        filters = build.constant(weights.transposed((1, 0, *range(2, len(weights.shape)))))
        node = ConvTranspose("ConvTranspose", [x, filters, *self.inputs[2 : 2 + keeps_bias]], 1, {})
        node.version = self.version
        return build.clone(node, stated_kernel=kernel, strides=strides, pads=pads).output


class ConvTranspose(_Convolution, linear.ConvTranspose):
    per_output_channel = _Convolution._along_second_axis
    per_input_channel = _Convolution._along_first_axis

    @property
    def channels(self) -> Dim | None:
        shape = self.weights.shape
        return None if shape is None else shape[1] * self.groups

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

    def _can_pad(self, padding: Sequence[tuple[int, int]]) -> bool:
        """Runtimes want less padding than the window is long, and differ on dilated or overhanging windows."""
        sliding = self.sliding
        if sliding is None or self.attrs.get("ceil_mode", 0) or len(self.outputs) > 1:
            return False
        return all(
            axis.dilation == 1 and dims.at_least(axis.kernel, max(pair) + 1)
            for axis, pair in zip(sliding, padding, strict=True)
        )


class MaxPool(Pool, linear.MaxPool):
    @property
    def padding_fill(self) -> float:
        return -math.inf

    def with_padding(self, build: Builder, x: Value, padding: Sequence[tuple[int, int]]) -> Value | None:
        return self._padded(build, x, padding) if self._can_pad(padding) else None


class AveragePool(Pool, linear.AveragePool):
    counts_padding = Attr("count_include_pad", 0)

    @classmethod
    def build(cls, build: Builder, x: Value, window: Sequence[int]) -> Value:
        return build.make(linear.AveragePool, x, stated_kernel=tuple(window), strides=(1,) * len(window))

    @property
    def padding_fill(self) -> float | None:
        return 0 if self.counts_padding or not (any(self.pads) or self.auto_pad.startswith("SAME")) else None

    def with_padding(self, build: Builder, x: Value, padding: Sequence[tuple[int, int]]) -> Value | None:
        return self._padded(build, x, padding, counts_padding=1) if self._can_pad(padding) else None


class MaxUnpool(_Windowed):
    def positions(self, sliding: Sliding, size: Dim) -> Dim | None:
        return (size - 1) * sliding.stride + sliding.kernel - sum(sliding.padding or ())

    def infer_shape(self) -> PartialShape:
        given = self.operand(2)
        if given is None:
            return super().infer_shape()
        return given.ints or (None if self.x.rank is None else [None] * self.x.rank)


class DeformConv(_Filtering):
    """Not a `Convolution`: its offsets and mask come between the weights and the bias."""


class GlobalAveragePool(linear.GlobalAveragePool):
    def axis_map(self) -> AxisMap | None:
        rank = self.x.rank
        if rank is None or self.x.dtype is not dtypes.FLOAT32:
            return None
        return same_axes(rank, worked=range(2, rank))

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        axes = sorted(moved(range(2, len(order)), order))
        if axes[0] == 2:
            return build.clone(self, inputs).outputs
        return [build.make(ReduceMean, inputs[0], axes=axes, keep_dims=1)]


class BatchNorm(linear.BatchNorm):
    epsilon = StatedReal("epsilon", 1e-5)

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        yield build.clone(self, epsilon=self.epsilon).outputs

    @property
    def is_inference(self) -> bool:
        trains = self.attrs.get("training_mode", 0) or any(value.name != "" for value in self.outputs[1:])
        return not trains and bool(self.attrs.get("spatial", 1))

    def infer(self) -> Sequence[TensorType]:
        mean = self.inputs[3]
        return [(self.x.dtype, self.x.shape), *[(mean.dtype, mean.shape)] * 4]

    def axis_map(self) -> AxisMap | None:
        rank = self.x.rank
        if rank is None or rank < 2 or not self.is_inference:
            return None
        return same_axes(rank)._replace(accepts=lambda order: order[1] == 1)


class MaxRoiPool(Op):
    def infer_shape(self) -> PartialShape:
        image, regions = self.x.shape, self.inputs[1].shape
        return (regions[0] if regions else None, image[1] if image else None, *self.attrs["pooled_shape"])


TABLE: dict[str, type[Node]] = {
    "Conv": Conv,
    "ConvTranspose": ConvTranspose,
    "DeformConv": DeformConv,
    "MaxPool": MaxPool,
    "AveragePool": AveragePool,
    "LpPool": Pool,
    "MaxUnpool": MaxUnpool,
    "MaxRoiPool": MaxRoiPool,
    "GlobalAveragePool": GlobalAveragePool,
    "GlobalMaxPool": linear.GlobalPool,
    "GlobalLpPool": linear.GlobalPool,
    "BatchNormalization": BatchNorm,
}
