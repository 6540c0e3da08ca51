"""An average commutes with what treats all its elements alike, and leaves that less to do."""

from collections.abc import Sequence

from graphfold.ir import dims
from graphfold.ir.graph import Node, Value
from graphfold.ops.families.elementwise import Elementwise
from graphfold.ops.families.linear import AveragePool, GlobalAveragePool
from graphfold.ops.families.matmul import Gemm, MatMul
from graphfold.ops.families.reducing import ReduceMean
from graphfold.ops.op import Op
from graphfold.passes.analysis.affine import Step, as_step
from graphfold.passes.analysis.cost import must_pay
from graphfold.passes.analysis.rounding import may_round
from graphfold.passes.linear.filters import (
    LINEAR,
    from_last_layer,
    has_whole_windows,
    is_moderate,
    is_padded,
    of_layer,
    replayed,
)
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

type Average = AveragePool | GlobalAveragePool | ReduceMean

_WORTH_A_NODE = 0.01


@rule(AveragePool, GlobalAveragePool, ReduceMean, reading=LINEAR)
def average_first(node: Average, rw: Rewriter) -> Replacement:
    """mean(layer(x)) = layer(mean(x)), for a pool or a mean over axes along which the layer has no window."""
    run = from_last_layer(node.x)
    if run is None or not (axes := _averaged(node)):
        return None
    layer, *behind = run.nodes
    found = of_layer(layer) if all(_commutes(step, axes) for step in behind) else None
    if not found or not found.is_pointwise or found.axis in axes:
        return None
    if not may_round(rw, node) or not is_moderate(found.sources):
        return None
    # A scale or a shift in front stays with the layer, which can take it in.
    x, nodes = run
    while len(x.uses) == 1 and not x.producer.is_pinned and (step := _commutes(x.producer, axes)):
        x, nodes = step.x, [step.node, *nodes]
    must_pay(rw, share=_WORTH_A_NODE)
    if not isinstance(node, ReduceMean) or node.keep_dims or _takes_fewer_axes(nodes, node.output):
        return replayed(rw, nodes, rw.with_data(node, x))
    return rw.squeeze(replayed(rw, nodes, rw.with_data(node, x, keep_dims=1)), node.reduced or ())


def _commutes(node: Node, axes: Sequence[int]) -> Step | None:
    """The node as a scale and a shift, if they are the same all along these axes."""
    step = as_step(node)
    is_movable = step and step.change.is_moderate and step.change.can_spread
    return step if step and is_movable and not step.change.varies_along(*axes) else None


def _averaged(node: Average) -> list[int] | None:
    """The axes, from the end, if the weights of each mean add up to 1."""
    shape = node.x.shape or ()
    if isinstance(node, ReduceMean):
        axes: Sequence[int] = node.reduced or ()
    else:
        axes = range(node.first_spatial_axis, node.first_spatial_axis + len(shape) - 2)
    if isinstance(node, AveragePool):
        is_mean = node.padding_fill != 0 or (has_whole_windows(node) and not is_padded(node))
    else:
        is_mean = all(dims.at_least(shape[axis], 1) for axis in axes)
    return [axis - len(shape) for axis in axes] if is_mean else None


def _takes_fewer_axes(nodes: Sequence[Op], result: Value) -> bool:
    def is_plain(node: Op) -> bool:
        if isinstance(node, MatMul):
            return not isinstance(node, Gemm)
        return isinstance(node, Elementwise) and all((x.rank or 0) <= 1 for x in node.inputs if x.tensor)

    return (result.rank or 0) >= 2 and all(map(is_plain, nodes))


RULES = [average_first]
