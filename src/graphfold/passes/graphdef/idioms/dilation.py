"""Dilated convolutions, which `tf.nn.convolution` writes as SpaceToBatch, a plain one, and BatchToSpace."""

from graphfold.ir.graph import Value
from graphfold.ops.families import elementwise as ew
from graphfold.ops.families.linear import BatchNorm, Convolution
from graphfold.ops.families.reshaping import Reshaping
from graphfold.ops.graphdef.images import BatchToSpace, SpaceToBatch
from graphfold.ops.graphdef.linear import Conv
from graphfold.passes.graphdef.idioms.conv1d import is_one_row
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


@rule(BatchToSpace)
def dilated_convolution(node: BatchToSpace, rw: Rewriter) -> Replacement:
    """BatchToSpace(Conv(SpaceToBatch(x))) is one dilated Conv, in one or two dimensions."""
    blocks = node.blocks
    if blocks is None or len(blocks) > 2:
        return None
    is_flat = len(blocks) == 1  # It runs on images that are one row high.
    convolved = _before_reshaping(node.x) if is_flat else node.x
    if not (conv := convolved.made_by(Conv, alone=True)) or not conv.can_dilate or len(node.x.uses) > 1:
        return None
    spread = (_before_reshaping(conv.x) if is_flat else conv.x).producer
    if not isinstance(spread, SpaceToBatch) or spread.blocks != blocks or not conv.channels_last:
        return None
    if is_flat and not (is_one_row(conv.x, spread.output) and is_one_row(convolved, node.x)):
        return None
    sliding, padding = conv.sliding, _net_padding(spread, node)
    if padding is None or sliding is None or any(axis[1:] != (1, 1, (0, 0)) for axis in sliding):
        return None
    if not is_flat:
        return conv.dilated(rw, spread.x, blocks, padding)
    result = conv.dilated(rw, rw.unsqueeze(spread.x, [1]), (1, *blocks), [(0, 0), *padding])
    return result and rw.squeeze(result, [1])


def _before_reshaping(value: Value) -> Value:
    return value.producer.x if isinstance(value.producer, Reshaping) else value


def _net_padding(spread: SpaceToBatch, gathered: BatchToSpace) -> list[tuple[int, int]] | None:
    """The zeros that are added and whose results are not cropped again."""
    added, cropped = spread.margins, gathered.margins
    if added is None or cropped is None:
        return None
    padding = []
    for (before, after), (first, last) in zip(added, cropped, strict=True):
        before, after = before - first, after - last
        if not isinstance(before, int) or not isinstance(after, int) or min(before, after) < 0:
            return None
        padding.append((before, after))
    return padding


@rule(ew.Add, ew.Sub, ew.Mul, ew.Div, BatchNorm, reading=BatchToSpace, phase=Phase.FINISH)
def scale_before_batch_to_space(node: ew.Elementwise | BatchNorm, rw: Rewriter) -> Replacement:
    """A scale or shift for each channel goes before BatchToSpace, where it folds into the convolution."""
    if not (gathered := node.x.made_by(BatchToSpace, alone=True)) or len(gathered.x.uses) > 1:
        return None
    source, rank = gathered.x.producer, node.x.rank
    if not isinstance(source.x.producer if isinstance(source, ew.Add) else source, Convolution):
        return None
    if gathered.blocks is None or rank != len(gathered.blocks) + 2 or node.output.shape != node.x.shape:
        return None
    if isinstance(node, BatchNorm) and not (node.is_inference and node.channels_last):
        return None
    for operand in node.inputs[1:]:
        if operand.tensor is None or any(size != 1 for size in operand.tensor.shape[:-1]):
            return None
    return rw.with_data(gathered, rw.clone(node, [gathered.x, *node.inputs[1:]]).output)


RULES = [dilated_convolution, scale_before_batch_to_space]
