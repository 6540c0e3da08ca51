"""Branches after which the model can't go on.

PyTorch exports `x.squeeze(axis)` as an If on the axis's size, whose branches give different ranks.
Where one of those ranks makes a later op fail, the other branch is taken on every input that works.
"""

from graphfold.ir.graph import Graph, Node
from graphfold.ops.families.control import Conditional, Loop, Recurrent
from graphfold.ops.families.linear import Convolution
from graphfold.ops.families.matmul import Gemm
from graphfold.ops.families.reshaping import Transpose
from graphfold.ops.inference import Inference
from graphfold.ops.trials import Snapshot, copy_facts
from graphfold.passes.control.inlining import can_inline, inline
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule
from graphfold.rewrite.worklist import Worklist

_LOOKAHEAD = 200


@rule(Conditional)
def failing_branch(node: Conditional, rw: Rewriter) -> Replacement:
    """An If is one branch where the other gives a rank that an op after it refuses."""
    if not rw.dialect.runs_every_node:
        return None
    # An axis too many is the usual failure, and finding none takes longest.
    first, second = sorted(node.bodies, key=_ranks, reverse=True)
    for branch, other in ((first, second), (second, first)):
        fails_inside = any(map(_refuses_rank, branch.nodes))
        if not (fails_inside or _ranks(first) != _ranks(second)) or not can_inline(node, other):
            continue
        if fails_inside or _leads_to_failure(node, branch, Inference(rw.context.model.space)):
            inline(rw, node, other, node.arguments)
            break
    return None


def _ranks(branch: Graph) -> list[int]:
    return [-1 if value.rank is None else value.rank for value in branch.outputs]


def _leads_to_failure(node: Conditional, branch: Graph, inference: Inference) -> bool:
    """Follows the branch's results through the nodes that run whenever this one does."""
    snapshots, pending = [Snapshot([node])], Worklist()
    for result, output in zip(branch.outputs, node.outputs, strict=True):
        copy_facts(result, output)
    later: Node = node
    in_order = (reader for reader, _ in pending.drain())
    try:
        for _ in range(_LOOKAHEAD):
            for value in later.outputs:
                for reader in value.uses:
                    pending.push(_owner_in(node.graph, reader))
            if not pending:
                break
            later = next(in_order)
            if _refuses_rank(later):
                return True
            if not isinstance(later, Loop):
                bodies = [later.taken] if isinstance(later, Conditional) and later.taken else later.bodies
                snapshots.append(Snapshot([later]))
                for body in bodies:
                    inference.infer_graph(body)
                inference.update(later)
        return False
    finally:
        for snapshot in reversed(snapshots):
            snapshot.restore()


def _owner_in(graph: Graph, node: Node) -> Node:
    while node.graph is not graph and node.graph.parent is not None:
        node = node.graph.parent
    return node


def _refuses_rank(node: Node) -> bool:
    if isinstance(node, Gemm):  # ONNX Runtime takes a vector for a row.
        return any((value.rank or 0) > 2 for value in node.data)
    if isinstance(node, Recurrent):
        needed: int | None = 3
    elif isinstance(node, Convolution):
        needed = node.inputs[node.weights_slot].rank
    elif isinstance(node, Transpose):
        needed = len(node.perm or ()) or None
    else:
        return False
    return needed is not None and node.x.rank not in (None, needed)


RULES = [failing_branch]
