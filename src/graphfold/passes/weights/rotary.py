"""Rotary position embeddings: x * cos + concat(-second, first) * sin, for the halves of x's last axis."""

from graphfold.ir.graph import Node, Value
from graphfold.ops.families.elementwise import Add, Mul, Neg
from graphfold.ops.families.selecting import Concat, Split
from graphfold.passes.analysis.commuting import data_uses


def _split_behind(node: Node) -> Split | None:
    """The Split whose two parts this node joins the other way round, with or without a minus sign."""
    if not isinstance(node, Concat) or len(node.data) != 2:
        return None
    second, first = node.data
    second = second.producer.x if isinstance(second.producer, Neg) else second
    split = first.made_by(Split)
    return split if split and split.outputs == [first, second] else None


def rotated_value(node: Node) -> Value | None:
    """The x of a rotation, which is linear in x, if nothing else reads x or a value on the way."""
    products = [value.producer for value in node.inputs if isinstance(value.producer, Mul)]
    if not isinstance(node, Add) or len(node.inputs) != 2 or len(products) != 2:
        return None
    for straight, crossed in (products, products[::-1]):
        for swapped in crossed.inputs:
            split = _split_behind(swapped.producer)
            if split is not None and split.x in straight.inputs and len(data_uses(split.x)) == 2:
                inner = [
                    *node.inputs,
                    swapped,
                    *(x for x in swapped.producer.inputs if x.tensor is None),
                    *split.outputs,
                ]
                return split.x if all(len(data_uses(value)) == 1 for value in inner) else None
    return None
