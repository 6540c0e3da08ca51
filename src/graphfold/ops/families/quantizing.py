"""Quantize and dequantize. Runtimes look for these around an op to run it on integers."""

from graphfold.ir.graph import ABSENT, Node, Sink
from graphfold.ops.families.elementwise import Identity
from graphfold.ops.families.reshaping import Reshaping, Transpose
from graphfold.ops.families.selecting import Split
from graphfold.ops.families.slicing import Slice
from graphfold.ops.op import Op, PartialShape


class Converting(Op):
    """Goes from real numbers to integers or back. Nothing may come between it and the ops around it."""


class Quantize(Converting):
    def infer_shape(self) -> PartialShape:
        return self.x.shape


class Dequantize(Converting):
    @property
    def foldable(self) -> bool:
        """Stored integers stay integers, so the floats must not be what an op computes on."""
        pending = [self.output]
        for value in pending:
            for reader in value.uses:
                if isinstance(reader, (Reshaping, Transpose, Slice, Split, Identity)):
                    pending += reader.outputs
                elif not (_quantizes(reader) or (isinstance(reader, Sink) and value is self.output)):
                    return False
        return True

    def infer_shape(self) -> PartialShape:
        return self.x.shape


def _quantizes(node: Node) -> bool:
    """Whether it is a Quantize that will be folded once its data is."""
    return isinstance(node, Quantize) and all(x.tensor is not None or x is ABSENT for x in node.inputs[1:])


class DynamicQuantize(Converting):
    """Finds its own scale and zero point, which are its other outputs."""


class MatMulInteger(Op):
    """The product of two matrices of integers. Its other inputs are their zero points."""
