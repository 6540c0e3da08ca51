"""TensorFlow's convolutions, pools and batch normalization. Filters have their spatial axes first."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from graphfold.ir import dims, dtypes
from graphfold.ir.dims import Dim
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Node, Value
from graphfold.ir.tensor import Tensor
from graphfold.ops.axes import AxisMap, Order
from graphfold.ops.families import linear
from graphfold.ops.families.elementwise import Add, Mul
from graphfold.ops.families.generating import ShapeOf
from graphfold.ops.families.linear import Sliding
from graphfold.ops.families.selecting import as_size
from graphfold.ops.graphdef.base import Formatted, Varying, clone_with, margins, stated_shape
from graphfold.ops.graphdef.images import BatchToSpace, SpaceToBatch
from graphfold.ops.graphdef.long_tail import Pure
from graphfold.ops.graphdef.selecting import padded
from graphfold.ops.op import Op, PartialShape, TensorType, vector_length
from graphfold.ops.params import RealAttr

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class _Windowed(Formatted, linear.Windowed):
    @property
    def kernel(self) -> Sequence[Dim] | None:
        raise NotImplementedError

    def spatial[T](self, per_axis: Sequence[T]) -> Sequence[T]:
        return per_axis[1:-1] if self.channels_last else per_axis[2:]

    @property
    def sliding(self) -> Sequence[Sliding] | None:
        kernel, strides = self.kernel, self.attrs["strides"]
        if kernel is None:
            return None
        dilations = self.attrs.get("dilations") or (1,) * len(strides)
        amounts = self.attrs["explicit_paddings"] if self.attrs["padding"] == "EXPLICIT" else (0, 0) * len(strides)
        padding = [None if self.attrs["padding"] == "SAME" else pair for pair in margins(amounts)]
        return [Sliding(*axis) for axis in zip(kernel, *map(self.spatial, (strides, dilations, padding)), strict=True)]

    def positions(self, sliding: Sliding, size: Dim) -> Dim | None:
        count = sliding.positions(size)
        return max(count, 0) if isinstance(count, int) else as_size(count)  # A window that does not fit gives none.

    @property
    def own_padding(self) -> list[tuple[int, int]] | None:
        pairs = [axis.padding for axis in self.sliding or () if axis.padding is not None]
        return pairs or self._same_padding(self.x)

    def with_sliding(self, build: Builder, x: Value, sliding: Sequence[Sliding]) -> Value | None:
        strides, padding = [axis.stride for axis in sliding], [axis.padding or (0, 0) for axis in sliding]
        if max(strides) > 1 and any(axis.dilation > 1 for axis in sliding):
            return None
        if isinstance(self, DepthwiseConv) and len(set(strides)) > 1:
            return None
        stated = (1, *strides, 1) if self.channels_last else (1, 1, *strides)
        strided = type(self)(self.op_type, self.inputs, 1, {**self.attrs, "strides": stated})
        strided.source, strided.device = self.source, self.device
        return strided._padded(build, x, padding)

    def _padded(self, build: Builder, x: Value, padding: Sequence[tuple[int, int]]) -> Value | None:
        attrs = {name: () if name == "explicit_paddings" else setting for name, setting in self.attrs.items()}
        if list(padding) == self._same_padding(x):
            attrs["padding"] = "SAME"
        elif not any(map(any, padding)):
            attrs["padding"] = "VALID"
        elif "explicit_paddings" in self.attrs:  # So the graph is for a TensorFlow that has them.
            pairs = [(0, 0), *padding, (0, 0)] if self.channels_last else [(0, 0), (0, 0), *padding]
            attrs.update(padding="EXPLICIT", explicit_paddings=tuple(amount for pair in pairs for amount in pair))
        else:
            return None
        return clone_with(build, self, [x, *self.inputs[1:]], attrs).output

    def _same_padding(self, x: Value) -> list[tuple[int, int]] | None:
        sliding, sizes = self.sliding, self.spatial_sizes(x)
        if sliding is None or sizes is None:
            return None
        pairs = []
        for axis, size in zip(sliding, sizes, strict=True):
            total = (dims.ceil_div(size, axis.stride) - 1) * axis.stride + axis.extent - size
            if not isinstance(total, int):
                return None
            pairs.append((max(total, 0) // 2, max(total + 1, 0) // 2))
        return pairs


class _Padding(_Windowed):
    """An op that can pad its input by stated amounts."""

    def with_padding(self, build: Builder, x: Value, padding: Sequence[tuple[int, int]]) -> Value | None:
        return self._padded(build, x, padding)

    def _unpadded(self, build: Builder, x: Value, attrs: Mapping[str, Any]) -> Value:
        attrs = {name: () if name == "explicit_paddings" else setting for name, setting in attrs.items()}
        return clone_with(build, self, [x, *self.inputs[1:]], {**attrs, "padding": "VALID"}).output


class _Convolution(_Windowed, linear.Convolution):
    @property
    def kernel(self) -> Sequence[Dim] | None:
        shape = self.weights.shape
        return None if shape is None else shape[:-2]


class Conv(_Padding, _Convolution, linear.Conv):
    """Filters end in (input channels of one group, output channels)."""

    kernel_axis, output_axis = 0, -1
    input_axis: ClassVar[int | None] = -2

    @property
    def channels(self) -> Dim | None:
        return None if self.weights.shape is None else self.weights.shape[-1]

    def per_output_channel(self, factors: Array) -> Array | None:
        return factors

    def per_input_channel(self, factors: Array) -> Array | None:
        shape = self.weights.static_shape
        if shape is None or not factors.size or not shape[-2] or factors.size % shape[-2]:
            return None
        groups = factors.reshape(-1, shape[-2]).T
        return groups if groups.shape[1] == 1 else np.repeat(groups, shape[-1] // groups.shape[1], axis=1)

    def transposed(
        self, build: Builder, x: Value, weights: Tensor, sliding: Sequence[Sliding], *, keeps_bias: bool
    ) -> Value | None:
        is_plain = self.op_type == "Conv2D" and self.channels_last and all(axis.padding == (0, 0) for axis in sliding)
        if not is_plain or x.dtype is not dtypes.FLOAT32:
            return None
        strides = (1, *(axis.stride for axis in sliding), 1)
        rows, columns, _, channels = weights.shape
        factors, added = [*strides[:3], 0], [0, rows - strides[1], columns - strides[2], channels]
        if sizes := x.static_shape:
            shape = build.ints(list(np.multiply(sizes, factors) + added))
        else:
            shape = build.make(ShapeOf, x, dtype=build.dialect.index_dtype)
            shape = build.make(Add, build.make(Mul, shape, build.ints(factors)), build.ints(added))
        inputs = [shape, build.constant(weights.transposed((0, 1, 3, 2))), x]
        attrs = {"strides": strides, "padding": "VALID", "data_format": "NHWC"}
        return build.clone(ConvTranspose("Conv2DBackpropInput", inputs, 1, attrs)).output

    @property
    def can_dilate(self) -> bool:
        """On a CPU only Conv2D can, and only in a TensorFlow that writes the attribute."""
        return self.op_type == "Conv2D" and "dilations" in self.attrs

    def dilated(
        self, build: Builder, x: Value, dilations: Sequence[int], padding: Sequence[tuple[int, int]]
    ) -> Value | None:
        """The same filters on `x`, which has its channels last, spread out and with this padding."""
        attrs = {**self.attrs, "dilations": (1, *dilations, 1)}
        return Conv(self.op_type, self.inputs, 1, attrs).with_padding(build, x, padding)

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        """A dilation is SpaceToBatch, the plain convolution, and BatchToSpace. Only even padding goes into them."""
        sliding, padding = self.sliding or (), self.own_padding
        sizes = [size for size in self.spatial_sizes(self.x) or () if isinstance(size, int)]
        blocks = [axis.dilation for axis in sliding]
        if padding is None or len(sizes) < len(padding) or not self.channels_last:
            return
        if max(blocks) > 1 and all(axis.stride == 1 for axis in sliding):
            even = [min(pair) for pair in padding]
            rest = [(before - both, after - both) for (before, after), both in zip(padding, even, strict=True)]
            x = padded(build, self.x, [(0, 0), *rest, (0, 0)], 0) if any(map(any, rest)) else self.x
            extra = [-(size + sum(pair)) % block for size, pair, block in zip(sizes, padding, blocks, strict=True)]
            added = [(both, both + more) for both, more in zip(even, extra, strict=True)]
            x = build.make(SpaceToBatch, x, build.ints(blocks), build.ints(added))
            y = self._unpadded(build, x, {**self.attrs, "dilations": (1,) * (len(blocks) + 2)})
            yield [build.make(BatchToSpace, y, build.ints(blocks), build.ints([(0, more) for more in extra]))]


class DepthwiseConv(Conv):
    """Filters end in (input channels, multiplier)."""

    input_axis, output_axis = None, -2

    @property
    def channels(self) -> Dim | None:
        return None if self.weights.shape is None else dims.product(self.weights.shape[-2:])

    def per_output_channel(self, factors: Array) -> Array | None:
        shape = self.weights.static_shape
        return None if shape is None else factors.reshape(shape[-2:])

    def per_input_channel(self, factors: Array) -> Array | None:
        return factors[:, None]


class ConvTranspose(_Convolution, linear.ConvTranspose):
    """The gradient of a convolution. Its inputs are the result's shape, that convolution's filters, and the data."""

    data_slots = slice(2, 3)

    @property
    def channels(self) -> Dim | None:
        shape = self.output.shape
        return None if shape is None else shape[-1 if self.channels_last else 1]

    def infer_shape(self) -> PartialShape:
        stated, filters = stated_shape(self.inputs[0]), self.weights.shape
        if stated is None:
            return [None] * len(self.attrs["strides"])
        if len(stated) == 2:
            return self.image_shape(filters[-2] if filters else None, stated)
        # The batch size of a shape that is computed is the input's, or the op fails.
        return stated if self.x.shape is None or isinstance(stated[0], int) else (self.x.shape[0], *stated[1:])

    def per_output_channel(self, factors: Array) -> Array | None:
        filters = self.weights.shape
        is_one_group = filters is not None and filters[-2] == factors.size
        return factors[:, None] if is_one_group else None

    def per_input_channel(self, factors: Array) -> Array | None:
        return factors

    def axis_map(self) -> AxisMap | None:
        return super().axis_map() if vector_length(self.inputs[0]) == self.x.rank else None

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        return super().permuted(build, order, [build.pick(inputs[0], order), *inputs[1:]])


class Pool(Varying, _Windowed, linear.Pool):
    @property
    def kernel(self) -> Sequence[Dim]:
        return self.spatial(self.attrs["ksize"])

    def variant(self) -> type[Op] | None:
        channel_axis = -1 if self.channels_last else 1
        spans_channels = any(self.attrs[name][axis] != 1 for name in ("ksize", "strides") for axis in (0, channel_axis))
        return Pure if spans_channels or self.attrs.get("data_format") == "NCHW_VECT_C" else None


class AvgPool(Pool, linear.AveragePool):
    @classmethod
    def build(cls, build: Builder, x: Value, window: Sequence[int]) -> Value:
        attrs = {"ksize": (1, *window, 1), "strides": (1, 1, 1, 1), "padding": "VALID", "data_format": "NHWC"}
        return build.clone(cls("AvgPool", [x], 1, attrs)).output


class MaxPool(_Padding, Pool, linear.MaxPool):
    @property
    def padding_fill(self) -> float:
        return -np.inf

    def with_padding(self, build: Builder, x: Value, padding: Sequence[tuple[int, int]]) -> Value | None:
        fits = all(dims.at_least(size, max(pair) + 1) for size, pair in zip(self.kernel, padding, strict=True))
        return super().with_padding(build, x, padding) if fits else None

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        """A Pad, and the op without padding."""
        padding = self.own_padding
        if padding is not None and self.channels_last and any(map(any, padding)):
            x = padded(build, self.x, [(0, 0), *padding, (0, 0)], self.padding_fill)
            yield [self._unpadded(build, x, self.attrs)]


class FusedBatchNorm(Formatted, linear.BatchNorm):
    epsilon = RealAttr("epsilon", 1e-4)

    @property
    def is_inference(self) -> bool:
        return not self.attrs.get("is_training", True)

    def infer(self) -> Sequence[TensorType]:
        scale = self.inputs[1]
        return [(self.x.dtype, self.x.shape), *[(scale.dtype, scale.shape)] * 2, *[(scale.dtype, None)] * 3]


TABLE: dict[str, type[Node]] = {
    "Conv2D": Conv,
    "Conv3D": Conv,
    "DepthwiseConv2dNative": DepthwiseConv,
    "Conv2DBackpropInput": ConvTranspose,
    "Conv3DBackpropInputV2": ConvTranspose,
    **dict.fromkeys(["AvgPool", "AvgPool3D"], AvgPool),
    **dict.fromkeys(["MaxPool", "MaxPool3D"], MaxPool),
    **dict.fromkeys("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3".split(), FusedBatchNorm),
}
