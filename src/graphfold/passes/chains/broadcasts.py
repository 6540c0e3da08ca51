"""Expands and Fills whose work a reader's own broadcasting does."""

from __future__ import annotations

from graphfold.ir import dims
from graphfold.ir.graph import Value
from graphfold.ops.families.elementwise import Elementwise
from graphfold.ops.families.generating import Fill
from graphfold.ops.families.selecting import Expand
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


@rule(Elementwise)
def needless_expand(node: Elementwise, rw: Rewriter) -> Replacement:
    """f(Expand(x), y) = f(x, y) when broadcasting x against y gives the same shape."""
    data = node.data
    for index, operand in enumerate(data if len(data) > 1 else ()):
        producer = operand.producer
        if not isinstance(producer, Expand | Fill) or not node.broadcasts:
            continue
        small = producer.x.shape if isinstance(producer, Expand) else ()
        shapes = [small, *(other.shape for other in data[:index] + data[index + 1 :])]
        if None not in shapes and dims.broadcast_shapes(shapes) == node.output.shape:  # type: ignore[arg-type]
            if (source := _before_expanding(producer, rw)) is not None:
                return rw.with_data(node, *data[:index], source, *data[index + 1 :])
    return None


def _before_expanding(node: Expand | Fill, rw: Rewriter) -> Value | None:
    if isinstance(node, Expand):
        return node.x
    return None if node.element is None else rw.constant(node.element)


RULES = [needless_expand]
