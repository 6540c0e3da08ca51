"""Spelt-out layer, instance and RMS normalization, and softmax, into the standard op.

A match starts from the square root. Upstream it reads which variance that is, and downstream it
expands the arithmetic until it has the form (x - mean) / root * scale + shift.

Before LayerNormalization, an InstanceNormalization with neutral parameters does the same for the
last axes, and the scale and the shift are then free to go into the weights that follow.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from graphfold.ir import dims
from graphfold.ir.dims import Shape
from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Node, Value
from graphfold.ir.tensor import ArrayTensor
from graphfold.ops.axes import inverse, permute, without
from graphfold.ops.families.elementwise import Div, Exp, Maximum, Pow, Relu, Rsqrt, Sqrt, Sub
from graphfold.ops.families.fused import InstanceNorm, LayerNorm, RMSNorm
from graphfold.ops.families.generating import Fill, ShapeOf
from graphfold.ops.families.linear import GlobalAveragePool
from graphfold.ops.families.reducing import Reduce, ReduceMax, ReduceMean, ReduceSum, Softmax
from graphfold.ops.families.reshaping import Reshape, Reshaping
from graphfold.ops.op import Op
from graphfold.passes.fusion import affine
from graphfold.passes.fusion.affine import Affine, as_step, as_vector, compact, with_rank
from graphfold.passes.fusion.hints import can_fuse
from graphfold.passes.fusion.polynomials import Expander, is_close, matches, private_nodes, results, sources
from graphfold.passes.fusion.rounding import may_round
from graphfold.rewrite.budget import freed_bytes
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

Axes = tuple[int, ...]

# Polynomials in x and its mean.
_CENTRED = {(1, 0): 1.0, (0, 1): -1.0}
_DEVIATION = {(2, 0): 1.0, (1, 1): -2.0, (0, 2): 1.0}


class Reduction(NamedTuple):
    """A reduction whose result broadcasts against its input."""

    x: Value
    axes: Axes


class Spread(NamedTuple):
    """The variance of x, or without a mean the mean of its square."""

    x: Value
    axes: Axes
    mean: Value | None


class Match(NamedTuple):
    spread: Spread
    epsilon: float
    change: Affine
    """What is done to the normalized value."""
    result: Value
    nodes: list[Node]


def _reduction(value: Value, family: type[Reduce]) -> Reduction | None:
    node = value.producer
    node = node.x.producer if isinstance(node, Reshaping) else node
    if not isinstance(node, Op) or not node.inputs or node.x.shape is None:
        return None
    if isinstance(node, GlobalAveragePool) and family is ReduceMean:
        axes = without(len(node.x.shape), (0, node.channel_axis or 0))
    elif isinstance(node, family) and node.reduced:
        axes = tuple(node.reduced)
    else:
        return None
    kept = tuple([1 if axis in axes else size for axis, size in enumerate(node.x.shape)])
    return Reduction(node.x, axes) if value.shape == kept else None


def _mean(value: Value) -> Reduction | None:
    step = as_step(value.producer)
    if step is None:
        return _reduction(value, ReduceMean)
    total, (scale, shift) = _reduction(step.x, ReduceSum), step.change
    if total is None or shift is not None or scale is None or scale.ndim:
        return None
    count = dims.product(permute(total.x.shape or (), total.axes))
    return total if isinstance(count, int) and is_close(float(scale) * count, 1) else None


def _square_root_of(value: Value) -> Value | None:
    return next((x for x in list(sources(value))[1:2] if matches(Expander([x]).expand(value), {(2,): 1.0})), None)


def _mean_square(value: Value) -> Spread | None:
    squares = _mean(value)
    if squares is None:
        return None
    for mean in sources(squares.x):
        found = _mean(mean)
        if found and found.axes == squares.axes and matches(Expander([found.x, mean]).expand(squares.x), _DEVIATION):
            return Spread(found.x, found.axes, mean)
    x = _square_root_of(squares.x)
    return x and Spread(x, squares.axes, None)


def _spread(value: Value) -> Spread | None:
    """Also mean(y * y) - mean(y) ** 2, where y is x or x less its mean, and that kept from going below 0."""
    node = value.producer
    if isinstance(node, Relu):
        node = node.x.producer
    elif isinstance(node, Maximum) and len(node.inputs) == 2 and 0 in [x.scalar for x in node.inputs]:
        node = next(x for x in node.inputs if x.tensor is None or x is node.inputs[1]).producer
    if not isinstance(node, Sub):
        return _mean_square(node.output) if node.output.shape == value.shape else None
    spread, mean = _mean_square(node.inputs[0]), _square_root_of(node.inputs[1])
    taken = None if mean is None else _mean(mean)
    if spread is None or taken is None or taken.axes != spread.axes or node.output.shape != value.shape:
        return None
    if spread.mean is None:
        return spread._replace(mean=mean) if taken.x is spread.x else None
    return spread if matches(Expander([spread.x, spread.mean]).expand(taken.x), _CENTRED) else None


def _match(node: Op, power: int) -> Match | None:
    """The longest normalization around a node that gives the standard deviation to this power."""
    step, variance, epsilon = as_step(node.x.producer), node.x, 0.0
    if step is not None and step.change.scale is None and step.change.shift is not None and not step.change.shift.ndim:
        variance, epsilon = step.x, float(step.change.shift)
    spread = _spread(variance) if epsilon >= 0 else None
    if spread is None or node.output.shape != variance.shape:
        return None
    x, mean = spread.x, spread.mean
    expander = Expander([x, mean or variance, node.output], arrays=True)
    for result in reversed(results(node.output)):
        terms = dict(expander.expand(result) or {}) if result.shape == x.shape else {}
        scale, shift = terms.pop((1, 0, -power), None), terms.pop((0, 0, 0), None)
        centre = terms.pop((0, 1, -power), None) if mean is not None else None
        if scale is None or terms or (shift is not None and mean is None):
            continue
        if mean is None or (centre is not None and np.all(centre == -scale)):
            nodes = private_nodes(result, x)
            if node in nodes:
                is_neutral = isinstance(scale, float) and scale == 1
                change = Affine(None if is_neutral else compact(scale), None if shift is None else compact(shift))
                return Match(spread, epsilon, change, result, nodes)
    return None


@rule(Sqrt, Rsqrt, Pow)
def fuse_normalization(node: Op, rw: Rewriter) -> Replacement:
    """(x - mean(x)) / sqrt(variance(x) + e) * scale + shift = layer_norm(x), and its RMS and instance kin."""
    exponent = node.inputs[1].scalar if isinstance(node, Pow) else 0.5 if isinstance(node, Sqrt) else -0.5
    dtype = node.output.dtype
    if exponent not in (0.5, -0.5) or dtype is None or not rw.supports(InstanceNorm, dtype):
        return None
    match = _match(node, int(2 * exponent))
    if match is None or not affine.can_write(rw, match.change, dtype) or not may_round(rw, node):
        return None
    shape, axes = match.spread.x.shape or (), match.spread.axes
    if not all(dims.at_least(shape[axis], 1) for axis in axes) and axes != without(len(shape), (0, 1)):
        return None  # The ops fail where there is nothing to take a mean of.
    rw.site = match.result.producer
    fused = _as_instance_norm(rw, match, dtype) or _as_layer_norm(rw, node, match, dtype)
    if fused is None and match.spread.mean is not None and not rw.supports(LayerNorm, dtype):
        fused = _as_neutral_instance_norm(rw, match, dtype)
    if fused is not None:
        rw.replace(match.result, fused)
    return None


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
    if len(vectors) < 2 or not _may_add(rw, match, dtype.bytes_for(2 * shape[1])):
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
    added = 1 + affine.node_count(outside) + (0 if leading == tuple(range(len(leading))) else 2)
    if len(sizes) < len(axes) or added >= len(match.nodes) or not can_fuse(rw, node, family, len(match.nodes) - added):
        return None
    perm = (*leading, *axes)
    parts = [np.array(1.0) if inside.scale is None else inside.scale, *inside[1:]]
    arrays = [with_rank(part, rank).transpose(perm)[(0,) * len(leading)] for part in parts if part is not None]
    if not _may_add(rw, match, dtype.bytes_for(len(arrays) * math.prod(sizes))):
        return None
    constants = [rw.constant(np.broadcast_to(array, sizes).astype(dtype.numpy)) for array in arrays]
    normalized = rw.make(family, rw.transpose(x, perm), *constants, axis=-len(axes), epsilon=match.epsilon)
    return affine.write(rw, rw.transpose(normalized, inverse(perm)), outside)


def _as_neutral_instance_norm(rw: Rewriter, match: Match, dtype: DType) -> Value | None:
    x, axes, _ = match.spread
    shape = x.shape or ()
    first = len(shape) - len(axes)
    if axes[0] != first or len(match.nodes) - affine.node_count(match.change) < 6:
        return None
    if first == 2 and not isinstance(shape[1], int):
        if not rw.supports(Fill, dtype):
            return None
        count = rw.pick(rw.native(ShapeOf).build(rw, x, range(len(shape)), rw.dialect.index_dtype), [1])
        neutral = [_filled(rw, count, number, dtype) for number in (1, 0)]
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


def _filled(rw: Rewriter, shape: Value, number: float, dtype: DType) -> Value:
    kind = rw.native(Fill)
    node = kind(rw.dialect.native(Fill) or "", [shape], 1, {"value": ArrayTensor(np.full(1, number, dtype.numpy))})
    node.version, node.edited = rw.dialect.version, True
    rw.insert(node)
    return node.output


@rule(Div)
def fuse_softmax(node: Div, rw: Rewriter) -> Replacement:
    """exp(x - max(x)) / sum(exp(x - max(x))) = softmax(x). Without the maximum it overflows, and stays."""
    exponentials, total = node.inputs
    if not isinstance(exponentials.producer, Exp) or not isinstance(shifted := exponentials.producer.x.producer, Sub):
        return None
    x, largest = shifted.inputs
    over = _reduction(largest, ReduceMax)
    if over is None or over.x is not x or _reduction(total, ReduceSum) != (exponentials, over.axes):
        return None
    # Along any other axis, a Softmax is slower, or means something else.
    if over.axes != ((x.rank or 0) - 1,) or exponentials.producer not in private_nodes(node.output, x):
        return None
    return rw.make(Softmax, x, axis=over.axes[0]) if rw.supports(Softmax, x.dtype) and may_round(rw, node) else None


RULES = [fuse_normalization, fuse_softmax]
