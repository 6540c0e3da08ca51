"""Ops that mean something else in some opsets than their class in the table says."""

import sys

from graphfold.ir.graph import Node
from graphfold.ops.onnx.long_tail import Positionwise, SameShape
from graphfold.ops.onnx.matmul import AnyRankGemm

ERAS: dict[str, tuple[range, type[Node]]] = {
    # Their operands must all have one shape.
    **dict.fromkeys(["Max", "Mean", "Min", "Sum"], (range(8), Positionwise)),
    # An experiment of the same name, which has no `axes`.
    "MeanVarianceNormalization": (range(9), SameShape),
    "Gemm": (range(29, sys.maxsize), AnyRankGemm),
}
"""Those opsets, and the class that it has in them."""
