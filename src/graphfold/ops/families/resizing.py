"""Ops that change the resolution of an image."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from graphfold.ir import dims
from graphfold.ir.dims import Dim
from graphfold.ir.graph import Value
from graphfold.ops.families.linear import Spatial
from graphfold.ops.op import Op, PartialShape
from graphfold.ops.params import Fixed, Param

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class Resize(Op):
    """Samples its input on another grid."""

    @property
    def interpolates(self) -> bool:
        """False if each result is the nearest element."""
        return True

    @property
    def changes_nothing(self) -> bool:
        return False

    def averages_pixels(self, channel_axis: int) -> bool:
        """Whether each result is a mean, with no negative weight, of elements of its own image and channel."""
        return False

    def on_channels(self, build: Builder, x: Value, channel_axis: int, added: int) -> Value:
        """The same op on an input that has so many more channels."""
        return build.with_data(self, x)


class BlockShuffle(Spatial):
    """Trades channels for squares of pixels, `block` on a side."""

    block: Param[int]
    blocks_first: Param[bool] = Fixed(True)
    """A channel's number is (row in block, column in block, depth). Otherwise depth comes first."""

    @classmethod
    def build(cls, build: Builder, x: Value, block: int, *, channels_last: bool, blocks_first: bool) -> Value | None:
        """None if the format has no such op, or not on this type."""
        return None

    def infer_shape(self) -> PartialShape:
        shape, sizes = self.x.shape, self.spatial_sizes(self.x)
        if shape is None or sizes is None:
            return [None] * 4
        if len(shape) != 4 or self.block < 1:
            raise ValueError("it needs a batch of images and a positive block size")
        return self.image_shape(*self.shuffled(shape[3 if self.channels_last else 1], sizes, self.block))

    @staticmethod
    def shuffled(channels: Dim, sizes: Sequence[Dim], block: int) -> tuple[Dim, list[Dim]]:
        """The channels and the spatial sizes of the result."""
        raise NotImplementedError


class DepthToSpace(BlockShuffle):
    @staticmethod
    def shuffled(channels: Dim, sizes: Sequence[Dim], block: int) -> tuple[Dim, list[Dim]]:
        return dims.floor_div(channels, block**2), [size * block for size in sizes]


class SpaceToDepth(BlockShuffle):
    @staticmethod
    def shuffled(channels: Dim, sizes: Sequence[Dim], block: int) -> tuple[Dim, list[Dim]]:
        return channels * block**2, [dims.floor_div(size, block) for size in sizes]
