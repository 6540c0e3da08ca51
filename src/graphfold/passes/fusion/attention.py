"""softmax(q @ k.T * scale) @ v into the standard op, where ONNX Runtime computes the same with it.

That leaves out masks, since it gives zeros for a row that is masked throughout, and sizes that may
be 0, which it refuses.
"""

from graphfold.ir import dims
from graphfold.ir.graph import Node, Value
from graphfold.ops.axes import permute
from graphfold.ops.families.fused import Attention
from graphfold.ops.families.matmul import MatMul
from graphfold.ops.families.reducing import Softmax
from graphfold.ops.families.reshaping import Transpose
from graphfold.passes.analysis.affine import as_step
from graphfold.passes.analysis.rounding import may_round
from graphfold.passes.fusion.missed import can_fuse
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_SWAP_LAST = (0, 1, 3, 2)


@rule(Softmax, phase=Phase.FINISH)
def fuse_attention(node: Softmax, rw: Rewriter) -> Replacement:
    """softmax(q @ transpose(k) * s) @ v = attention(q, k, v), without a mask and where no size can be 0."""
    mixing, scores, scale = node.output.sole_reader, node.x, 1.0
    if mixing is None or not _is_plain_product(mixing) or mixing.inputs[0] is not node.output or node.position != 3:
        return None
    step = as_step(scores.producer)
    if step is not None and step.change.is_uniform_scale and step.change.is_positive and len(scores.uses) == 1:
        scores, scale = step.x, float(step.change.parts[0])
    if not _is_plain_product(scores.producer) or len(scores.uses) > 1 or mixing.inputs[1] is node.output:
        return None
    (queries, columns), values = scores.producer.inputs, mixing.inputs[1]
    turn = columns.made_by(Transpose, alone=True)
    if turn is None or turn.perm is None:
        return None
    if (
        not _have_same_heads(queries, columns, values)
        or not may_round(rw, mixing)
        or not can_fuse(rw, node, Attention, [scores.producer, node, mixing], 1)
    ):
        return None
    rw.site = mixing
    keys = rw.transpose(turn.x, permute(turn.perm, _SWAP_LAST))
    rw.replace(mixing.output, rw.make(Attention, queries, keys, values, scale=scale))
    return None


def _is_plain_product(node: Node) -> bool:
    return isinstance(node, MatMul) and node.output.rank == 4 and not (node.transpose_a or node.transpose_b)


def _have_same_heads(*operands: Value) -> bool:
    shapes = [value.shape or () for value in operands]
    is_filled = all(len(shape) == 4 and all(dims.at_least(size, 1) for size in shape) for shape in shapes)
    return is_filled and len({shape[:2] for shape in shapes}) == 1


RULES = [fuse_attention]
