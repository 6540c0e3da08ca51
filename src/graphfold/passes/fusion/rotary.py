"""Rotary position embeddings: x * cos + concat(-second, first) * sin, for the halves of x's last axis."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from graphfold.ir.graph import Node, Value
from graphfold.ops.families.elementwise import Add, Mul, Neg
from graphfold.ops.families.selecting import Concat, Split
from graphfold.passes.fusion.commuting import data_uses
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


class Swap(NamedTuple):
    """The halves of x in the other order."""

    node: Concat
    split: Split
    is_negated: bool
    """The half that comes first has a minus sign."""


class Rotation(NamedTuple):
    x: Value
    cos: Value
    sin: Value
    swap: Swap
    is_private: bool
    """Nothing else reads x, or a value on the way."""


def _as_swap(node: Node) -> Swap | None:
    if not isinstance(node, Concat) or len(node.data) != 2:
        return None
    (second, first), is_negated = node.data, isinstance(node.x.producer, Neg)
    second, split = second.producer.inputs[0] if is_negated else second, first.producer
    if not isinstance(split, Split) or split.outputs != [first, second] or first.shape is None:
        return None
    is_on_last_axis = split.position == node.position == len(first.shape) - 1
    return Swap(node, split, is_negated) if is_on_last_axis and first.shape == second.shape else None


def as_rotation(node: Node) -> Rotation | None:
    products = [value.producer for value in node.inputs if isinstance(value.producer, Mul)]
    if not isinstance(node, Add) or len(node.inputs) != 2 or len(products) != 2:
        return None
    for straight, crossed in (products, products[::-1]):
        for swapped in crossed.inputs:
            swap = _as_swap(swapped.producer)
            if swap is not None and (x := swap.split.x) in straight.inputs:
                inner = [*node.inputs, swapped, *swap.node.data, *swap.split.outputs]
                is_private = len(data_uses(x)) == 2 and all(len(data_uses(value)) == 1 for value in inner)
                return Rotation(x, straight.other(x), crossed.other(swapped), swap, is_private)
    return None


@rule(Mul, late=True)
def share_sign_of_rotations(node: Mul, rw: Rewriter) -> Replacement:
    """concat(-b, a) * sin = concat(b, a) * signed sin, where several rotations read one table."""
    swapped = next((value for value in node.inputs if _is_negated_swap(value)), None)
    table, dtype = None if swapped is None else node.other(swapped), node.output.dtype
    if table is None or swapped is None or dtype is None or not dtype.is_float or not rw.supports(Mul, dtype):
        return None
    width = (swapped.shape or (None,))[-1]
    if not isinstance(width, int) or table.shape is None or table.shape[-1:] != (width,):
        return None
    readers = [reader for reader in table.uses if isinstance(reader, Mul) and reader.graph is node.graph]
    readers = [r for r in readers if _is_negated_swap(x := r.other(table)) and (x.shape or ())[-1:] == (width,)]
    if len(readers) < 2 or len(readers) < len(data_uses(table)):
        return None
    signed = rw.make(Mul, table, rw.constant(np.repeat(np.array([-1, 1], dtype.numpy), width // 2)))
    for reader in readers:
        swap = _as_swap(reader.other(table).producer)
        assert swap is not None
        rw.site = reader
        rw.replace(reader.output, rw.make(Mul, rw.with_data(swap.node, *swap.split.outputs[::-1]), signed))
    return None


def _is_negated_swap(value: Value) -> bool:
    swap = _as_swap(value.producer)
    return swap is not None and swap.is_negated and len(value.uses) == len(swap.node.x.uses) == 1


RULES = [share_sign_of_rotations]
