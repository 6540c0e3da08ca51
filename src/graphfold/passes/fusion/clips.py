"""Activations that are made of straight lines: clips and leaky Relus."""

import math
from typing import NamedTuple

from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Node, Value
from graphfold.ops.families.elementwise import (
    Clip,
    Div,
    Greater,
    GreaterOrEqual,
    Less,
    LessOrEqual,
    Maximum,
    Minimum,
    Mul,
    Neg,
    Relu,
    Where,
)
from graphfold.ops.families.fused import Clamp, LeakyRelu, PRelu, Relu6
from graphfold.ops.op import Op
from graphfold.passes.analysis import affine
from graphfold.passes.analysis.affine import as_step, has_no_negative_zero
from graphfold.passes.analysis.rounding import may_round
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


class _Limit(NamedTuple):
    x: Value
    low: float
    high: float
    keeps_zeros: bool
    """-0 stays -0. Which zero a minimum or maximum of two gives is up to the runtime."""


def _as_limit(node: Node) -> _Limit | None:
    if isinstance(node, Relu):
        return _Limit(node.x, 0.0, math.inf, True)
    if isinstance(node, Clip):
        limits = node.limits
        return _Limit(node.x, *limits, True) if limits is not None and limits[0] <= limits[1] else None
    if not isinstance(node, (Minimum, Maximum)) or (operands := node.split_constant()) is None:
        return None
    x, bound = operands
    if not isinstance(bound.scalar, float) or math.isnan(bound.scalar) or (bound.rank or 0) > (x.rank or 0):
        return None
    low, high = (bound.scalar, math.inf) if isinstance(node, Maximum) else (-math.inf, bound.scalar)
    is_relu = isinstance(node, Maximum) and node.matches_relu and x is node.x and math.copysign(1, low) > 0
    return _Limit(x, low, high, bound.scalar != 0 or is_relu)


@rule(Relu, Clip, Minimum, Maximum, reading=(Relu, Clip, Minimum, Maximum))
def fuse_clip(node: Op, rw: Rewriter) -> Replacement:
    """min(max(x, a), b) = clip(x, a, b), in either order and with a Relu or a Clip as either."""
    outer = _as_limit(node)
    inner = _as_limit(outer.x.producer) if outer is not None and outer.x.sole_reader is node else None
    if outer is None or inner is None or inner.x.dtype is None or not inner.x.dtype.is_float:
        return None
    x, low, high = inner.x, max(inner.low, outer.low), min(inner.high, outer.high)
    if not low < high or not ((inner.keeps_zeros and outer.keeps_zeros) or has_no_negative_zero(x)):
        return None
    if (low, high) == (0, 6) and rw.supports(Relu6, x.dtype):
        return rw.make(Relu6, x)
    if (low, high) == (0, math.inf):
        return rw.make(Relu, x) if rw.supports(Relu, x.dtype) else None
    if not rw.supports(Clamp, x.dtype):
        return None
    is_exact = rw.native(Clamp).matches_relu or 0 not in (low, high) or has_no_negative_zero(x)
    return rw.native(Clamp).build(rw, x, low, high) if is_exact else None


def _slope(rw: Rewriter, scaled: Value, x: Value) -> Array | None:
    """The a with scaled = a * x. That of a division is rounded."""
    step = as_step(scaled.producer)
    if step is None or step.x is not x or step.change.shift is not None or len(scaled.uses) > 1:
        return None
    return None if isinstance(step.node, Div) and not may_round(rw, step.node) else step.change.scale


@rule(Maximum, reading=(Mul, Div))
def fuse_leaky_relu(node: Maximum, rw: Rewriter) -> Replacement:
    """max(x, a * x) = leaky_relu(x), for one a above 0 and up to 1."""
    for x, scaled in node.either_order():
        if (slope := _slope(rw, scaled, x)) is not None and not slope.ndim and 0 < slope <= 1:
            return _leaky_relu(rw, x, float(slope))
    return None


@rule(Where, reading=(Mul, Div, Neg))
def fuse_selected_slope(node: Where, rw: Rewriter) -> Replacement:
    """where(x > 0, x, a * x) = leaky_relu(x), or prelu(x, a) with several slopes."""
    test = node.inputs[0].producer
    if not isinstance(test, (Greater, GreaterOrEqual, Less, LessOrEqual)) or not (pair := test.split_constant()):
        return None
    tested, zero = pair
    is_above = isinstance(test, (Greater, GreaterOrEqual)) == (tested is test.inputs[0])
    x, scaled = node.inputs[1:] if is_above else node.inputs[:0:-1]
    if tested is not x or zero.scalar != 0 or (zero.rank or 0) > (x.rank or 0) or x.dtype is None:
        return None
    slope = _slope(rw, scaled, x)
    # With a negative slope, the sign of a zero depends on which side of the test has it.
    if slope is None or not ((slope > 0).all() or affine.is_sum(x)):
        return None
    if not slope.ndim:
        return _leaky_relu(rw, x, float(slope))
    return rw.make(PRelu, x, rw.constant(slope.astype(x.dtype.numpy))) if rw.supports(PRelu, x.dtype) else None


def _leaky_relu(rw: Rewriter, x: Value, slope: float) -> Value | None:
    """The slope is stored as a float32."""
    fits = x.dtype is not None and x.dtype.bits <= 32 and rw.supports(LeakyRelu, x.dtype)
    return rw.make(LeakyRelu, x, alpha=slope) if fits else None


RULES = [fuse_clip, fuse_leaky_relu, fuse_selected_slope]
