"""Spelt-out layer, instance and RMS normalization, and softmax, into the standard op.

Before LayerNormalization, an InstanceNormalization with neutral parameters does the same for the
last axes, and the scale and the shift are then free to go into the weights that follow.
"""

import math

import numpy as np

from graphfold.ir import dims
from graphfold.ir.coefficients import as_vector, with_rank
from graphfold.ir.dims import Shape
from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Value
from graphfold.ops.axes import inverse, is_identity, without
from graphfold.ops.families.elementwise import Add, Div, Exp, Mul, Pow, Rsqrt, Sqrt, Sub
from graphfold.ops.families.fused import InstanceNorm, LayerNorm, RMSNorm
from graphfold.ops.families.generating import Fill, ShapeOf
from graphfold.ops.families.reducing import ReduceMax, ReduceMean, ReduceSum, Softmax
from graphfold.ops.families.reshaping import Reshape, Transpose
from graphfold.ops.op import Op
from graphfold.passes.analysis import affine
from graphfold.passes.analysis.affine import Affine
from graphfold.passes.analysis.commuting import data_uses
from graphfold.passes.analysis.polynomials import private_nodes
from graphfold.passes.analysis.rounding import may_round
from graphfold.passes.fusion.missed import can_fuse
from graphfold.passes.fusion.moments import Axes, Match, as_reduction, match_normalization
from graphfold.rewrite.budget import freed_bytes
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_BRIEF_NODES = 7
"""Of the shortest formula for a layer norm, without scale and shift."""


@rule(Sqrt, Rsqrt, Pow)
def fuse_normalization(node: Op, rw: Rewriter) -> Replacement:
    """(x - mean(x)) / sqrt(variance(x) + e) * scale + shift = layer_norm(x), and its RMS and instance kin."""
    return _fuse(node, rw, pins_layout=False)


@rule(Sqrt, Rsqrt, Pow, phase=Phase.FINISH)
def fuse_normalization_by_transposes(node: Op, rw: Rewriter) -> Replacement:
    """The same for a normalization beside a Transpose, if choosing the layout did not remove that."""
    return _fuse(node, rw, pins_layout=True)


def _fuse(node: Op, rw: Rewriter, *, pins_layout: bool) -> Replacement:
    exponent = node.inputs[1].scalar if isinstance(node, Pow) else 0.5 if isinstance(node, Sqrt) else -0.5
    dtype = node.output.dtype
    if exponent not in (0.5, -0.5) or dtype is None or dtype.bits < 32:
        return None
    match = match_normalization(node, int(2 * exponent))
    if match is None or (pins_layout and not _is_beside_transpose(match)):
        return None
    if not affine.can_write(rw, match.change, dtype) or not may_round(rw, match.result.producer):
        return None
    rw.site = match.result.producer
    shape, axes = match.spread.x.shape or (), match.spread.axes
    fused = None
    # The ops fail where there is nothing to take a mean of.
    if all(dims.at_least(shape[axis], 1) for axis in axes):
        fused = _as_instance_norm(rw, match, dtype)
        if pins_layout or axes[0] == len(shape) - len(axes):
            fused = fused or _as_layer_norm(rw, node, match, dtype)
        if pins_layout or not isinstance(match.spread.x.producer, Transpose):
            fused = fused or _as_neutral_instance_norm(rw, match, dtype)
    if fused := fused or _spelt_briefly(rw, match, dtype):
        rw.replace(match.result, fused)
    return None


def _is_beside_transpose(match: Match) -> bool:
    return any(isinstance(near, Transpose) for near in (match.spread.x.producer, *data_uses(match.result)))


def _may_add(rw: Rewriter, match: Match, nbytes: int) -> bool:
    freed = freed_bytes([value for node in match.nodes for value in node.inputs], *match.nodes)
    return rw.may_grow(match.result.producer, nbytes - freed)


def _as_instance_norm(rw: Rewriter, match: Match, dtype: DType) -> Value | None:
    x, axes, mean = match.spread
    shape, (scale, shift) = x.shape or (), match.change
    if mean is None or len(shape) < 3 or axes != without(len(shape), (0, 1)) or not isinstance(shape[1], int):
        return None
    parts = [np.array(neutral) if part is None else part for part, neutral in ((scale, 1.0), (shift, 0.0))]
    vectors = [vector for part in parts if (vector := as_vector(part, 1 - len(shape), shape[1])) is not None]
    if (
        len(vectors) < 2
        or not rw.supports(InstanceNorm, dtype)
        or not _may_add(rw, match, dtype.bytes_for(2 * shape[1]))
    ):
        return None
    return rw.make(InstanceNorm, x, *(rw.constant(v.astype(dtype.numpy)) for v in vectors), epsilon=match.epsilon)


