"""Erf and Erfc for a named target that lacks them, or that has them only within a Gelu."""

import math

from graphfold.ir.graph import Value
from graphfold.ops.families.elementwise import Add, Erf, Mul, Sub
from graphfold.ops.graphdef.elementwise import Erfc
from graphfold.passes.analysis.polynomials import Expander, Polynomial, is_close, matches, ratio, results, sources
from graphfold.passes.analysis.rounding import may_round
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_ROOT_HALF = math.sqrt(0.5)


@rule(Erf, Erfc)
def respell_gelu(node: Erf | Erfc, rw: Rewriter) -> Replacement:
    """However a Gelu is written, it is (x / 2) * (erf(x / sqrt(2)) + 1), which is what converters look for."""
    dtype = node.x.dtype
    if dtype is None or not rw.audience.lacks(node) or (found := _gelu_around(node)) is None:
        return None
    x, result = found
    if may_round(rw, result.producer):
        rw.site = result.producer
        gate = rw.make(Add, rw.make(Erf, rw.make(Mul, x, rw.scalar(_ROOT_HALF, dtype))), rw.scalar(1, dtype))
        rw.replace(result, rw.make(Mul, rw.make(Mul, x, rw.scalar(0.5, dtype)), gate))
    return None


def _gelu_around(node: Erf | Erfc) -> tuple[Value, Value] | None:
    """Its input and its result."""
    argument: Polynomial = {(1,): _ROOT_HALF if isinstance(node, Erf) else -_ROOT_HALF}
    formula: Polynomial = {(1, 1): 0.5, (1, 0): 0.5} if isinstance(node, Erf) else {(1, 1): 0.5}
    for x in sources(node.x):
        if matches(Expander([x]).expand(node.x), argument):
            expander = Expander([x, node.output])
            for result in results(node.output):
                if is_close(ratio(expander.expand(result), formula) or 0, 1):
                    return x, result
    return None


@rule(Erfc, phase=Phase.LEGALIZE)
def erfc_by_erf(node: Erfc, rw: Rewriter) -> Replacement:
    """erfc(x) = 1 - erf(x), where a result near 0 may lose its digits."""
    dtype = node.x.dtype
    if dtype is None or not rw.audience.lacks(node) or not may_round(rw, node):
        return None
    return rw.make(Sub, rw.scalar(1, dtype), rw.make(Erf, node.x))


RULES = [respell_gelu, erfc_by_erf]
