"""Two plain ops that are one."""

from graphfold.ir import dims
from graphfold.ir.graph import Value
from graphfold.ops.families.elementwise import Add, Div, Mul, Neg, Pow, Reciprocal, Rsqrt, Sqrt, Square, Sub
from graphfold.ops.families.fused import SquaredDifference
from graphfold.ops.families.linear import Convolution, GlobalAveragePool
from graphfold.ops.families.matmul import Gemm, MatMul
from graphfold.ops.families.quantizing import Dequantize
from graphfold.ops.families.reducing import ReduceMean
from graphfold.ops.op import Op
from graphfold.passes.analysis.commuting import data_uses
from graphfold.passes.analysis.rounding import may_round
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


def _is_plain_scalar(value: Value, number: float, beside: Value) -> bool:
    return value.tensor is not None and value.scalar == number and (value.rank or 0) <= (beside.rank or 0)


def _inverted(node: object) -> Value | None:
    """The y of 1 / y."""
    if isinstance(node, Reciprocal):
        return node.x
    return node.inputs[1] if isinstance(node, Div) and _is_plain_scalar(node.x, 1, node.inputs[1]) else None


def _is_float(value: Value) -> bool:
    return value.dtype is not None and value.dtype.is_float


@rule(Mul, reading=(Reciprocal, Div), phase=Phase.FINISH)
def multiply_by_reciprocal(node: Mul, rw: Rewriter) -> Replacement:
    """x * (1 / y) = x / y."""
    for factor, other in node.either_order():
        y = _inverted(factor.producer)
        if y is not None and factor is not other and factor.sole_reader is node and _is_float(y):
            return rw.make(Div, other, y) if rw.supports(Div, y.dtype) and may_round(rw, node) else None
    return None


@rule(Reciprocal, Div, reading=Sqrt)
def reciprocal_of_root(node: Op, rw: Rewriter) -> Replacement:
    """1 / sqrt(x) = rsqrt(x), in a format that has it."""
    divisor = _inverted(node)
    root = divisor.made_by(Sqrt, alone=True) if divisor else None
    return rw.make(Rsqrt, root.x) if root and rw.supports(Rsqrt, root.x.dtype) and may_round(rw, node) else None


@rule(Square, Mul, Pow, reading=Sub)
def square_of_difference(node: Op, rw: Rewriter) -> Replacement:
    """(a - b) ** 2 = squared_difference(a, b), in a format that has it."""
    x = node.x
    if not x.made_by(Sub, alone=True) or not _is_float(x):
        return None
    is_square = _is_plain_scalar(node.inputs[1], 2, x) if isinstance(node, Pow) else node.inputs[-1] is x
    return (
        rw.make(SquaredDifference, *x.producer.inputs)
        if is_square and rw.supports(SquaredDifference, x.dtype)
        else None
    )


@rule(Add, Sub, reading=Neg)
def add_negated(node: Add | Sub, rw: Rewriter) -> Replacement:
    """x + (-y) = x - y, and x - (-y) = x + y."""
    family = Sub if isinstance(node, Add) else Add
    for term in node.inputs[isinstance(node, Sub) :] if len(node.inputs) == 2 else ():
        if term.made_by(Neg) and len(data_uses(term)) == 1 and rw.supports(family, term.dtype):
            return rw.make(family, node.other(term), term.producer.inputs[0])
    return None


@rule(Add, reading=MatMul, phase=Phase.FINISH)
def product_and_sum_as_gemm(node: Add, rw: Rewriter) -> Replacement:
    """a @ b + c = gemm(a, b, c), on matrices."""
    for product, bias in node.either_order():
        inner = product.made_by(MatMul, alone=True)
        if inner is None or (isinstance(inner, Gemm) and inner.bias is not None):
            continue
        a, b = inner.data
        if a.shape is None or a.rank != 2 or b.rank != 2 or bias is product:
            continue
        # Some runtimes leave out the bias where there is nothing to sum.
        has_terms = dims.at_least(a.shape[not inner.transpose_a], 1) or (b.tensor is not None and b.tensor.size > 0)
        if not has_terms or bias.shape is None or product.shape != node.output.shape:
            continue
        fits = all(size in (1, full) for size, full in zip(bias.shape[::-1], (product.shape or ())[::-1], strict=False))
        is_quantized = a.made_by(Dequantize) or b.made_by(Dequantize)
        if (
            fits
            and not is_quantized
            and inner.graph is node.graph
            and rw.supports(Gemm, a.dtype)
            and may_round(rw, node)
        ):
            if isinstance(inner, Gemm):
                return rw.clone(inner, [a, b, bias], beta=1.0).output
            return rw.make(Gemm, a, b, bias)
    return None


@rule(ReduceMean, phase=Phase.FINISH)
def mean_as_global_pool(node: ReduceMean, rw: Rewriter) -> Replacement:
    """The mean over an image that a convolution reads is a global pool, which runtimes keep in their own layout."""
    shape = node.x.shape
    if shape is None or len(shape) != 4 or not node.keep_dims or node.reduced != [2, 3]:
        return None
    is_filled = all(dims.at_least(size, 1) for size in shape[1:])
    if is_filled and any(isinstance(reader, Convolution) for reader in node.output.uses):
        return (
            rw.make(GlobalAveragePool, node.x)
            if rw.supports(GlobalAveragePool, node.x.dtype) and may_round(rw, node)
            else None
        )
    return None


RULES = [
    multiply_by_reciprocal,
    reciprocal_of_root,
    square_of_difference,
    add_negated,
    product_and_sum_as_gemm,
    mean_as_global_pool,
]
