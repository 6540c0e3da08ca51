"""An op on the result of its own kind, as one."""

import numpy as np

from graphfold.ir import dims
from graphfold.ir.graph import Constant, Value
from graphfold.ops.axes import without
from graphfold.ops.families.elementwise import Add, Mul
from graphfold.ops.families.reducing import Reduce, ReduceMax, ReduceMin, ReduceSum
from graphfold.ops.families.selecting import Gather, Pad, Split, Tile
from graphfold.ops.op import Op
from graphfold.ops.spans import MOST_PARTS
from graphfold.passes.analysis.rounding import may_round
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


def _only_serves(node: Op) -> bool:
    """Whether the node's input comes from its own kind, and would go with it."""
    inner = node.x.producer
    return type(inner) is type(node) and inner.op_type == node.op_type and len(node.x.uses) == 1


@rule(Pad, reading=Pad)
def pad_chain(node: Pad, rw: Rewriter) -> Replacement:
    """Pad(Pad(x)) = Pad(x), with one constant and amounts that are not negative."""
    if not (inner := node.x.made_by(Pad)) or not _only_serves(node) or not node.mode == inner.mode == "constant":
        return None
    first, second = inner.amounts, node.amounts
    if first is None or second is None or node.fill is None or repr(node.fill) != repr(inner.fill):
        return None
    if not all(isinstance(size, int) and 0 <= size <= dims.MAX_DIM for pair in (*first, *second) for size in pair):
        return None
    return node.with_amounts(rw, inner.x, [(a + c, b + d) for (a, b), (c, d) in zip(first, second, strict=True)])


@rule(Tile, reading=Tile)
def tile_chain(node: Tile, rw: Rewriter) -> Replacement:
    """Tile(Tile(x, a), b) = Tile(x, a * b)."""
    if not (inner := node.x.made_by(Tile)) or not _only_serves(node) or not inner.repeats or not node.repeats:
        return None
    repeats = [a * b for a, b in zip(inner.repeats, node.repeats, strict=False)]
    fits = len(inner.repeats) == len(node.repeats) and max(repeats) <= dims.MAX_DIM
    return rw.with_data(node, inner.x, repeats=repeats) if fits else None


@rule(Gather, reading=Gather)
def gather_chain(node: Gather, rw: Rewriter) -> Replacement:
    """Gather(Gather(x, a), b) = Gather(x, a[b]) along one axis, for constant indices."""
    if not (inner := node.x.made_by(Gather)) or not _only_serves(node) or node.output.entries is not None:
        return None
    first, second = inner.indices.array, node.indices.array if node.indices.is_small_constant else None
    if first is None or second is None or first.ndim != 1 or node.position is None or node.position != inner.position:
        return None
    if not ((second >= -len(first) * node.wraps) & (second < len(first))).all():
        return None
    return rw.with_data(inner, inner.x, rw.constant(np.asarray(first[second])))


@rule(Split, reading=Split)
def split_chain(node: Split, rw: Rewriter) -> Replacement:
    """Splitting one part of a Split along the same axis is a finer Split."""
    inner, axis = node.x.producer, node.position
    if not isinstance(inner, Split) or len(node.x.uses) > 1 or axis is None or inner.position != axis:
        return None
    at = node.x.index
    parts = [*inner.outputs[:at], *node.outputs, *inner.outputs[at + 1 :]]
    sizes = [size for part in parts[:MOST_PARTS] if part.shape and isinstance(size := part.shape[axis], int) and size]
    is_beside = inner.graph is node.graph and not (node.controls or inner.controls)
    if len(sizes) < len(parts) or not is_beside or not rw.supports(Split, node.x.dtype):
        return None
    finer = rw.make_node(Split, [inner.x], len(parts), axis=axis, sizes=sizes)
    for old, new in zip(parts, finer.outputs, strict=True):
        rw.replace(old, new)
    return None


@rule(ReduceSum, ReduceMin, ReduceMax, reading=Reduce)
def reduction_chain(node: Reduce, rw: Rewriter) -> Replacement:
    """A sum, minimum or maximum of such is one over the axes of both."""
    inner, dtype = node.x.producer, node.x.dtype
    if not isinstance(inner, Reduce) or not _only_serves(node) or bool(inner.keep_dims) != bool(node.keep_dims):
        return None
    first, second, shape = inner.reduced, node.reduced, inner.x.shape
    if not first or not second or shape is None or dtype is None:
        return None
    # Runtimes differ on a NaN in an extreme, on an empty axis, and on a sum that overflows on the way.
    if dtype.is_float != isinstance(node, ReduceSum) or dtype.bits < 32:
        return None
    left = range(len(shape)) if inner.keep_dims else without(len(shape), first)
    axes = sorted({*first, *(left[axis] for axis in second)})
    is_run = axes == list(range(axes[0], axes[-1] + 1))  # Over axes that are apart, one reduction is the slower.
    if not is_run or not all(dims.at_least(shape[axis], 1) for axis in axes):
        return None
    return None if dtype.is_float and not may_round(rw, node) else rw.with_data(node, inner.x, axes=axes)


@rule(Add, Mul, reading=Constant)
def integer_chain(node: Add | Mul, rw: Rewriter) -> Replacement:
    """(x + a) + b = x + (a + b) and (x * a) * b = x * (a * b) on integers, which wrap around alike."""
    dtype = node.output.dtype
    if dtype is None or not dtype.is_integer or node.output.entries is not None:
        return None
    outer = _with_scalar(node)
    inner = None if outer is None or len(outer[0].uses) > 1 else outer[0].producer
    if outer is None or type(inner) is not type(node) or not isinstance(inner, (Add, Mul)):
        return None
    found = _with_scalar(inner)
    return found and rw.with_data(node, found[0], rw.with_data(node, found[1], outer[1]))


def _with_scalar(node: Add | Mul) -> tuple[Value, Value] | None:
    """Its one variable operand, and its constant."""
    constants = [value for value in node.data if value.tensor is not None and value.shape == ()]
    return (node.other(constants[0]), constants[0]) if len(node.data) == 2 and len(constants) == 1 else None


RULES = [pad_chain, tile_chain, gather_chain, split_chain, reduction_chain, integer_chain]
