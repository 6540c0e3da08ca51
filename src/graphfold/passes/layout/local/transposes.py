"""Rules about one Transpose and its neighbour, which need no weighing."""

from collections.abc import Hashable

from graphfold.ops import axes
from graphfold.ops.families.reshaping import Transpose
from graphfold.ops.families.resizing import Resize
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


@rule(Transpose)
def identity_transpose(node: Transpose, rw: Rewriter) -> Replacement:
    """Transpose(x) = x if it moves no axis, or only swaps axes of size 1."""
    perm, shape = node.perm, node.x.shape
    if perm is None:
        return None
    stays = all(axis == place or (shape and shape[axis] == shape[place] == 1) for place, axis in enumerate(perm))
    return node.x if stays else None


@rule(Transpose, reading=(Transpose,))
def transpose_chain(node: Transpose, rw: Rewriter) -> Replacement:
    """Transpose(Transpose(x)) = Transpose(x), or x if one undoes the other."""
    if not (inner := node.x.made_by(Transpose)) or inner.perm is None or node.perm is None:
        return None
    perm, shape = axes.permute(inner.perm, node.perm), node.x.shape
    if axes.is_identity(perm):
        return inner.x
    if shape is not None and axes.keeps_elements(node.perm, shape) and len(node.x.uses) > 1:
        return None  # It would be a second pass over the elements, in place of a Reshape.
    return rw.with_data(node, inner.x, perm=perm)


class _Transposed(dict[Hashable, Transpose]):
    """By graph, input and the order that it gives the elements."""


@rule(Transpose)
def sibling_transposes(node: Transpose, rw: Rewriter) -> Replacement:
    """Transposes of one tensor that put its elements in the same order are one, however they are spelt."""
    x, perm = node.x, node.perm
    if len(x.uses) == 1 or perm is None or x.shape is None or node.controls or axes.keeps_elements(perm, x.shape):
        return None
    key = node.graph, x, tuple([axis for axis in perm if x.shape[axis] != 1]), node.device
    known = rw.state(_Transposed)
    twin = known.setdefault(key, node)
    if twin is node or not twin.alive or twin.x is not x or twin.perm is None or twin.controls:
        known[key] = node
        return None
    if not rw.gates.reaches(twin.output, node) or twin.graph is not node.graph:
        return None
    return rw.transpose(twin.output, axes.permute(axes.inverse(twin.perm), perm))


@rule(Resize)
def identity_resize(node: Resize, rw: Rewriter) -> Replacement:
    """Resize(x) = x if every scale is 1."""
    return node.x if node.changes_nothing else None


RULES = [identity_transpose, identity_resize, transpose_chain, sibling_transposes]
