"""A Pad in front of a convolution or a pool becomes that op's own padding."""

import math

from graphfold.ir import dims
from graphfold.ir.dims import Dim
from graphfold.ir.graph import Value
from graphfold.ops.families.elementwise import Clip, Relu
from graphfold.ops.families.linear import AveragePool, Conv, MaxPool, Pool, Sliding, Windowed
from graphfold.ops.families.quantizing import Dequantize
from graphfold.ops.families.selecting import Pad
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


@rule(Conv, Pool, reading=Pad)
def fold_padding(node: Windowed, rw: Rewriter) -> Replacement:
    """conv(pad(x)) = conv(x) with more padding, and so for a pool whose own padding acts as the Pad does."""
    if not (pad := node.x.made_by(Pad)) or pad.mode != "constant" or isinstance(pad.x.producer, Dequantize):
        return None
    amounts, sliding, channels = pad.amounts, node.sliding, node.channel_axis
    if amounts is None or sliding is None or channels is None or not _acts_alike(pad, node):
        return None
    if amounts[0] != (0, 0) or amounts[channels] != (0, 0):
        return None
    padding = []
    for axis, (before, after) in zip(sliding, amounts[1:-1] if node.channels_last else amounts[2:], strict=True):
        own = (0, 0) if axis.padding is None and axis.kernel == axis.stride == 1 else axis.padding
        if own is None or not isinstance(before, int) or not isinstance(after, int) or min(before, after) < 0:
            return None
        padding.append((own[0] + before, own[1] + after))
    # A pool refuses an empty image, but not one that is all padding.
    if isinstance(node, Pool) and not all(dims.at_least(size, 1) for size in node.spatial_sizes(pad.x) or (0,)):
        return None
    if isinstance(node, AveragePool) and not all(map(_fits, sliding, node.spatial_sizes(node.x) or ())):
        return None
    return node.with_padding(rw, pad.x, padding)


def _fits(window: Sliding, size: Dim) -> bool:
    """A window that is longer than the padded input is divided by its own length only if padding counts."""
    return window.stride == 1 or dims.at_least(size + sum(window.padding or ()) - window.extent, 0)


def _acts_alike(pad: Pad, node: Windowed) -> bool:
    if isinstance(node, MaxPool) and node.padding_fill == -math.inf:
        # Every window holds an element, and no element is less than the fill.
        return pad.fill is not None and math.isfinite(pad.fill) and pad.fill <= _least(pad.x)
    return pad.fill is not None and pad.fill == node.padding_fill


def _least(value: Value) -> float:
    node = value.producer
    if isinstance(node, Clip) and node.limits is not None:
        return min(node.limits)
    return 0 if isinstance(node, Relu) else -math.inf


RULES = [fold_padding]
