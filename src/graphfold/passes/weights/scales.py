"""Scales, shifts and batch norms: into weights, into each other, or into one node."""

import numpy as np

from graphfold.ir.coefficients import MAX_SIZE, as_vector, narrowed
from graphfold.ir.graph import Node
from graphfold.ops.families.elementwise import Add, Div, Mul, Sub
from graphfold.ops.families.linear import BatchNorm
from graphfold.ops.op import Op
from graphfold.passes.analysis import affine
from graphfold.passes.analysis.affine import STEP_FAMILIES, Affine, Step, as_step
from graphfold.passes.analysis.commuting import data_uses
from graphfold.passes.analysis.rounding import may_round
from graphfold.passes.fusion.activations import is_fused_at_run_time
from graphfold.passes.weights.layers import is_bias
from graphfold.passes.weights.routes import ON_ROUTE, Route, can_merge, is_on_route
from graphfold.rewrite.budget import freed_bytes
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_MAX_CHAIN = 3


@rule(*STEP_FAMILIES, reading=ON_ROUTE)
def fold_into_weights(node: Op, rw: Rewriter) -> Replacement:
    """layer(x, w, b) * s + t = layer(x, w * s, b * s + t), also for a batch norm and across reshapes."""
    step = _movable(node) if _follows_route(node, is_shared=False) else None
    if step is None or is_bias(step):
        return None
    route = _route(step, rw)
    return step.input if route.pull(step.x, step.change) and route.apply() else None


@rule(*STEP_FAMILIES, phase=Phase.FINISH)
def fold_into_next_weights(node: Op, rw: Rewriter) -> Replacement:
    """layer(x * s + t, w, b) = layer(x, w * s, b + layer(t, w)), where no padding would miss the shift."""
    step = _movable(node) if all(map(is_on_route, data_uses(node.output))) else None
    if step is None or not (step.change.can_spread or affine.is_sum(step.x)) or not rw.may_take_out(node):
        return None
    route = _route(step, rw)
    return (
        step.input
        if route.push(node.output, step.change) and not is_fused_at_run_time(node) and route.apply()
        else None
    )


@rule(Mul, Div, reading=ON_ROUTE, phase=Phase.FINISH)
def rescale_shared_value(node: Op, rw: Rewriter) -> Replacement:
    """y * f(y * s) = z * f(z) / s, where the layer before gives z = y * s and the one after divides."""
    step = _movable(node) if _follows_route(node, is_shared=True) else None
    if step is None or step.change.scale is None or not step.change.scale.all():
        return None
    route = _route(step, rw)
    if not route.produce(step.x, step.change) or not route.push(step.x, Affine(1 / step.change.scale), but=node):
        return None
    return step.input if not is_fused_at_run_time(node) and route.apply() else None


@rule(Mul, Div, Add, Sub, reading=STEP_FAMILIES)
def gather_scales_and_shifts(node: Op, rw: Rewriter) -> Replacement:
    """(x * a + b) * c + d = x * (a * c) + (b * c + d), wherever that takes fewer nodes."""
    chain, dtype = _chain(node), node.output.dtype
    if dtype is None or dtype.bits < 32:
        return None
    for count, step in enumerate(chain[1:], 2):
        if affine.node_count(step.change) < count and affine.can_write(rw, step.change, dtype):
            growth = affine.stored_bytes(step.change, dtype) - _freed_bytes(chain[:count])
            if may_round(rw, node) and rw.may_grow(node, growth):
                return affine.write(rw, step.x, step.change)
    return None


@rule(Mul, Div, Add, Sub, reading=STEP_FAMILIES, phase=Phase.FINISH)
def scale_and_shift_as_batch_norm(node: Op, rw: Rewriter) -> Replacement:
    """x * a + b = batch_norm(x), for an image with one a and one b per channel."""
    shape, dtype = node.output.shape, node.output.dtype
    # A format that has a choice of layouts fuses the two nodes well enough, and has batch norms for some layouts only.
    if shape is None or len(shape) < 4 or dtype is None or rw.dialect.has_data_formats:
        return None
    chain = _chain(node) if isinstance(shape[1], int) and rw.supports(BatchNorm, dtype) else []
    if len(chain) < 2 or not isinstance(shape[1], int) or shape[2:] == (1, 1) or not may_round(rw, node):
        return None
    vectors = [as_vector(part, 1 - len(shape), shape[1]) for part in chain[1].change.parts]
    stored = [narrowed(vector, dtype) for vector in vectors if vector is not None]
    if len(stored) < 2 or not rw.may_grow(node, dtype.bytes_for(4 * shape[1]) - _freed_bytes(chain[:2])):
        return None
    epsilon = rw.native(BatchNorm).epsilon.default  # type: ignore[attr-defined]
    arrays = [*stored, np.zeros(shape[1], dtype.numpy), np.full(shape[1], 1 - epsilon, dtype.numpy)]
    constants = [rw.constant(array) for array in arrays if array is not None]
    return rw.make(BatchNorm, chain[1].x, *constants, epsilon=epsilon) if len(constants) == 4 else None


def _movable(node: Node) -> Step | None:
    step = as_step(node)
    return step if step is not None and step.change.is_moderate else None


def _follows_route(node: Node, *, is_shared: bool) -> bool:
    """A quick look at the node's one variable input."""
    x = node.inputs[0] if node.inputs[0].tensor is None else node.inputs[-1]
    if len(x.uses) == 1:
        return not is_shared and is_on_route(x.producer)
    readers = data_uses(x)
    return (len(readers) > 1) == is_shared and all(map(is_on_route, [x.producer, *readers]))


def _route(step: Step, rw: Rewriter) -> Route:
    """A batch norm is worth replacing by a plain shift."""
    assert step.node.output.dtype is not None
    return Route(rw, step.node, step.node.output.dtype, spare_nodes=int(isinstance(step.node, BatchNorm)))


def _chain(node: Node) -> list[Step]:
    """The last one, two and three steps up to this node, each run as one."""
    has_two = any(isinstance(x.producer, STEP_FAMILIES) and len(x.uses) == 1 for x in node.inputs)
    step = _movable(node) if has_two else None
    chain = [] if step is None else [step]
    while chain and len(chain) < _MAX_CHAIN and len(chain[-1].x.uses) == 1:
        later, step = chain[-1].change, _movable(chain[-1].x.producer)
        if step is None or isinstance(step.node, BatchNorm) or not can_merge(step, later):
            break
        both = step.change.then(later)
        if not both.is_moderate or any(part.size > MAX_SIZE for part in both.parts):
            break
        chain.append(step._replace(change=both))
    return chain


def _freed_bytes(steps: list[Step]) -> int:
    return freed_bytes([value for step in steps for value in step.node.inputs], *(step.node for step in steps))


RULES = [
    fold_into_weights,
    gather_scales_and_shifts,
    fold_into_next_weights,
    rescale_shared_value,
    scale_and_shift_as_batch_norm,
]
