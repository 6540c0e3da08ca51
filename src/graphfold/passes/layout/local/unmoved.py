"""Transposes whose elements need not move: they keep their order, or nothing reads them."""

from graphfold.ops import axes
from graphfold.ops.families.generating import Measure, ShapeOf, SizeOf
from graphfold.ops.families.reshaping import Reshape, Transpose
from graphfold.ops.families.selecting import Gather
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


@rule(Transpose, phase=Phase.FINISH)
def transpose_of_unit_axes(node: Transpose, rw: Rewriter) -> Replacement:
    """Transpose(x) = Reshape(x) if it moves only axes of size 1."""
    perm, shape = node.perm, node.x.shape
    if perm is None or shape is None or not axes.keeps_elements(perm, shape) or not rw.supports(Reshape, node.x.dtype):
        return None
    target = rw.native(Reshape).constant_target(shape, axes.permute(shape, perm))
    return None if target is None else rw.reshape(node.x, target)


@rule(ShapeOf, SizeOf, reading=(Transpose,))
def measure_of_transpose(node: Measure, rw: Rewriter) -> Replacement:
    """Shape(Transpose(x)) = Gather(Shape(x), perm), if nothing reads the Transpose's elements."""
    if not (inner := node.x.made_by(Transpose)) or (perm := inner.perm) is None:
        return None
    if not isinstance(node, ShapeOf):
        return rw.with_data(node, inner.x)
    if (taken := node.axes) is None or not all(isinstance(reader, Measure) for reader in node.x.uses):
        return None
    sizes = rw.native(ShapeOf).build(rw, inner.x, range(len(perm)), node.dtype)
    return rw.make(Gather, sizes, rw.ints(axes.permute(perm, taken)), axis=0)


RULES = [transpose_of_unit_axes, measure_of_transpose]
