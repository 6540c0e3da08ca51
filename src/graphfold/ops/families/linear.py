"""Convolutions, pools and batch normalization."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from graphfold.ir import dims
from graphfold.ir.dims import Dim, Shape
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Value
from graphfold.ir.tensor import Tensor
from graphfold.ops.op import Op, PartialShape
from graphfold.ops.params import Param

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class Sliding(NamedTuple):
    """How a window moves along one spatial axis."""

    kernel: Dim
    stride: int = 1
    dilation: int = 1
    padding: tuple[int, int] | None = (0, 0)
    """None pads as much as it takes to give ceil(size / stride) positions."""

    @property
    def extent(self) -> Dim:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def is_pointwise(self) -> bool:
        return self.kernel == self.stride == 1 and self.padding in (None, (0, 0))

    def positions(self, size: Dim) -> Dim:
        if self.padding is None:
            return dims.ceil_div(size, self.stride)
        return dims.floor_div(size + sum(self.padding) - self.extent, self.stride) + 1


class Spatial(Op):
    """An op on a batch of images: axis 0 is the batch, and one axis is the channels."""

    @property
    def channels_last(self) -> bool:
        return False

    @property
    def channel_axis(self) -> int | None:
        rank = self.output.rank or self.x.rank
        return None if rank is None else rank - 1 if self.channels_last else 1

    @property
    def first_spatial_axis(self) -> int:
        return 1 if self.channels_last else 2

    def image_shape(self, channels: Dim | None, spatial: Iterable[Dim | None]) -> PartialShape:
        batch = None if self.x.shape is None else self.x.shape[0]
        return (batch, *spatial, channels) if self.channels_last else (batch, channels, *spatial)

    def spatial_sizes(self, value: Value) -> Sequence[Dim] | None:
        return None if value.shape is None else value.shape[1:-1] if self.channels_last else value.shape[2:]


class Windowed(Spatial):
    """A convolution or a pool."""

    follows_types = True

    @property
    def sliding(self) -> Sequence[Sliding] | None:
        """One for each spatial axis."""
        raise NotImplementedError

    @property
    def channels(self) -> Dim | None:
        """How many channels the result has."""
        shape = self.x.shape
        return None if shape is None else shape[-1 if self.channels_last else 1]

    @property
    def padding_fill(self) -> float | None:
        """The number that `with_padding` pads with, in effect, and that the op's own padding does."""
        return None

    def with_padding(self, build: Builder, x: Value, padding: Sequence[tuple[int, int]]) -> Value | None:
        """The same op on `x`, with this much around each spatial axis in place of its own padding."""
        return None

    @property
    def own_padding(self) -> Sequence[tuple[int, int]] | None:
        """What it adds around each spatial axis, also where that is automatic but follows from the sizes."""
        return None

    @property
    def stated_sliding(self) -> Sequence[Sliding] | None:
        """With all padding in numbers."""
        sliding = self.sliding or ()
        # Runtimes differ on the automatic padding of a single pixel only if they would take it to be below -1.
        is_bare = all(axis.padding is None and axis.kernel == 1 and axis.stride <= 2 for axis in sliding)
        padding = [(0, 0)] * len(sliding) if is_bare else self.own_padding
        return [axis._replace(padding=pair) for axis, pair in zip(sliding, padding, strict=True)] if padding else None

    def with_sliding(self, build: Builder, x: Value, sliding: Sequence[Sliding]) -> Value | None:
        """The same op on `x`, with these strides and this stated padding, which counts as its own does."""
        return None

    def positions(self, sliding: Sliding, size: Dim) -> Dim | None:
        return sliding.positions(size)

    def infer_shape(self) -> PartialShape:
        sliding, sizes = self.sliding, self.spatial_sizes(self.x)
        if sliding is None:
            return None if sizes is None else self.image_shape(self.channels, [None] * len(sizes))
        if sizes is None:
            return self.image_shape(self.channels, [None] * len(sliding))
        return self.image_shape(self.channels, (self.positions(*pair) for pair in zip(sliding, sizes, strict=True)))


class Convolution(Windowed):
    """A plain, depthwise or transposed convolution: linear in its input and in its weights."""

    takes_bias: ClassVar[bool] = False
    """It has an optional third input, a vector that is added to each output channel."""
    weights_slot: ClassVar[int] = 1

    @property
    def weights(self) -> Value:
        return self.inputs[self.weights_slot]

    @property
    def bias(self) -> Value | None:
        return self.operand(2) if self.takes_bias else None

    def multiply_adds(self) -> Sequence[Shape]:
        """Each pixel meets each weight once: a pixel of the result, or of the input if it is transposed."""
        image = self.x if isinstance(self, ConvTranspose) else self.output
        if not image.shape or self.weights.shape is None:
            return ()
        return [(image.shape[0], *(self.spatial_sizes(image) or ()), *self.weights.shape)]

    def per_output_channel(self, factors: Array) -> Array | None:
        """A vector with an entry for each output channel, arranged to broadcast against the weights."""
        return None

    def per_input_channel(self, factors: Array) -> Array | None:
        """The same for a vector with an entry for each input channel."""
        return None

    @property
    def padding_fill(self) -> float | None:
        return 0


class Conv(Convolution):
    """A convolution that is not transposed."""

    kernel_axis: ClassVar[int]
    """The first spatial axis of the weights."""
    input_axis: ClassVar[int | None]
    """The axis of the weights that is summed with the input's channels, or with those of one group."""
    output_axis: ClassVar[int]
    """The axis of the weights that has an entry for each output channel, where each input channel gives one."""

    def on_channels(self, build: Builder, inputs: Sequence[Value]) -> Conv:
        """The same op on inputs with other numbers of channels. A depthwise one stays depthwise."""
        return build.clone(self, inputs)

    def with_weights(self, build: Builder, x: Value, weights: Value, *, keeps_bias: bool = True) -> Conv:
        """The same op with a kernel of another size, or with other input channels."""
        return build.clone(self, [x, weights, *self.inputs[2:]] if keeps_bias else [x, weights])

    def transposed(
        self, build: Builder, x: Value, weights: Tensor, sliding: Sequence[Sliding], *, keeps_bias: bool
    ) -> Value | None:
        """A transposed convolution of one group, whose weights are laid out as this node's. Its padding crops."""
        return None


class ConvTranspose(Convolution):
    pass


class Pool(Windowed):
    pass


class MaxPool(Pool):
    pass


class AveragePool(Pool):
    @classmethod
    def build(cls, build: Builder, x: Value, window: Sequence[int]) -> Value:
        """At every position where the whole window fits, in the dialect's usual layout."""
        raise NotImplementedError


class GlobalPool(Spatial):
    """Reduces every spatial axis to size 1."""

    def infer_shape(self) -> PartialShape:
        sizes, axis = self.spatial_sizes(self.x), self.channel_axis
        if sizes is None or axis is None or self.x.shape is None:
            return None
        return self.image_shape(self.x.shape[axis], [1] * len(sizes))


class GlobalAveragePool(GlobalPool):
    pass


class BatchNorm(Spatial):
    """(x - mean) / sqrt(variance + epsilon) * scale + offset. Inputs 1 to 4 are scale, offset, mean, variance."""

    epsilon: Param[float]

    @property
    def is_inference(self) -> bool:
        """It uses the given statistics, one per channel, and not those of the batch."""
        raise NotImplementedError

    def infer_shape(self) -> PartialShape:
        return self.x.shape
