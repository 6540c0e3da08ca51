"""Quantize and dequantize. Runtimes look for these around an op to run it on integers."""

from graphfold.ir.graph import Sink
from graphfold.ops.op import Op, PartialShape


class Converting(Op):
    """Goes from real numbers to integers or back. Nothing may come between it and the ops around it."""


class Quantize(Converting):
    @property
    def foldable(self) -> bool:
        return not any(isinstance(reader, Dequantize) for reader in self.output.uses)

    def infer_shape(self) -> PartialShape:
        return self.x.shape


class Dequantize(Converting):
    @property
    def foldable(self) -> bool:
        return all(isinstance(reader, Sink) for reader in self.output.uses)

    def infer_shape(self) -> PartialShape:
        return self.x.shape


class DynamicQuantize(Converting):
    """Finds its own scale and zero point, which are its other outputs."""


class MatMulInteger(Op):
    """The product of two matrices of integers. Its other inputs are their zero points."""
