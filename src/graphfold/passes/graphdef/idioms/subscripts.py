"""StridedSlices that add or drop axes, which the rules for plain slices leave alone."""

from collections.abc import Hashable

from graphfold.ir.graph import Value
from graphfold.ops.families.selecting import Stack, Unstack
from graphfold.ops.graphdef.slicing import StridedSlice
from graphfold.passes.shapes.targets import reshape_by_constants
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, graph_rule, rule


@rule(StridedSlice)
def subscript_of_everything(node: StridedSlice, rw: Rewriter) -> Replacement:
    """x[:, None], and x[:, 0] on an axis of size 1, only reshape x."""
    if not (node.new_axis_mask or node.shrink_axis_mask) or node.output.entries is not None:
        return None
    subscripts, shape = node.subscripts, node.output.shape
    if subscripts is None or shape is None:
        return None
    taken = zip((item for item in subscripts if item.kind != "new"), node.x.shape or (), strict=True)
    if not all(item.is_whole or (item.kind == "index" and item.is_constant and size == 1) for item, size in taken):
        return None
    return reshape_by_constants(rw, node.x, shape)


@rule(StridedSlice, reading=Stack)
def subscript_of_stack(node: StridedSlice, rw: Rewriter) -> Replacement:
    """Stack(a, b)[1] = b."""
    if not (stack := node.x.made_by(Stack)) or (picked := node.picked) is None:
        return None
    axis, position = picked
    return stack.data[position] if stack.axis in (axis, axis - (node.x.rank or 0)) else None


@graph_rule
def sibling_subscripts(rw: Rewriter) -> None:
    """x[:, 0], x[:, 1], ... for every position of the axis are one Unstack."""
    siblings: dict[tuple[Value, int, Hashable], dict[int, StridedSlice]] = {}
    for node in rw.nodes():
        if isinstance(node, StridedSlice) and len(node.x.uses) > 1 and node.output.entries is None:
            picked = node.picked if node.x.tensor is None else None
            if picked is not None:
                siblings.setdefault((node.x, picked[0], (node.device, rw.gates.key(node))), {})[picked[1]] = node
    for (whole, axis, _), nodes in siblings.items():
        if len(nodes) > 1 and len(nodes) == (whole.shape or ())[axis] and rw.supports(Unstack, whole.dtype):
            rw.site = first = nodes[0]
            parts = rw.make_node(Unstack, [first.x], len(nodes), axis=axis).outputs
            for position, node in nodes.items():
                rw.replace(node.output, parts[position])
            rw.commit()


RULES = [subscript_of_everything, subscript_of_stack, sibling_subscripts]
