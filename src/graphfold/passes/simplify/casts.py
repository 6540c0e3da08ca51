"""Casts and Bitcasts that change nothing, alone or in pairs."""

from graphfold.ir import dtypes
from graphfold.ir.dtypes import DType
from graphfold.ops.families.casts import Bitcast, Cast
from graphfold.ops.families.selecting import Gather
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


@rule(Cast, Bitcast)
def same_type_cast(node: Cast | Bitcast, rw: Rewriter) -> Replacement:
    """Cast(x) = Bitcast(x) = x when x has the target type already."""
    return node.x if node.to is not None and node.to is node.x.dtype else None


@rule(Cast)
def cast_like(node: Cast, rw: Rewriter) -> Replacement:
    """A cast to the type of another tensor is a plain Cast once that type is known."""
    if len(node.inputs) == 1 or node.attrs or node.to is None:
        return None
    return rw.make(Cast, node.x, to=node.to)


@rule(Cast, reading=Cast)
def cast_chain(node: Cast, rw: Rewriter) -> Replacement:
    """Cast(Cast(x)) = Cast(x) when the type in between changes no value."""
    if not (inner := node.x.made_by(Cast)) or not (inner.is_plain and node.is_plain):
        return None
    source, middle, target = inner.x.dtype, inner.to, node.to
    if source is None or middle is None or target is None or not _can_skip(source, middle, target):
        return None
    if source is target:
        return inner.x
    return rw.make(Cast, inner.x, to=target) if rw.supports(Cast, source) and rw.supports(Cast, target) else None


def _can_skip(source: DType, middle: DType, target: DType) -> bool:
    if source.is_integer and middle.is_integer and target.is_integer and target.bits <= middle.bits:
        return True  # The low bits are all that is left either way.
    if not dtypes.holds_all(middle, source):
        return False
    # An integer that does not fit wraps around, but by way of a float it is undefined.
    return dtypes.holds_all(target, source) or source.is_float or middle.is_integer or not target.is_integer


@rule(Gather, reading=Cast)
def widened_indices(node: Gather, rw: Rewriter) -> Replacement:
    """Gather takes 32-bit indices as they are."""
    if (cast := node.indices.made_by(Cast)) and cast.x.dtype is dtypes.INT32 and cast.to is dtypes.INT64:
        return rw.with_data(node, node.x, cast.x) if len(cast.output.uses) == 1 else None
    return None


@rule(Bitcast, reading=Bitcast)
def bitcast_chain(node: Bitcast, rw: Rewriter) -> Replacement:
    """Bitcast(Bitcast(x)) = Bitcast(x), or x itself, when that gives the same shape."""
    if not (inner := node.x.made_by(Bitcast)):
        return None
    source, middle, target = inner.x.dtype, inner.to, node.to
    if source is None or middle is None or target is None or dtypes.BOOL in (middle, target):
        return None
    if source is target:
        return inner.x
    # Three different widths add or take up two axes, or one of another size.
    return rw.with_data(node, inner.x) if len({source.bits, middle.bits, target.bits}) < 3 else None


RULES = [same_type_cast, cast_like, cast_chain, widened_indices, bitcast_chain]
