"""Spelt-out activations into the standard op.

Each rule starts from the one op that is not arithmetic, finds the input x upstream of it, and
looks downstream for the value that completes the formula. docs/fusion.md says which ops are
left out, and why.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from graphfold.ir.graph import Node, Value
from graphfold.ops.families.elementwise import Abs, Add, Clip, Div, Erf, Mul, Tanh
from graphfold.ops.families.fused import Gelu, HardSigmoid, HardSwish, Mish, Softplus, Softsign
from graphfold.ops.op import Op
from graphfold.passes.analysis import affine
from graphfold.passes.analysis.affine import Affine, as_step
from graphfold.passes.analysis.polynomials import (
    ARITHMETIC,
    Expander,
    Polynomial,
    is_close,
    matches,
    private_nodes,
    ratio,
    results,
    sources,
)
from graphfold.passes.analysis.rounding import may_round
from graphfold.passes.fusion.missed import can_fuse
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_ERF_ARGUMENT: Polynomial = {(1,): math.sqrt(0.5)}
_TANH_ARGUMENT: Polynomial = {(1,): math.sqrt(2 / math.pi), (3,): math.sqrt(2 / math.pi) * 0.044715}
# Polynomials in x and in the result g of the op that a rule starts from.
_X_TIMES_G: Polynomial = {(1, 1): 1.0}
_GELU: Polynomial = {(1, 0): 0.5, (1, 1): 0.5}


class Match(NamedTuple):
    """`result` is `scale` times an activation of `x`."""

    x: Value
    result: Value
    scale: float
    nodes: list[Node]
    """Those that go with it."""

    @property
    def saved_nodes(self) -> int:
        return len(self.nodes) - (1 if self.scale == 1 else 2)


def _complete(node: Op, x: Value, formula: Polynomial) -> Match | None:
    """The match that ends where the formula is complete, or else where it is but for a factor."""
    expander, found = Expander([x, node.output]), None
    for result in results(node.output):
        scale = ratio(expander.expand(result), formula)
        if scale is not None and (found is None or is_close(scale, 1)):
            nodes = private_nodes(result, x)
            if node in nodes:
                found = Match(x, result, 1.0 if is_close(scale, 1) else scale, nodes)
                if found.scale == 1:
                    break
    return found


def _fuse(rw: Rewriter, node: Op, match: Match | None, family: type[Op], **params: Any) -> bool:
    if match is None or match.saved_nodes < 1 or not may_round(rw, match.result.producer):
        return False
    if not can_fuse(rw, node, family, match.nodes, len(match.nodes) - match.saved_nodes):
        return False
    rw.site = match.result.producer
    scale = Affine(None if match.scale == 1 else np.array(match.scale))
    rw.replace(match.result, affine.write(rw, rw.make(family, match.x, **params), scale))
    return True


def _feeds_arithmetic(node: Op) -> bool:
    return any(isinstance(reader, ARITHMETIC) for reader in node.output.uses)


def _gelu(node: Erf | Tanh) -> Match | None:
    if not _feeds_arithmetic(node):
        return None
    argument = _ERF_ARGUMENT if isinstance(node, Erf) else _TANH_ARGUMENT
    shared = (x for x in sources(node.x) if len(x.uses) > 1)
    x = next((x for x in shared if matches(Expander([x]).expand(node.x), argument)), None)
    return None if x is None else _complete(node, x, _GELU)


@rule(Erf, Tanh, reading=ARITHMETIC)
def fuse_gelu(node: Erf | Tanh, rw: Rewriter) -> Replacement:
    """x / 2 * (1 + erf(x / sqrt(2))) = gelu(x), and likewise its approximation with tanh."""
    _fuse(rw, node, _gelu(node), Gelu, approximation="none" if isinstance(node, Erf) else "tanh")
    return None


@rule(Erf, reading=Div)
def regroup_gelu(node: Erf, rw: Rewriter) -> Replacement:
    """x * ((1 + erf(x / sqrt(2))) / 2) = (x / 2) * (1 + erf(x / sqrt(2))), the spelling that runtimes fuse."""
    gate = node.output.sole_reader
    halved = gate.output.sole_reader if isinstance(gate, Add) else None
    if not isinstance(halved, Mul) or not (pair := halved.split_constant()) or pair[1].scalar != 0.5:
        return None
    match = _gelu(node)
    if match and {*match.result.producer.inputs} == {match.x, halved.output} and may_round(rw, match.result.producer):
        rw.site = product = match.result.producer
        rw.replace(match.result, rw.clone(product, [rw.with_data(halved, match.x, pair[1]), pair[0]]).output)
    return None


def is_fused_at_run_time(node: Node) -> bool:
    """Whether this scale is part of a Gelu in a spelling that runtimes replace by a kernel of their own."""
    if not isinstance(node, (Mul, Div)):
        return False
    near = [source.producer for result in results(node.output)[:3] for source in sources(result)]
    near += [reader for result in results(node.output) for reader in result.uses]
    for gate in dict.fromkeys(near):
        if isinstance(gate, Tanh) or (isinstance(gate, Erf) and isinstance(gate.x.producer, Div)):
            match = _gelu(gate)
            if match is not None and match.scale == 1 and node in match.nodes:
                return True
    return False


@rule(Tanh, reading=Softplus)
def fuse_mish(node: Tanh, rw: Rewriter) -> Replacement:
    """x * tanh(softplus(x)) = mish(x)."""
    if inner := node.x.made_by(Softplus, alone=True):
        _fuse(rw, node, _complete(node, inner.x, _X_TIMES_G), Mish)
    return None


@rule(Div, reading=Add)
def fuse_softsign(node: Div, rw: Rewriter) -> Replacement:
    """x / (1 + |x|) = softsign(x)."""
    x, divisor = node.inputs
    step = as_step(divisor.producer) if len(x.uses) > 1 else None
    magnitude = None if step is None else step.x.made_by(Abs)
    if magnitude is None or magnitude.x is not x:
        return None
    if matches(Expander([magnitude.output]).expand(divisor), {(0,): 1.0, (1,): 1.0}):
        _fuse(rw, node, Match(x, node.output, 1.0, private_nodes(node.output, x)), Softsign)
    return None


@rule(HardSigmoid)
def fuse_hard_swish(node: HardSigmoid, rw: Rewriter) -> Replacement:
    """x * hard_sigmoid(x) = hard_swish(x), for a slope of 1/6."""
    if is_close(node.alpha, 1 / 6) and is_close(node.beta, 0.5):
        _fuse(rw, node, _complete(node, node.x, _X_TIMES_G), HardSwish)
    return None


@rule(Clip)
def fuse_hard_sigmoid(node: Clip, rw: Rewriter) -> Replacement:
    """clip(a * x + b, 0, c) / c = hard_sigmoid(x), also where the division follows a product with x."""
    limits, step = node.limits, as_step(node.x.producer)
    if step is None and not _feeds_arithmetic(node):
        return None
    if limits is None or limits[0] != 0 or not 2**-8 <= limits[1] <= 2**8:
        return None
    x, slope, offset = node.x, 1.0, 0.0
    while step is not None and len(x.uses) == 1 and (line := Expander([step.x]).expand(node.x)) is not None:
        x, slope, offset = step.x, line[(1,)], line.get((0,), 0.0)
        step = as_step(x.producer)
    params = {"alpha": slope / limits[1], "beta": offset / limits[1]}
    if not offset and not affine.has_no_negative_zero(x):  # Adding beta would clear it.
        return None
    if _fuse(rw, node, _complete(node, x, {(0, 1): 1 / limits[1]}), HardSigmoid, **params):
        return None
    match = _complete(node, x, {(1, 1): 1 / limits[1]})
    if match and match.saved_nodes > 1 and rw.supports(HardSigmoid, x.dtype) and may_round(rw, match.result.producer):
        rw.site = match.result.producer
        product = rw.make(Mul, x, rw.make(HardSigmoid, x, **params))
        rw.replace(match.result, affine.write(rw, product, Affine(None if match.scale == 1 else np.array(match.scale))))
    return None


RULES = [fuse_gelu, regroup_gelu, fuse_mish, fuse_softsign, fuse_hard_sigmoid, fuse_hard_swish]
