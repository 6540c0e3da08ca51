"""Tensors that have one value throughout, though they are computed. As a Fill, other rules see that."""

from graphfold.ir import dtypes
from graphfold.ir.graph import Node, Value
from graphfold.ops.families import elementwise as ew
from graphfold.ops.families.generating import Fill, ShapeOf
from graphfold.ops.graphdef.generating import FillLike, RandomUniform
from graphfold.ops.op import Op
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_NODES_FOR_A_SHAPE = 3


@rule(FillLike)
def fill_like(node: FillLike, rw: Rewriter) -> Replacement:
    """ZerosLike(x) = Fill(Shape(x), 0), where that frees x or lets the readers do without it."""
    x, dtype = node.x, node.x.dtype
    if x.shape is None or dtype is None or not dtype.native or not rw.supports(Fill, dtype):
        return None
    if x.static_shape is not None:
        return rw.make(Fill, rw.ints(x.static_shape), rw.scalar(node.number, dtype))
    if not _is_computed_for_its_shape(x) and not all(_has_shape_anyway(reader, node) for reader in node.output.uses):
        return None
    return rw.make(Fill, rw.make(ShapeOf, x, dtype=dtypes.INT32), rw.scalar(node.number, dtype))


def _is_computed_for_its_shape(x: Value) -> bool:
    """Whether as many nodes serve only to give `x` as it takes to put its shape together from what they read."""
    freed, values = 0, [x]
    for value in values:
        producer = value.producer
        if freed < _NODES_FOR_A_SHAPE and len(value.uses) == 1 and _passes_sizes_on(producer):
            freed += 1
            values += producer.inputs
    return freed == _NODES_FOR_A_SHAPE


def _passes_sizes_on(node: Node) -> bool:
    if not isinstance(node, Op) or not node.pure or not node.foldable or len(node.outputs) > 1:
        return False
    at_hand = {size for operand in node.inputs for size in operand.shape or ()}
    return node.output.shape is not None and all(isinstance(size, int) or size in at_hand for size in node.output.shape)


def _has_shape_anyway(reader: Node, node: FillLike) -> bool:
    if not isinstance(reader, ew.Elementwise) or not reader.broadcasts:
        return False
    return any(other is not node.output and other.shape == reader.output.shape for other in reader.data)


@rule(ew.Floor, ew.GreaterOrEqual)
def dropout_of_nothing(node: ew.Floor | ew.GreaterOrEqual, rw: Rewriter) -> Replacement:
    """For u drawn from [0, 1), floor(1 + u) is 1 and u >= 0 holds: the mask of a dropout that keeps everything."""
    if isinstance(node, ew.Floor):
        # TensorFlow makes u by taking 1 from a float in [1, 2), so adding it back never rounds up to 2.
        noise = _shifted_by(node.x, 1)
    else:
        noise = node.x if node.data[1].shape == () and node.data[1].scalar == 0 else None
    if noise is None:
        return None
    draw, dtype = (_shifted_by(noise, 0) or noise).producer, node.output.dtype
    if not isinstance(draw, RandomUniform) or dtype is None or not rw.supports(Fill, dtype):
        return None
    return rw.make(Fill, draw.x, rw.scalar(1, dtype))


def _shifted_by(value: Value, amount: int) -> Value | None:
    if not (total := value.made_by(ew.Add)):
        return None
    return next((total.other(term) for term in total.data if term.shape == () and term.scalar == amount), None)


RULES = [fill_like, dropout_of_nothing]
