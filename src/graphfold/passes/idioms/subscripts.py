"""StridedSlices that add or drop axes, which the rules for plain slices leave alone."""

from __future__ import annotations

from graphfold.ops.families.selecting import Stack
from graphfold.ops.graphdef.slicing import StridedSlice
from graphfold.passes.shapes.targets import reshape_by_constants
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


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


@rule(StridedSlice)
def subscript_of_stack(node: StridedSlice, rw: Rewriter) -> Replacement:
    """Stack(a, b)[1] = b."""
    stack = node.x.producer
    if not isinstance(stack, Stack) or (subscripts := node.subscripts) is None:
        return None
    index = subscripts.pop(stack.axis)
    position = index.cut and index.cut.start
    if index.kind != "index" or not isinstance(position, int) or not all(item.is_whole for item in subscripts):
        return None
    return stack.data[position] if -len(stack.data) <= position < len(stack.data) else None


RULES = [subscript_of_everything, subscript_of_stack]
