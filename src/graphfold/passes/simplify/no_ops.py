"""Ops that are proved to return their input."""

import math
from typing import Any

from graphfold.ir.comparing import uniform_element
from graphfold.ir.graph import Constant, Value
from graphfold.ops.families import elementwise as ew
from graphfold.ops.families.generating import Range
from graphfold.ops.families.reducing import Reduce
from graphfold.ops.families.reshaping import Reshaping, Squeeze
from graphfold.ops.families.selecting import Concat, Expand, Gather, Pad, Split, Stack, Tile, Unstack
from graphfold.ops.families.slicing import Slice
from graphfold.passes.shapes.targets import reshape_by_constants
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


def same_shape(a: Value, b: Value) -> bool:
    return a.shape is not None and a.shape == b.shape


@rule(Reshaping, Expand, Tile)
def same_shape_result(node: Reshaping | Expand | Tile, rw: Rewriter) -> Replacement:
    """A Reshape, Expand or Tile to the shape that x has is x."""
    return node.x if same_shape(node.x, node.output) else None


@rule(Slice)
def whole_slice(node: Slice, rw: Rewriter) -> Replacement:
    """A Slice that takes every element, in order, is x."""
    windows = node.windows if same_shape(node.x, node.output) else None
    if windows is None or not all(taken and (taken.step > 0 or taken.length == 1) for taken in windows.values()):
        return None
    return node.x


@rule(Pad)
def empty_pad(node: Pad, rw: Rewriter) -> Replacement:
    """A Pad by nothing is x."""
    amounts = node.amounts
    return node.x if amounts is not None and all(pair == (0, 0) for pair in amounts) else None


@rule(Gather, reading=(Constant, Range))
def gather_in_order(node: Gather, rw: Rewriter) -> Replacement:
    """A Gather of every position, in order, only reshapes x."""
    axis, shape, count = node.position, node.x.shape, node.indices.size
    if node.output.entries is not None and node.indices.rank != 1:
        return None  # Sizes are picked in whichever way their arithmetic is shortest.
    if axis is None or shape is None or count != shape[axis] or node.output.shape is None:
        return None
    if isinstance(counter := node.indices.producer, Range):
        return node.x if (counter.inputs[0].ints, counter.inputs[2].ints) == ((0,), (1,)) else None
    indices = node.indices.ints
    if indices is None or not all(index in (at, at - len(indices) * node.wraps) for at, index in enumerate(indices)):
        return None
    is_plain_pick = node.indices.rank == 0 and not isinstance(node.x.producer, Reshaping)
    return None if is_plain_pick else reshape_by_constants(rw, node.x, node.output.shape)


@rule(Split, Unstack)
def single_part(node: Split | Unstack, rw: Rewriter) -> Replacement:
    """A Split into one part is x, and an Unstack into one is a Squeeze."""
    if len(node.outputs) > 1:
        return None
    return node.x if isinstance(node, Split) else rw.squeeze(node.x, [node.axis])


@rule(Concat, Stack)
def empty_parts(node: Concat | Stack, rw: Rewriter) -> Replacement:
    """Empty parts add nothing to a Concat, and a Concat of one part is that part."""
    if isinstance(node, Stack):
        rank = node.output.rank
        return rw.unsqueeze(node.x, [node.axis % rank]) if len(node.data) == 1 and rank else None
    axis = node.position
    parts = [part for part in node.data if axis is None or part.shape is None or part.shape[axis] != 0]
    if len(parts) == 1:
        return parts[0]
    return rw.with_data(node, *parts) if 0 < len(parts) < len(node.data) else None


@rule(Reduce)
def reduce_single(node: Reduce, rw: Rewriter) -> Replacement:
    """The sum, mean, product or extreme of one element is that element."""
    shape, reduced = node.x.shape, node.reduced
    if not node.keeps_single or shape is None or reduced is None or any(shape[axis] != 1 for axis in reduced):
        return None
    if node.keep_dims or not reduced:
        return node.x
    return rw.squeeze(node.x, reduced) if rw.supports(Squeeze, node.x.dtype) else None


@rule(ew.Add, ew.Sub, ew.Mul, ew.Div, ew.Pow, ew.And, ew.Or, ew.Minimum, ew.Maximum)
def neutral_element(node: ew.Elementwise, rw: Rewriter) -> Replacement:
    """x*1 = x/1 = x**1 = x-0 = x+(-0) = x, and the like, when the constant does not broadcast x."""
    data = node.data
    if len(data) != 2:
        return data[0] if len(data) == 1 else None
    for x, other in node.either_order() if node.commutative else [data]:
        if other.tensor is not None and (other.shape == () or same_shape(x, node.output)):
            element = uniform_element(other.tensor)
            if element is not None and _is_neutral(node, element):
                return x
    return None


def _is_neutral(node: ew.Elementwise, element: Any) -> bool:
    if isinstance(element, (complex, bytes)):
        return False
    if isinstance(node, (ew.Add, ew.Sub)):
        # -0 + 0 is +0, so of the two zeros only one leaves every float as it is.
        sign = -1 if isinstance(node, ew.Add) else 1
        return bool(element == 0 and (isinstance(element, int) or math.copysign(1, element) == sign))
    if isinstance(node, (ew.Minimum, ew.Maximum)):
        return bool(element == (math.inf if isinstance(node, ew.Minimum) else -math.inf))
    if isinstance(node, ew.Pow) and not (node.x.dtype and node.x.dtype.is_float):
        return False  # Runtimes take integers through doubles.
    return bool(element == (not isinstance(node, ew.Or)))


@rule(ew.Where)
def decided_where(node: ew.Where, rw: Rewriter) -> Replacement:
    """Where(true, a, b) = a, Where(false, a, b) = b and Where(c, a, a) = a, when nothing broadcasts the result."""
    condition, chosen, other = node.data
    holds = True if chosen is other else None if condition.tensor is None else uniform_element(condition.tensor)
    if holds is None:
        return None
    result = chosen if holds else other
    return result if same_shape(result, node.output) else None


RULES = [
    same_shape_result,
    whole_slice,
    empty_pad,
    gather_in_order,
    single_part,
    empty_parts,
    reduce_single,
    neutral_element,
    decided_where,
]
