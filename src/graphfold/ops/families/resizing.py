"""Ops that change the resolution of an image."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from graphfold.ir import dims
from graphfold.ir.dims import Dim
from graphfold.ir.graph import Value
from graphfold.ops.axes import inverse, permute
from graphfold.ops.families.linear import Spatial
from graphfold.ops.families.reshaping import Reshape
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

    @property
    def repeats(self) -> Sequence[int] | None:
        """How many times in a row it gives each element along each axis, if that is all that it does."""
        shape, result = self.x.shape, self.output.shape
        if self.interpolates or shape is None or result is None:
            return None
        # With other factors, positions that are computed in floats can fall short of a whole number.
        ratios = map(dims.exact_quotient, result, shape)
        repeats = [times for times in ratios if isinstance(times, int) and times in (1, 2, 4)]
        return repeats if len(repeats) == len(shape) and self._rounds_down(repeats) else None

    def _rounds_down(self, factors: Sequence[int]) -> bool:
        """Whether position i of the result is i // factor of the input, where the sizes have these ratios."""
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

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        """The channels and the pixels are split into their parts, which are reordered and joined again."""
        source, result = self.x.shape, self.output.shape
        if source is None or result is None:
            return
        is_deep = isinstance(self, DepthToSpace)
        batch, *rest = source if is_deep else result
        channels, rows, columns = (rest[2], *rest[:2]) if self.channels_last else rest
        parts = (batch, dims.floor_div(channels, self.block**2), rows, self.block, columns, self.block)
        channel = (3, 5, 1) if self.blocks_first else (1, 3, 5)
        deep, wide = (
            ((0, 2, 4, *channel), (0, 2, 3, 4, 5, 1)) if self.channels_last else ((0, *channel, 2, 4), range(6))
        )
        before, after = (deep, wide) if is_deep else (wide, deep)
        there = build.native(Reshape).constant_target(source, permute(parts, before))
        back = build.native(Reshape).constant_target(permute(parts, after), result)
        if there is not None and back is not None:
            yield [build.reshape(build.transpose(build.reshape(self.x, there), permute(inverse(before), after)), back)]


class DepthToSpace(BlockShuffle):
    @staticmethod
    def shuffled(channels: Dim, sizes: Sequence[Dim], block: int) -> tuple[Dim, list[Dim]]:
        return dims.floor_div(channels, block**2), [size * block for size in sizes]


class SpaceToDepth(BlockShuffle):
    @staticmethod
    def shuffled(channels: Dim, sizes: Sequence[Dim], block: int) -> tuple[Dim, list[Dim]]:
        return channels * block**2, [dims.floor_div(size, block) for size in sizes]
