"""Other forms for a While that a named target can't take."""

from graphfold.ir.graph import Node
from graphfold.ops.copying import Instance
from graphfold.ops.families.control import truth
from graphfold.ops.graphdef.functional import LOWERING, While, is_pure
from graphfold.ops.graphdef.lists import ListOp
from graphfold.ops.trials import foresee
from graphfold.passes.control.inlining import can_inline, insert_copy
from graphfold.passes.graphdef.switches.unrolling import MOST_COPIES
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


@rule(While, phase=Phase.LEGALIZE)
def unlowered_while(node: While, rw: Rewriter) -> Replacement:
    """A While does not ask to be lowered, for a named target that would obey and then lack its lists."""
    if any(limit.name == "lowering" for limit in rw.audience.lacks(node)):
        rw.assign(node, attrs={**node.attrs, LOWERING: False}, edited=True)
    return None


@rule(While, phase=Phase.LEGALIZE)
def unroll_while(node: While, rw: Rewriter) -> Replacement:
    """A While with a known number of trips is its body so many times, for a named target that lacks it or its lists."""
    parts: list[Node] = [value.producer for value in node.inputs if isinstance(value.producer, ListOp)]
    if not any(map(rw.audience.lacks, [node, *parts])) or not can_inline(node, node.body):
        return None
    if not all(map(is_pure, node.bodies)) or (trips := _trips(node, rw)) is None:
        return None
    state, start = rw.gates.start(node, node.inputs)
    for trip in range(trips):
        instance = Instance(node, node.body, state)
        for copy in instance.nodes(f"{node.label}/{trip}/"):
            if start:
                copy.set_controls([*copy.controls, *start])
            insert_copy(rw, copy)
        state = instance.outputs
    rw.gates.finish(node, state, start)
    return None


def _trips(node: While, rw: Rewriter) -> int | None:
    (body, condition), state, space = node.bodies, node.inputs, rw.context.model.space
    for trip in range(MOST_COPIES // (len(body.nodes) + len(condition.nodes))):
        test = foresee(condition, state, space)[0]
        holds = truth(test) if test.shape == () else None
        if not holds:
            return None if holds is None else trip
        state = foresee(body, state, space)
    return None


RULES = [unlowered_while, unroll_while]
