"""Gives a target that the user has named another form for each that it lacks."""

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


RULES = [legalize]
