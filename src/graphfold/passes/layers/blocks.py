"""Images whose squares of pixels are stacked into channels, as the first layer of many detectors does."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from graphfold.ir import dims
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Node, Value
from graphfold.ir.tensor import PIECE_BYTES
from graphfold.ops.families.linear import Conv, Sliding
from graphfold.ops.families.reshaping import Reshaping, Transpose
from graphfold.ops.families.resizing import SpaceToDepth
from graphfold.ops.families.selecting import Concat
from graphfold.ops.families.slicing import Cut, Slice, window
from graphfold.passes.analysis.rounding import may_round
from graphfold.passes.layout.local.runs import block_shuffles, ending_at
from graphfold.rewrite.budget import freed_bytes
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_MAX_WEIGHT_BYTES = 16 * PIECE_BYTES


class _Stacking(NamedTuple):
    image: Value
    block: int
    channels_last: bool
    corners: list[int]
    """For each position in a square, row by row, its place in the stack."""
    blocks_first: bool = True

    def channels(self, depth: int) -> Array:
        """The channel that each of (channel of the image, row in the square, column in the square) goes to."""
        corner, own = np.reshape(self.corners, (self.block, self.block)), np.arange(depth).reshape(-1, 1, 1)
        return np.asarray(corner * depth + own if self.blocks_first else own * self.block**2 + corner)


@rule(Concat, reading=Slice)
def slices_as_space_to_depth(node: Concat, rw: Rewriter) -> Replacement:
    """The slices x[i::n, j::n] of an image, joined on the channels row by row, are SpaceToDepth(x)."""
    found = _sliced(node)
    if found is None or found.corners != sorted(found.corners):
        return None
    return rw.native(SpaceToDepth).build(
        rw, found.image, found.block, channels_last=found.channels_last, blocks_first=True
    )


@rule(Conv, reading=(Concat, Reshaping, SpaceToDepth))
def convolve_blocks(node: Conv, rw: Rewriter) -> Replacement:
    """conv(SpaceToDepth(x)) = conv(x) with a larger kernel and stride, whatever the order of the channels."""
    found, weights, axis = _stacking(node.x.producer, rw), node.weights.tensor, node.input_axis
    if found is None or weights is None or axis is None or found.channels_last != node.channels_last:
        return None
    sliding, block, channels = node.stated_sliding, found.block, (node.x.shape or ())[node.channel_axis or 0]
    if sliding is None or any(each.dilation > 1 for each in sliding) or weights.shape[axis] != channels:
        return None
    sizes = node.spatial_sizes(found.image) or ()
    if any(dims.at_most(size + 1, each.kernel * block) for size, each in zip(sizes, sliding, strict=False)):
        return None  # Most of the kernel reads padding, and another rule drops that.
    if len(node.x.uses) > 1 or not 0 < weights.nbytes <= _MAX_WEIGHT_BYTES or not may_round(rw, node):
        return None
    if not rw.may_grow(node, weights.nbytes - freed_bytes([node.weights], node)):
        return None
    places = axis, node.kernel_axis, node.kernel_axis + 1
    taps = np.moveaxis(weights.array(), places, (0, 1, 2))[found.channels(weights.shape[axis] // block**2)]
    depth, _, _, rows, columns, outputs = taps.shape
    taps = taps.transpose(0, 3, 1, 4, 2, 5).reshape(depth, rows * block, columns * block, outputs)
    wide = node.with_weights(rw, found.image, rw.constant(np.moveaxis(taps, (0, 1, 2), places)))
    return wide.with_sliding(rw, found.image, [_enlarged(each, block) for each in sliding])


def _enlarged(axis: Sliding, block: int) -> Sliding:
    before, after = axis.padding or (0, 0)
    return Sliding(axis.kernel * block, axis.stride * block, 1, (before * block, after * block))


def _stacking(node: Node, rw: Rewriter) -> _Stacking | None:
    if isinstance(node, Concat):
        return _sliced(node)
    if isinstance(node, SpaceToDepth):
        return _Stacking(node.x, node.block, node.channels_last, [*range(node.block**2)], node.blocks_first)
    if not isinstance(node, Reshaping) or not node.x.made_by(Transpose, alone=True) or (node.x.rank or 0) < 5:
        return None
    for run in ending_at(node, rw):
        for family, block, channels_last, blocks_first in block_shuffles(run, node.output.shape or ()):
            if family is SpaceToDepth and not run.pointwise:
                return _Stacking(run.x, block, channels_last, [*range(block**2)], blocks_first)
    return None


def _sliced(node: Concat) -> _Stacking | None:
    """A Concat takes only parts of one size, so the block divides the image wherever it runs."""
    parts, axis = node.data, node.position
    block, first = math.isqrt(len(parts)), parts[0].made_by(Slice)
    if block < 2 or block**2 != len(parts) or first is None or first.x.rank != 4 or axis not in (1, 3):
        return None
    shape, stepped = first.x.shape or (), (1, 2) if axis == 3 else (2, 3)

    def windows(cuts: dict[int, Cut]) -> list[object]:
        return [window(cuts.get(axis, Cut()), size) for axis, size in enumerate(shape)]

    slices = [part.producer for part in parts]
    if not all(isinstance(each, Slice) and each.x is first.x and each.cuts for each in slices):
        return None
    taken = [all(each.cuts.values()) and windows(each.cuts) for each in slices]  # type: ignore[attr-defined]
    starts = itertools.product(range(block), repeat=2)
    wanted = [windows({axis: Cut(at, None, block) for axis, at in zip(stepped, pair, strict=True)}) for pair in starts]
    if not all(each in taken for each in wanted):
        return None
    return _Stacking(first.x, block, axis == 3, list(map(taken.index, wanted)))


RULES = [slices_as_space_to_depth, convolve_blocks]
