"""What a file may leave unsaid for TensorFlow, and a named target needs to be told."""

from graphfold.ir.graph import Input, Node
from graphfold.ir.tensor import ArrayTensor
from graphfold.ops.families.linear import Windowed
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_MOST_BYTES = 2**16
"""The writer stores a larger one as its one value again."""


@rule(Node, phase=Phase.LEGALIZE)
def spell_out_constant(node: Node, rw: Rewriter) -> Replacement:
    """A constant that is stored as one repeated value is stored in full."""
    for position, value in enumerate(node.inputs if rw.audience.named else ()):
        tensor = value.tensor
        if tensor is None or not tensor.stored_bytes < tensor.nbytes <= _MOST_BYTES:
            continue
        if any(limit.name == "repeated-constant" for limit in rw.audience.lacks(node)):
            rw.set_input(node, position, rw.constant(ArrayTensor(tensor.array(), tensor.dtype)))
    return None


@rule(Windowed)
def rank_of_input(node: Windowed, rw: Rewriter) -> Replacement:
    """An input that only convolutions and pools read has their rank, since they fail on any other."""
    x, rank = node.x, node.output.rank
    if x.shape is not None or rank is None or not isinstance(x.producer, Input) or not rw.audience.lacks(x.producer):
        return None
    if all(isinstance(reader, Windowed) and reader.x is x and not reader.controls for reader in x.uses):
        rw.assign(x, shape=tuple(rw.context.model.space.dim() for _ in range(rank)))
        for reader in x.uses:
            rw.revisit(reader)
    return None


RULES = [spell_out_constant, rank_of_input]
