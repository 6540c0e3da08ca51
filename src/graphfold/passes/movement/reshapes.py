"""Reshapes that follow each other, a reduction or a Pad."""

from graphfold.ir import dims
from graphfold.ir.dims import Shape
from graphfold.ir.graph import Value
from graphfold.ops.axes import permute, without
from graphfold.ops.families.reducing import Reduce
from graphfold.ops.families.reshaping import Reshape, Reshaping, copies_safely
from graphfold.ops.families.selecting import Pad
from graphfold.ops.params import Attr
from graphfold.passes.shapes.targets import reshape_by_constants
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_MAX_PADDED_RANK = 5


@rule(Reshaping, reading=Reshaping)
def reshape_chain(node: Reshaping, rw: Rewriter) -> Replacement:
    """Reshape, Squeeze, Unsqueeze and Flatten, one after another, are one of them."""
    inner = node.x.producer
    return redo(node, inner.x, rw) if isinstance(inner, Reshaping) else None


def redo(node: Reshaping, x: Value, rw: Rewriter) -> Value | None:
    """The node's result from `x`, which has the same elements as its input, by one node at most."""
    shape = node.output.shape
    if shape is not None and (result := reshape_by_constants(rw, x, shape, list(node.nonzero_sizes()))) is not None:
        return result
    if isinstance(node, Reshape) and _target_fits(node, x.shape):
        return rw.with_data(node, x)
    return None


def _target_fits(node: Reshape, source: Shape | None) -> bool:
    """Whether the target means the same for an input of this shape."""
    target = node.inputs[1].entries
    if not node.zero_copies:
        return target is None or -1 not in target or all(size == -1 or dims.at_least(size, 1) for size in target)
    if target is None:
        return False
    own = node.x.shape
    copies_alike = all(
        dims.differ(size, 0)
        or (own is not None and source is not None and own[axis : axis + 1] == source[axis : axis + 1])
        for axis, size in enumerate(target)
    )
    if copies_alike or source is None or node.output.shape is None:
        return copies_alike
    return copies_safely(target, source, node.output.shape, list(node.nonzero_sizes()))


@rule(Reshaping, reading=Reduce)
def kept_dims(node: Reshaping, rw: Rewriter) -> Replacement:
    """A reduction and a Reshape that puts its axes back, or drops them, are one reduction."""
    if not (reduce := node.x.made_by(Reduce, alone=True)) or not isinstance(type(reduce).keep_dims, Attr):
        return None
    shape, reduced = reduce.x.shape, reduce.reduced
    if shape is None or reduced is None:
        return None
    kept = tuple(1 if axis in reduced else size for axis, size in enumerate(shape))
    other = permute(shape, without(len(shape), reduced)) if reduce.keep_dims else kept
    if other != node.output.shape:
        return None
    return rw.clone(reduce, keep_dims=type(reduce.keep_dims)(not reduce.keep_dims)).output


@rule(Reshaping, reading=Pad)
def unit_axes_around_pad(node: Reshaping, rw: Rewriter) -> Replacement:
    """Reshape(Pad(Reshape(x))) = Reshape(Pad(x)) when the inner one only adds or drops axes of size 1."""
    if not (pad := node.x.made_by(Pad, alone=True)) or not isinstance(inner := pad.x.producer, Reshaping):
        return None
    source, amounts = inner.x.shape, pad.amounts
    if source is None or amounts is None or pad.x.shape is None or len(source) > _MAX_PADDED_RANK:
        return None
    sized = [(size, pair) for size, pair in zip(pad.x.shape, amounts, strict=True) if size != 1 or pair != (0, 0)]
    if [size for size, _ in sized] != [size for size in source if size != 1]:
        return None
    pairs = (pair for _, pair in sized)
    moved = [(0, 0) if size == 1 else next(pairs) for size in source]
    is_final = tuple(size + sum(pair) for size, pair in zip(source, moved, strict=True)) == node.output.shape
    padded = pad.with_amounts(rw, inner.x, moved) if is_final or len(pad.x.uses) == 1 else None
    return padded and redo(node, padded, rw)


RULES = [reshape_chain, kept_dims, unit_axes_around_pad]
