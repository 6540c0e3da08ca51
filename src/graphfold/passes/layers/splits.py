"""An op that follows every part of a Split alike is done once, in front of it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from graphfold.ir.coefficients import MAX_SIZE, along, with_rank
from graphfold.ir.graph import Value
from graphfold.ops.axes import keeps_elements
from graphfold.ops.families.casts import Cast
from graphfold.ops.families.elementwise import Add, Div, Mul, Sub, Unary
from graphfold.ops.families.reshaping import Transpose
from graphfold.ops.families.selecting import Split
from graphfold.ops.op import Op
from graphfold.rewrite.budget import freed_bytes
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

MAX_PARTS = 16
_MAX_STEPS = 6


class Plan(NamedTuple):
    build: Callable[[Value], Value]
    """Does to the whole what is done to each part."""
    axis: int
    """Where the parts then lie side by side."""


@rule(Split, phase=Phase.FINISH)
def merge_ops_behind_split(node: Split, rw: Rewriter) -> Replacement:
    """f(a), f(b) = split(f(x)) for a, b = split(x), where f is elementwise or a Transpose."""
    axis = node.position
    if axis is None or len(node.outputs) < 2:
        return None
    if len(node.outputs) > MAX_PARTS:  # Each change to a reader brings it back here, so this must be cheap.
        if plan_for(node.outputs[:2], axis, rw) is not None:
            rw.decline(node, f"it has more than {MAX_PARTS} parts", "cap")
    elif (plan := plan_for(node.outputs, axis, rw)) is not None:
        replace_by_parts(rw, plan.build(node.x), plan.axis, [next(iter(part.uses)).output for part in node.outputs])
    return None


def plan_for(parts: Sequence[Value], axis: int, rw: Rewriter) -> Plan | None:
    readers = [reader for part in parts if isinstance(reader := part.sole_reader, Op) and len(part.uses[reader]) == 1]
    sizes = _sizes(parts, axis) if len(set(readers)) == len(parts) else None
    if sizes is None:
        return None
    first, graph = readers[0], parts[0].producer.graph
    for reader in readers:
        if reader.op_type != first.op_type or reader.graph is not graph or reader.controls or reader.dependents:
            return None
        if reader.device != first.device or rw.gates.key(reader) != rw.gates.key(first) or reader.output.shape is None:
            return None
    if not rw.supports(Split, first.output.dtype):
        return None
    if isinstance(first, (Add, Sub, Mul, Div)):
        return _plan_binary(readers, parts, axis, sizes, rw)
    if any(reader.x is not part for reader, part in zip(readers, parts, strict=True)):
        return None
    signature = rw.dialect.signature(first)
    if any(other.inputs[1:] != first.inputs[1:] or rw.dialect.signature(other) != signature for other in readers):
        return None
    if isinstance(first, Transpose) and first.perm is not None:
        if any(keeps_elements(first.perm, part.shape or ()) for part in parts):
            return None  # It is free on that part, and would be a copy on the whole.
        return Plan(lambda whole: rw.with_data(first, whole), first.perm.index(axis))
    is_pointwise = isinstance(first, (Unary, Cast)) and all(value.tensor is not None for value in first.inputs[1:])
    return Plan(lambda whole: rw.with_data(first, whole), axis) if is_pointwise else None


def _plan_binary(
    readers: list[Op], parts: Sequence[Value], axis: int, sizes: Sequence[int], rw: Rewriter
) -> Plan | None:
    """The other operands are constants, or constants times one number, as the scales of quantized layers are."""
    first, rank = readers[0], parts[0].rank or 0
    if any(len(r.inputs) != 2 or r.output.shape != part.shape for r, part in zip(readers, parts, strict=True)):
        return None
    slots = [reader.inputs.index(part) for reader, part in zip(readers, parts, strict=True)]
    if len(set(slots)) > 1 and isinstance(first, (Sub, Div)):
        return None
    operands = [reader.inputs[1 - slot] for reader, slot in zip(readers, slots, strict=True)]
    product = operands[0].producer
    factor = next((x for x in product.inputs if x.shape == ()), None) if isinstance(product, Mul) else None
    if factor is not None:
        scaled = [x.producer for x in operands if isinstance(x.producer, Mul) and factor in x.producer.inputs]
        if len(scaled) < len(operands) or any(len(x.uses) > 1 for x in operands) or not _precedes(factor, parts[0]):
            return None
        operands = [node.other(factor) for node in scaled]
    arrays = [with_rank(x.tensor.array(), rank) for x in operands if x.tensor and x.tensor.size <= MAX_SIZE]
    if len(arrays) < len(operands) or any(array.size != array.shape[axis] for array in arrays):
        return None
    rank = max(rank - axis, 1)
    joined = np.concatenate([np.broadcast_to(a.ravel(), size) for a, size in zip(arrays, sizes, strict=True)])
    if not rw.may_grow(
        first, joined.nbytes - freed_bytes(operands, *readers, *(x.producer for r in readers for x in r.inputs))
    ):
        return None

    def build(whole: Value) -> Value:
        other = rw.constant(along(joined, -rank))
        other = other if factor is None else rw.make(Mul, factor, other)
        family = next(family for family in (Add, Sub, Mul, Div) if isinstance(first, family))
        return rw.make(family, *((whole, other) if slots[0] == 0 else (other, whole)))

    return Plan(build, axis)


def _precedes(factor: Value, value: Value) -> bool:
    """Whether the factor is known before the value is: it comes from a node that is a few steps upstream."""
    for _ in range(_MAX_STEPS):
        if value.producer is factor.producer or not isinstance(value.producer, Op) or not value.producer.inputs:
            break
        value = value.producer.inputs[0]
    return value.producer is factor.producer


def replace_by_parts(rw: Rewriter, whole: Value, axis: int, parts: Sequence[Value]) -> None:
    split = rw.make_node(Split, [whole], len(parts), axis=axis, sizes=_sizes(parts, axis))
    for old, new in zip(parts, split.outputs, strict=True):
        rw.replace(old, new)


def _sizes(parts: Sequence[Value], axis: int) -> tuple[int, ...] | None:
    sizes = [part.shape[axis] for part in parts if part.shape is not None]
    known = tuple([size for size in sizes if isinstance(size, int) and size])
    return known if len(known) == len(parts) else None


RULES = [merge_ops_behind_split]
