"""Quantization that is done twice."""

from graphfold.ops.onnx.quantizing import Dequantize, Quantize
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


@rule(Quantize, reading=Dequantize)
def quantized_again(node: Quantize, rw: Rewriter) -> Replacement:
    """Quantize(Dequantize(q)) = q, where both have the same scale, zero point and type."""
    inner = node.x.made_by(Dequantize)
    return inner.x if inner is not None and node.undoes(inner) else None


RULES = [quantized_again]
