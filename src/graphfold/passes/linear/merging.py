"""Layers side by side or one behind the other, as one layer."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce

import numpy as np

from graphfold.ir.graph import Value
from graphfold.ops.families.elementwise import Add, Sub
from graphfold.ops.families.linear import Conv
from graphfold.ops.families.matmul import MatMul
from graphfold.ops.op import Op
from graphfold.passes.analysis.affine import Affine
from graphfold.passes.analysis.cost import must_pay
from graphfold.passes.analysis.rounding import may_round
from graphfold.passes.linear.filters import (
    LAYERS,
    LINEAR,
    Filter,
    Run,
    from_last_layer,
    is_moderate,
    of_layer,
    of_run,
    run_to,
)
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_DEEPEST_SUM = 3
_MOST_TERMS = 8


@rule(Add, Sub, reading=LINEAR)
def merge_parallel_layers(node: Add | Sub, rw: Rewriter) -> Replacement:
    """layer(x, a) + layer(x, b) = layer(x, a + b), where one window holds the other, or one branch is x itself."""
    if len(node.inputs) > _MOST_TERMS or node.split_constant():
        return None
    is_sum = isinstance(node, Add)
    for term, others in _each_with_rest(node.inputs)[: None if is_sum else 1]:
        run = run_to(term)
        for other, beside in _terms(others, _DEEPEST_SUM * is_sum) if len(run.x.uses) > 1 else ():
            if other.shape == term.shape and (both := _sum(run, run_to(other), 1 if is_sum else -1)):
                if not may_round(rw, node) or not is_moderate(both.sources):
                    return None
                must_pay(rw)
                return reduce(partial(rw.make, Add), [*beside, both.write(rw, run.x)])
    return None


def _each_with_rest(values: Sequence[Value]) -> list[tuple[Value, Sequence[Value]]]:
    return [(value, [*values[:index], *values[index + 1 :]]) for index, value in enumerate(values)]


def _terms(addends: Sequence[Value], depth: int) -> Iterator[tuple[Value, Sequence[Value]]]:
    """Each addend and each term within one, with all that is added to it, innermost first."""
    for value, rest in _each_with_rest(addends):
        yield value, rest
        node = value.made_by(Add, alone=True) if depth else None
        if node and len(node.inputs) == 2 and not node.is_pinned and not node.split_constant():
            yield from ((term, [*beside, *rest]) for term, beside in _terms(node.inputs, depth - 1))


def _sum(first: Run, second: Run, sign: int) -> Filter | None:
    if first.x is not second.x:
        return None
    layer = next((node for node in (*first.nodes, *second.nodes) if isinstance(node, LAYERS)), None)
    if not (like := layer and of_layer(layer)) or not (a := of_run(first, like)) or not (b := of_run(second, like)):
        return None
    if sign < 0 and not (b := (negation := b.scaling(Affine(np.array(-1.0)), b.outputs)) and b.then(negation)):
        return None
    return next(filter(None, (host.plus(guest) for host, guest in ((a, b), (b, a)) if host.node)), None)


@rule(*LAYERS, reading=LINEAR)
def merge_consecutive_layers(node: Conv | MatMul, rw: Rewriter) -> Replacement:
    """layer(layer(x, a), b) = layer(x, a @ b), where that takes no more weights and one of them has no window."""
    run = from_last_layer(node.x) if node.inputs[1].tensor else None
    if run is None or _is_bottleneck(run.nodes[0], node) or not (like := of_layer(node)):
        return None
    both = of_run(Run(run.x, [*run.nodes, node]), like)
    if both is None or both.node is None or not may_round(rw, node) or not is_moderate(both.sources):
        return None
    must_pay(rw)
    return both.write(rw, run.x)


def _is_bottleneck(first: Op, later: Conv | MatMul) -> bool:
    """Whether so few channels lie between them that one dense layer has more weights than both."""
    a, b = (node.inputs[1].tensor for node in (first, later))
    between = later.x.shape and later.x.shape[(later.channel_axis or 0) if isinstance(later, Conv) else -1]
    return not (a and b and isinstance(between, int)) or a.size * b.size > (a.size + b.size) * between**2


RULES = [merge_parallel_layers, merge_consecutive_layers]
