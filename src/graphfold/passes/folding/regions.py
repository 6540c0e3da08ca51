"""Folding of whole regions, where a value in the middle is too large to store but what comes out is not."""

from graphfold.ir import order
from graphfold.ir.graph import ABSENT, Node, Value
from graphfold.ir.tensor import Tensor
from graphfold.ops.inference import Inference
from graphfold.ops.op import Op
from graphfold.ops.trials import Snapshot
from graphfold.passes.folding.computing import Results, agrees, by_kernel, in_runtime, known_bytes, overflows
from graphfold.passes.folding.nodes import is_on_constants
from graphfold.rewrite.budget import FREE_BYTES
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import graph_rule

_MAX_WORKING_BYTES = 64 << 20
_NODE_BYTES = 32
"""The least that a node takes in a file, with its names."""


class _Failed(set[Node]):
    """The last nodes of the regions that could not be computed."""


@graph_rule
def fold_constant_region(rw: Rewriter) -> None:
    """f(g(constants)) = a constant, even where g(constants) alone would grow the file."""
    if not any(isinstance(node, Op) and is_on_constants(node) for node in rw.nodes()):
        return
    failed = rw.state(_Failed)
    for region in _regions(rw):
        if not all(node.alive for node in region):  # It was in the body of a node that has been folded.
            continue
        members = set(region)
        results = [value for node in region for value in node.outputs if not members.issuperset(value.uses)]
        if len(region) == 1 or region[-1] in failed or not _pays(region, results):
            continue
        tensors = _compute(region, results, rw)
        if tensors is None:
            failed.add(region[-1])
            continue
        for value, tensor in zip(results, tensors, strict=True):
            rw.site = value.producer
            rw.replace(value, rw.constant(tensor))
        rw.commit()


def _read_by(node: Node) -> list[Value]:
    return [value for value in (*node.inputs, *(order.captures(node) if node.bodies else ())) if value is not ABSENT]


def _regions(rw: Rewriter) -> list[list[Node]]:
    """The connected groups of nodes that depend on constants alone, each in order."""
    leaders: dict[Node, Node] = {}

    def leader(node: Node) -> Node:
        while (above := leaders.setdefault(node, node)) is not node:
            leaders[node] = leaders[above]
            node = above
        return node

    found: dict[Node, None] = {}
    for node in rw.nodes():
        if not isinstance(node, Op) or node.is_pinned:
            continue
        read = _read_by(node)
        if all(value.tensor is not None or value.producer in found for value in read) and node.pure and node.foldable:
            found[node] = None
            for value in read:
                if not value.is_small_constant:
                    leaders[leader(value.producer)] = leader(node)
    regions: dict[Node, list[Node]] = {}
    for node in found:
        regions.setdefault(leader(node), []).append(node)
    return list(regions.values())


def _pays(region: list[Node], results: list[Value]) -> bool:
    members = {*region, *(inner for node in region for body in node.bodies for inner in (*body.walk(), body.sink))}
    given = {value: value.tensor for node in region for value in _read_by(node) if value.tensor is not None}
    working = [known_bytes(value) or 0 for value in (*given, *(value for node in region for value in node.outputs))]
    sizes = list(map(known_bytes, results))
    if None in sizes or sum(working) > _MAX_WORKING_BYTES:
        return False
    freed = sum(tensor.stored_bytes for value, tensor in given.items() if members.issuperset(value.uses))
    return sum(filter(None, sizes)) <= freed + len(region) * _NODE_BYTES + FREE_BYTES


def _compute(region: list[Node], results: list[Value], rw: Rewriter) -> list[Tensor] | None:
    """The values hold their tensors only for this while, or other rules would take them for stored constants."""
    before, inference = Snapshot(region), Inference(rw.context.model.space)
    try:
        for node in region:
            inference.update(node)
            tensors = _evaluate(node, rw)
            for value in node.outputs:
                if value.uses:
                    if value.index >= len(tensors) or not agrees(tensors[value.index], value):
                        return None
                    if (tensor := tensors[value.index]) is not None:
                        value.hold(tensor)
        return [value.tensor for value in results if value.tensor is not None]
    finally:
        before.restore()


def _evaluate(node: Node, rw: Rewriter) -> Results:
    sizes = [known_bytes(value) for value in node.outputs if value.uses]
    if not isinstance(node, Op) or sum(filter(None, sizes)) > _MAX_WORKING_BYTES:
        return ()
    results = by_kernel(node, rw.dialect) or in_runtime(node, rw.context.evaluator)
    return () if isinstance(results, str) or overflows(node, results) else results


RULES = [fold_constant_region]
