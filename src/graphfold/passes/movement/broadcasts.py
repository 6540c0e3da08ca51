"""Expands and Fills whose work a reader's own broadcasting does."""

from graphfold.ir import dims, dtypes
from graphfold.ir.dims import Shape
from graphfold.ir.graph import Value
from graphfold.ops.families.elementwise import Add, Elementwise, Maximum, Minimum, Mul, Predicate, Sub, Unary, Where
from graphfold.ops.families.generating import Fill
from graphfold.ops.families.reshaping import Reshaping
from graphfold.ops.families.selecting import Expand, Tile, as_size
from graphfold.ops.op import Op, origin
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_MAX_OPERANDS = 8


@rule(Elementwise, reading=(Expand, Fill, Tile, Reshaping))
def needless_expand(node: Elementwise, rw: Rewriter) -> Replacement:
    """f(Expand(x), y) = f(x, y) when broadcasting x against y gives the same shape."""
    data = node.data
    if (node.output.rank or 0) > rw.traits.most_broadcast_axes:
        return None
    for index, operand in enumerate(data if 1 < len(data) <= _MAX_OPERANDS else ()):
        operand = origin(operand)
        if isinstance(operand.producer, (Expand, Fill, Tile, Reshaping)) and node.broadcasts:
            if not rw.gates.reaches(operand, node) and not isinstance(operand.producer, Fill):
                continue
            shapes = [shape_before(operand), *(other.shape for other in data[:index] + data[index + 1 :])]
            if None not in shapes and dims.broadcast_shapes(shapes) == node.output.shape:  # type: ignore[arg-type]
                return rw.with_data(node, *data[:index], _before(operand, rw), *data[index + 1 :])
    return None


def shape_before(value: Value) -> Shape | None:
    """The shape of what `value` is a broadcast of."""
    node = value.producer
    if isinstance(node, Fill):
        return None if node.element is None else ()
    if not isinstance(node, (Expand, Tile, Reshaping)) or node.x.shape is None or value.shape is None:
        return None
    small, large = node.x.shape, value.shape
    if isinstance(node, Reshaping):
        return small if (1,) * (len(large) - len(small)) + small == large else None
    repeats_units = all(before in (1, after) for before, after in zip(small, large, strict=False))
    return small if isinstance(node, Expand) or repeats_units else None


def _before(value: Value, rw: Rewriter) -> Value:
    node = value.producer
    if isinstance(node, Fill) and node.element is not None:
        return rw.constant(node.element)
    assert isinstance(node, Op)
    return node.x


@rule(Elementwise, reading=(Expand, Fill))
def expand_last(node: Elementwise, rw: Rewriter) -> Replacement:
    """f(Expand(x), constants) = Expand(f(x, constants)), which computes each element once."""
    varying = [operand for operand in node.data if operand.tensor is None]
    if len(varying) != 1 or not isinstance(expand := varying[0].producer, (Expand, Fill)):
        return None
    (operand,) = varying
    is_scalar = all(other is operand or other.size == 1 for other in node.data)
    if len(operand.uses) > 1 or shape_before(operand) is None or not is_scalar or not node.broadcasts:
        return None
    target = expand.inputs[1 if isinstance(expand, Expand) else 0]
    if (operand.rank or 0) > rw.traits.most_broadcast_axes or operand.rank != node.output.rank:
        return None
    # On an empty tensor the op computes nothing, so it must not be one that can fail.
    if not takes_any_elements(node) or not rw.supports(Expand, node.output.dtype):
        return None
    small = _before(operand, rw)
    return rw.make(
        Expand, rw.with_data(node, *(small if other is operand else other for other in node.data)), target=target
    )


def takes_any_elements(node: Elementwise) -> bool:
    """Whether no element can make it fail, as a zero does a division of integers, or a word a cast to a number."""
    types = [operand.dtype for operand in node.data]
    if None in types or dtypes.STRING in types:
        return False
    is_total = isinstance(node, (Unary, Predicate, Where, Add, Sub, Mul, Minimum, Maximum))
    return is_total or (types[0] is not None and types[0].is_float)


@rule(Expand, reading=(Expand, Fill, Tile, Reshaping))
def expand_chain(node: Expand, rw: Rewriter) -> Replacement:
    """Expand(Expand(x)) = Expand(x) when the outer target alone gives the same shape."""
    small, target = shape_before(node.x), node.inputs[1].entries
    if (
        small is None
        or target is None
        or dims.broadcast_shapes([small, tuple(map(as_size, target))]) != node.output.shape
    ):
        return None
    return rw.with_data(node, _before(node.x, rw))


RULES = [needless_expand, expand_last, expand_chain]
