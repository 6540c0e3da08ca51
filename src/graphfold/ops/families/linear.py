"""Matrix products, convolutions, pools and batch normalization."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphfold.ir import dims
from graphfold.ir.dims import Dim
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Value
from graphfold.ops.op import Op, PartialShape
from graphfold.ops.params import Fixed, Param


class MatMul(Op):
    """NumPy's matmul, of operands whose last two axes may be swapped first."""

    data_slots = slice(0, 2)
    transpose_a: Param[Any] = Fixed(False)
    transpose_b: Param[Any] = Fixed(False)

    def infer_shape(self) -> PartialShape:
        a, b = (value.shape for value in self.data)
        if a is None or b is None:
            return None
        rows = (a[-1 if self.transpose_a else -2],) if len(a) > 1 else ()
        columns = (b[-2 if self.transpose_b else -1],) if len(b) > 1 else ()
        return (*dims.broadcast_shapes([a[:-2], b[:-2]]), *rows, *columns)

    def evaluate(self, *data: Array) -> Array | None:
        a, b = data
        if a.dtype.kind not in "iuf":
            return None
        a, b = (x.swapaxes(-1, -2) if swap else x for x, swap in ((a, self.transpose_a), (b, self.transpose_b)))
        return np.asarray(a @ b)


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

    def image_shape(self, channels: Dim | None, spatial: Iterable[Dim | None]) -> PartialShape:
        batch = None if self.x.shape is None else self.x.shape[0]
        return (batch, *spatial, channels) if self.channels_last else (batch, channels, *spatial)

    def spatial_sizes(self, value: Value) -> Sequence[Dim] | None:
        return None if value.shape is None else value.shape[1:-1] if self.channels_last else value.shape[2:]


class Windowed(Spatial):
    """A convolution or a pool."""

    @property
    def sliding(self) -> Sequence[Sliding] | None:
        """One for each spatial axis."""
        raise NotImplementedError

    @property
    def channels(self) -> Dim | None:
        """How many channels the result has."""
        shape = self.x.shape
        return None if shape is None else shape[-1 if self.channels_last else 1]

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

    @property
    def weights(self) -> Value:
        return self.inputs[1]

    @property
    def bias(self) -> Value | None:
        return None


class Conv(Convolution):
    """A convolution that is not transposed."""


class ConvTranspose(Convolution):
    pass


class Pool(Windowed):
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
