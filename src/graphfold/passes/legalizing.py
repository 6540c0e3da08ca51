"""Gives a target that the user has named another form for each that it lacks."""

import numpy as np

from graphfold.ir import dtypes
from graphfold.ir.graph import Constant
from graphfold.ops.families.elementwise import Greater
from graphfold.ops.op import Op
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


@rule(Op, phase=Phase.LEGALIZE)
def legalize(node: Op, rw: Rewriter) -> Replacement:
    """An op that a chosen target lacks is the first of its decompositions that the target has."""
    for values in node.decompositions(rw) if rw.audience.lacks(node) else ():
        rw.replace_outputs(node, values)
        if rw.commit(is_strict=True):
            break
    return None


@rule(Constant, phase=Phase.LEGALIZE)
def legalize_flags(node: Constant, rw: Rewriter) -> Replacement:
    """A constant of bools that a chosen target lacks is a comparison of numbers."""
    if node.tensor.dtype is not dtypes.BOOL or node.tensor.is_vast or not rw.audience.lacks(node):
        return None
    return rw.make(Greater, rw.constant(node.tensor.array().astype(np.float32)), rw.scalar(0, dtypes.FLOAT32))


RULES = [legalize_flags, legalize]