def _as_layer_norm(rw: Rewriter, node: Op, match: Match, dtype: DType) -> Value | None:
    x, axes, mean = match.spread
    shape, family = x.shape or (), LayerNorm if mean is not None else RMSNorm
    rank, sizes = len(shape), [size for axis in axes if isinstance(size := shape[axis], int)]
    leading = without(rank, axes)
    inside, outside = match.change, Affine()
    if match.change.varies_along(*(axis - rank for axis in leading)):
        inside, outside = outside, inside
    perm, added = (*leading, *axes), 1 + affine.node_count(outside)
    if not is_identity(perm) and not _has_transpose_to_spare(match, perm):
        return None
    if len(sizes) < len(axes) or added >= len(match.nodes) or not can_fuse(rw, node, family, match.nodes, added):
        return None
    parts = [np.array(1.0) if inside.scale is None else inside.scale, inside.shift]
    arrays = [with_rank(part, rank).transpose(perm)[(0,) * len(leading)] for part in parts if part is not None]
    if not _may_add(rw, match, dtype.bytes_for(len(arrays) * math.prod(sizes))):
        return None
    constants = [rw.constant(np.broadcast_to(array, sizes).astype(dtype.numpy)) for array in arrays]
    normalized = rw.make(family, rw.transpose(x, perm), *constants, axis=-len(axes), epsilon=match.epsilon)
    return affine.write(rw, rw.transpose(normalized, inverse(perm)), outside)


def _has_transpose_to_spare(match: Match, perm: Axes) -> bool:
    """Whether one of the two Transposes around the op cancels, so that no more data is moved than before."""
    x, readers = match.spread.x, data_uses(match.result)
    if isinstance(x.producer, Transpose) and x.producer.perm == inverse(perm):
        return all(reader in match.nodes for reader in data_uses(x))
    return all(isinstance(reader, Transpose) and reader.perm == perm for reader in readers)


def _as_neutral_instance_norm(rw: Rewriter, match: Match, dtype: DType) -> Value | None:
    x, axes, mean = match.spread
    if mean is None or rw.supports(LayerNorm, dtype) or not rw.supports(InstanceNorm, dtype):
        return None
    shape = x.shape or ()
    first = len(shape) - len(axes)
    if axes[0] != first or len(match.nodes) - affine.node_count(match.change) < _BRIEF_NODES - 1:
        return None
    if first == 2 and not isinstance(shape[1], int):
        if not rw.supports(Fill, dtype):
            return None
        count = rw.pick(rw.native(ShapeOf).build(rw, x, range(len(shape)), rw.dialect.index_dtype), [1])
        neutral = [rw.native(Fill).build(rw, count, np.array(number, dtype.numpy)) for number in (1, 0)]
        return affine.write(rw, rw.make(InstanceNorm, x, *neutral, epsilon=match.epsilon), match.change)
    rows: Shape = shape if first == 2 else (dims.product(shape[:first]), 1, dims.product(shape[first:]))
    there, back = (rw.native(Reshape).constant_target(*pair) for pair in ((shape, rows), (rows, shape)))
    if (rows != shape and (there is None or back is None)) or not isinstance(rows[1], int):
        return None
    if not _may_add(rw, match, dtype.bytes_for(2 * rows[1]) + affine.stored_bytes(match.change, dtype)):
        return None
    neutral = [rw.constant(np.full(rows[1], number, dtype.numpy)) for number in (1, 0)]
    if there is None or back is None or rows == shape:
        return affine.write(rw, rw.make(InstanceNorm, x, *neutral, epsilon=match.epsilon), match.change)
    normalized = rw.make(InstanceNorm, rw.reshape(x, there), *neutral, epsilon=match.epsilon)
    return affine.write(rw, rw.reshape(normalized, back), match.change)


def _spelt_briefly(rw: Rewriter, match: Match, dtype: DType) -> Value | None:
    x, axes, mean = match.spread
    if mean is None or len(match.nodes) <= _BRIEF_NODES + affine.node_count(match.change):
        return None
    if not all(rw.supports(family, dtype) for family in (ReduceMean, Sqrt)):
        return None
    centred = rw.make(Sub, x, rw.make(ReduceMean, x, axes=axes, keep_dims=True))
    variance = rw.make(ReduceMean, rw.make(Mul, centred, centred), axes=axes, keep_dims=True)
    root = rw.make(Sqrt, rw.make(Add, variance, rw.scalar(match.epsilon, dtype)))
    return affine.write(rw, rw.make(Div, centred, root), match.change)


@rule(Div, reading=Exp)
def fuse_softmax(node: Div, rw: Rewriter) -> Replacement:
    """exp(x - max(x)) / sum(exp(x - max(x))) = softmax(x). Without the maximum it overflows, and stays."""
    exponentials, total = node.inputs
    if not (power := exponentials.made_by(Exp)) or not (shifted := power.x.made_by(Sub)):
        return None
    x, largest = shifted.inputs
    over = as_reduction(largest, ReduceMax)
    if over is None or over.x is not x or as_reduction(total, ReduceSum) != (exponentials, over.axes):
        return None
    # Along any other axis, a Softmax is slower, or means something else.
    if over.axes != ((x.rank or 0) - 1,) or power not in private_nodes(node.output, x):
        return None
    return rw.make(Softmax, x, axis=-1) if rw.supports(Softmax, x.dtype) and may_round(rw, node) else None


RULES = [fuse_normalization, fuse_normalization_by_transposes, fuse_softmax]
