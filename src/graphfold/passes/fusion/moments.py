"""Recognizes means, variances, and the normalizations that are made of them.

A match starts from the square root. Upstream it reads which variance that is, and downstream it
expands the arithmetic until it has the form (x - mean) / root * scale + shift.
"""

from typing import NamedTuple

import numpy as np

from graphfold.ir import dims
from graphfold.ir.coefficients import compact
from graphfold.ir.graph import Node, Value
from graphfold.ops.axes import permute, without
from graphfold.ops.families.elementwise import Maximum, Relu, Sub
from graphfold.ops.families.linear import GlobalAveragePool
from graphfold.ops.families.reducing import Reduce, ReduceMean, ReduceSum
from graphfold.ops.families.reshaping import Reshaping
from graphfold.ops.op import Op
from graphfold.passes.analysis.affine import Affine, as_step
from graphfold.passes.analysis.polynomials import (
    Expander,
    Polynomial,
    is_close,
    matches,
    private_nodes,
    results,
    sources,
)

type Axes = tuple[int, ...]

# Polynomials in x and its mean.
_CENTRED: Polynomial = {(1, 0): 1.0, (0, 1): -1.0}
_DEVIATION: Polynomial = {(2, 0): 1.0, (1, 1): -2.0, (0, 2): 1.0}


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


def as_reduction(value: Value, family: type[Reduce]) -> Reduction | None:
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
        return as_reduction(value, ReduceMean)
    total, (scale, shift) = as_reduction(step.x, ReduceSum), step.change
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
    return None if x is None else Spread(x, squares.axes, None)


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


def match_normalization(node: Op, power: int) -> Match | None:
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
