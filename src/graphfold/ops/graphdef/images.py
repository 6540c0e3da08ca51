"""TensorFlow's ops that resize images, or move blocks of them between axes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from graphfold.ir import dims
from graphfold.ir.dims import Dim
from graphfold.ir.graph import Node, Value
from graphfold.ops.families import resizing
from graphfold.ops.families.selecting import as_size
from graphfold.ops.graphdef.base import Formatted, Varying, margins, sizes, stated_shape
from graphfold.ops.graphdef.long_tail import Pure
from graphfold.ops.op import Op, PartialShape
from graphfold.ops.params import Attr, IntsOperand

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class Resize(Pure, resizing.Resize):
    @property
    def interpolates(self) -> bool:
        return self.op_type != "ResizeNearestNeighbor"

    def infer_shapes(self) -> Sequence[PartialShape]:
        batch, _, _, channels = sizes(self.x, 4)
        return [(batch, *(stated_shape(self.inputs[1]) or (None, None)), channels)]

    def _rounds_down(self, factors: Sequence[int]) -> bool:
        return not self.attrs.get("align_corners")

    def averages_pixels(self, channel_axis: int) -> bool:
        is_plain = self.op_type in ("ResizeBilinear", "ResizeNearestNeighbor")
        return is_plain and channel_axis == 3 and self.x.dtype is self.output.dtype

    def forwarded(self, index: int) -> Value | None:
        # Cubic and area filters multiply the neighbours by 0, which spreads an infinity.
        return self.x if self.averages_pixels(3) and self.x.shape == self.output.shape else None


class CropAndResize(Pure):
    def infer_shapes(self) -> Sequence[PartialShape]:
        crop = stated_shape(self.inputs[3]) or (None, None)
        return [(sizes(self.inputs[1], 2)[0], *crop, sizes(self.x, 4)[3])]


class _BlockShuffle(Varying, Formatted, resizing.BlockShuffle):
    block = Attr("block_size", 0)

    @classmethod
    def build(cls, build: Builder, x: Value, block: int, *, channels_last: bool, blocks_first: bool) -> Value | None:
        runs = channels_last and blocks_first and block > 1 and build.supports(cls, x.dtype)
        return build.make(cls, x, block=block) if runs else None

    def variant(self) -> type[Op] | None:
        return Pure if self.attrs.get("data_format") == "NCHW_VECT_C" else None


class DepthToSpace(_BlockShuffle, resizing.DepthToSpace):
    pass


class SpaceToDepth(_BlockShuffle, resizing.SpaceToDepth):
    pass


class _BatchBlocks(Op):
    """Its inputs are the data, a block size for each spatial axis, and two margins for each."""

    blocks = IntsOperand(1)

    @property
    def margins(self) -> Sequence[tuple[Dim, Dim]] | None:
        entries = self.inputs[2].entries
        return None if entries is None else margins(entries)

    def batch(self, size: Dim, count: Dim) -> Dim:
        raise NotImplementedError

    def resized(self, size: Dim, block: int, margin: Dim) -> Dim:
        raise NotImplementedError

    def infer_shape(self) -> PartialShape:
        shape, blocks, pairs = self.x.shape, self.blocks, self.margins
        if shape is None or blocks is None:
            return None if shape is None else [None] * len(shape)
        spatial = [
            None if pairs is None else as_size(self.resized(shape[1 + axis], block, sum(pairs[axis])))
            for axis, block in enumerate(blocks)
        ]
        return (self.batch(shape[0], dims.product(blocks)), *spatial, *shape[1 + len(blocks) :])


class SpaceToBatch(_BatchBlocks):
    def batch(self, size: Dim, count: Dim) -> Dim:
        return size * count

    def resized(self, size: Dim, block: int, margin: Dim) -> Dim:
        return dims.floor_div(size + margin, block)


class BatchToSpace(_BatchBlocks):
    def batch(self, size: Dim, count: Dim) -> Dim:
        return dims.floor_div(size, count)

    def resized(self, size: Dim, block: int, margin: Dim) -> Dim:
        return size * block - margin


TABLE: dict[str, type[Node]] = {
    **dict.fromkeys("ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor".split(), Resize),
    "CropAndResize": CropAndResize,
    "DepthToSpace": DepthToSpace,
    "SpaceToDepth": SpaceToDepth,
    "SpaceToBatchND": SpaceToBatch,
    "BatchToSpaceND": BatchToSpace,
}
