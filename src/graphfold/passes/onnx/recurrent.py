"""Inputs that a recurrent layer does not need."""

from graphfold.ir.graph import ABSENT, Value
from graphfold.ops.families.generating import Fill
from graphfold.ops.families.reshaping import Reshaping, Transpose
from graphfold.ops.families.selecting import Expand, Gather, Split, Tile
from graphfold.ops.families.slicing import Slice
from graphfold.ops.onnx.recurrent import Recurrent
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_STATE_SLOTS = 5, 6


@rule(Recurrent)
def zero_initial_state(node: Recurrent, rw: Rewriter) -> Replacement:
    """A recurrent layer starts from zeros unless it is given a state, so it need not be given zeros."""
    inputs = [ABSENT if slot in _STATE_SLOTS and _is_zeros(value) else value for slot, value in enumerate(node.inputs)]
    return rw.clone(node, inputs).outputs if inputs != node.inputs else None


def _is_zeros(value: Value) -> bool:
    while isinstance(node := value.producer, (Expand, Tile, Reshaping, Transpose, Slice, Split, Gather)):
        value = node.x
    if isinstance(node, Fill):
        return node.element is not None and not node.element
    tensor = value.tensor
    return tensor is not None and not tensor.is_vast and not any(piece.any() for piece in tensor.pieces())


RULES = [zero_initial_state]
