"""Einsums that have an op of their own."""

from graphfold.ops.families.matmul import Einsum, MatMul
from graphfold.passes.analysis.rounding import may_round
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


@rule(Einsum, phase=Phase.FINISH)
def einsum_as_product(node: Einsum, rw: Rewriter) -> Replacement:
    """einsum("...ik,...kj->...ij", a, b) = a @ b, also where one operand has its last two axes swapped."""
    factors = node.factors
    if factors is None or not rw.supports(MatMul, node.x.dtype):
        return None
    (a, swaps_a), (b, swaps_b) = factors
    # Where broadcasting takes another op, that one multiplies matrix by matrix, which is slower than the Einsum.
    if (a.rank != b.rank and not rw.dialect.matmul_takes_any_rank) or (swaps_a and swaps_b) or not may_round(rw, node):
        return None
    return rw.make(MatMul, *(rw.transpose(x, _last_two_swapped(x.rank or 0)) if swaps else x for x, swaps in factors))


def _last_two_swapped(rank: int) -> list[int]:
    return [*range(rank - 2), rank - 1, rank - 2]


RULES = [einsum_as_product]
