"""Dilated convolutions, as converters write TensorFlow's SpaceToBatch and BatchToSpace."""

from graphfold.ir.graph import Value
from graphfold.ops.axes import Order, permute, span
from graphfold.ops.families.reshaping import Transpose
from graphfold.ops.families.resizing import DepthToSpace, SpaceToDepth
from graphfold.ops.onnx.linear import Conv
from graphfold.passes.analysis.rounding import may_round
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_SWAP = 1, 0, 2, 3
"""The batch stands in for the channels, so that it is what the blocks go into."""


@rule(DepthToSpace, reading=Transpose, phase=Phase.PRUNE)
def dilation_by_blocks(node: DepthToSpace, rw: Rewriter) -> Replacement:
    """A Conv between a SpaceToDepth into the batch and its inverse is one dilated Conv.

    It comes early, before other rules respell the Transposes between the three.
    """
    convolved, behind = _untransposed(node.x)
    conv = convolved.made_by(Conv, alone=True)
    if conv is None or behind != _SWAP or (sliding := conv.sliding) is None:
        return None
    stacked, before = _untransposed(conv.x)
    spread, block = stacked.made_by(SpaceToDepth), node.block
    if spread is None or before != _SWAP or (spread.block, spread.blocks_first) != (block, node.blocks_first):
        return None
    if any(axis.stride > 1 or axis.padding is None for axis in sliding) or not may_round(rw, conv):
        return None
    pads, dilations = [amount * block for amount in conv.pads], [axis.dilation * block for axis in sliding]
    return rw.transpose(rw.with_data(conv, rw.transpose(spread.x, _SWAP), pads=pads, dilations=dilations), _SWAP)


def _untransposed(value: Value) -> tuple[Value, Order]:
    """The image in front of a chain of Transposes that serves nothing else, and their joint perm."""
    perm = span(4)
    while (node := value.made_by(Transpose, alone=True)) is not None and node.perm and len(node.perm) == 4:
        value, perm = node.x, permute(node.perm, perm)
    return value, perm


RULES = [dilation_by_blocks]
