"""Convolutions in one dimension, which TensorFlow runs on images that are one row high."""

from graphfold.ir.graph import Value
from graphfold.ops.families.linear import Conv
from graphfold.ops.families.reshaping import Reshaping
from graphfold.ops.families.selecting import Pad
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


def is_one_row(image: Value, flat: Value) -> bool:
    return flat.rank == 3 and flat.shape is not None and image.shape == (flat.shape[0], 1, *flat.shape[1:])


@rule(Conv, reading=Reshaping)
def pad_of_one_row(node: Conv, rw: Rewriter) -> Replacement:
    """conv(ExpandDims(pad(x))) = conv(ExpandDims(x)) with that padding as its own."""
    if not (row := node.x.made_by(Reshaping)) or not isinstance(pad := row.x.producer, Pad) or not node.channels_last:
        return None
    if len(node.x.uses) > 1 or len(row.x.uses) > 1 or not is_one_row(node.x, row.x):
        return None
    amounts, sliding = pad.amounts, node.sliding
    if amounts is None or sliding is None or pad.mode != "constant" or pad.fill != 0:
        return None
    batch, (before, after), channels = amounts
    if batch != (0, 0) or channels != (0, 0) or any(axis.padding != (0, 0) for axis in sliding):
        return None
    if not isinstance(before, int) or not isinstance(after, int):
        return None
    return node.with_padding(rw, rw.unsqueeze(pad.x, [1]), [(0, 0), (before, after)])


RULES = [pad_of_one_row]
