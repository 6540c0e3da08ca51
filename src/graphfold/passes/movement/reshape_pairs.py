"""Two Reshapes with ops between them that don't mind the shape."""

import numpy as np

from graphfold.ir import coefficients, dims
from graphfold.ir.dims import Shape
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Node, Value
from graphfold.ops.families.elementwise import Add, BiasAdd, Elementwise
from graphfold.ops.families.matmul import Gemm, MatMul
from graphfold.ops.families.reducing import Softmax
from graphfold.ops.families.reshaping import Reshaping
from graphfold.ops.op import Op
from graphfold.passes.movement.reshapes import redo
from graphfold.passes.shapes.targets import reshape_by_constants
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_MAX_BETWEEN = 24


@rule(Reshaping, reading=(Elementwise, MatMul, Softmax))
def reshape_pair(node: Reshaping, rw: Rewriter) -> Replacement:
    """Reshape(f(Reshape(x))) = Reshape(f(x)) where f is elementwise, or works on a last axis that both keep."""
    found = _between(node)
    if found is None:
        return None
    between, entries = found
    reshaped, inner, result = entries[0].output.shape, node.x.shape, node.output.shape
    if not reshaped or not inner or any(entry.output.shape != reshaped for entry in entries):
        return None
    inside = set(between)
    freed = sum(all(reader in inside for reader in entry.output.uses) for entry in entries)
    biases = sum(isinstance(op, Gemm) and op.bias is not None for op in between)
    source = entries[0].x.shape
    if source is not None and all(entry.x.shape == source for entry in entries):
        keeps_last = source[-1:] == reshaped[-1:]
        gain = freed + (result == ((*source[:-1], inner[-1]) if keeps_last else source)) - biases
        if gain > 0 and all(_is_indifferent(op, source, keeps_last, rw) for op in between):
            return redo(node, _rebuilt_on({entry.output: entry.x for entry in entries}, between, rw), rw)
    # Otherwise the first Reshapes may give the last one's shape at once.
    if result is not None and freed == len(entries) and biases <= 1:
        keeps_last = result[-1:] == inner[-1:]
        if all(_is_indifferent(op, result, keeps_last, rw) for op in between):
            shape = (*result[:-1], reshaped[-1]) if keeps_last else result
            starts = {e.output: new for e in entries if (new := reshape_by_constants(rw, e.x, shape)) is not None}
            return _rebuilt_on(starts, between, rw) if len(starts) == len(entries) else None
    return None


def _rebuilt_on(new: dict[Value, Value], between: list[Op], rw: Rewriter) -> Value:
    for op in between:
        new[op.output] = _rebuilt(op, [new.get(value, value) for value in op.inputs], rw)
    return new[between[-1].output]


def _between(node: Reshaping) -> tuple[list[Op], list[Reshaping]] | None:
    """The ops that only `node` needs, in order, and the Reshapes that they start from."""
    between: dict[Node, Op] = {}
    entries: dict[Node, Reshaping] = {}
    waiting = [node.x]
    for value in waiting:
        op = value.producer
        if isinstance(op, Reshaping):
            entries[op] = op
        elif not isinstance(op, (Elementwise, MatMul, Softmax)) or len(between) > _MAX_BETWEEN or _is_constant(op):
            return None
        elif (
            op not in between and len(value.uses) <= _MAX_BETWEEN and all(r is node or r in between for r in value.uses)
        ):
            between[op] = op
            waiting += [operand for operand in op.data if operand.tensor is None]
    if not between or not entries or not all(v.producer in between or v.producer in entries for v in waiting):
        return None
    if any(op.graph is not node.graph or op.controls for op in between):
        return None
    return list(between.values())[::-1], list(entries.values())


def _is_constant(op: Op) -> bool:
    return all(operand.tensor is not None for operand in op.data)


def _is_indifferent(op: Op, other: Shape, keeps_last: bool, rw: Rewriter) -> bool:
    """Whether the op does the same on an input of this other shape."""
    shape, rank = op.output.shape, len(other)
    if shape is None:
        return False
    if isinstance(op, Softmax):
        return keeps_last and op.position == len(shape) - 1
    if isinstance(op, MatMul):
        weights = op.inputs[1]
        if not keeps_last or weights.tensor is None or weights.rank != 2 or op.transpose_a or rank < 2:
            return False
        if isinstance(op, Gemm):
            is_plain = op.alpha == 1 and (op.bias is None or (op.beta == 1 and op.bias.rank in (0, 1)))
            can_repack = not op.transpose_b or len(weights.uses) == 1
            return is_plain and can_repack and rw.supports(MatMul, weights.dtype) and rw.supports(Add, weights.dtype)
        return rank == 2 or rw.dialect.matmul_takes_any_rank
    if isinstance(op, BiasAdd) and rank < 2:
        return False
    new_shape = (*other[:-1], *shape[-1:]) if keeps_last else other
    return all(
        operand.shape == shape
        if operand.tensor is None
        else _fits(operand, shape, new_shape) or _carried(operand, shape, new_shape) is not None
        for operand in op.data
    )


def _fits(constant: Value, old: Shape, new: Shape) -> bool:
    """Whether it broadcasts onto the same elements in both shapes."""
    own = constant.shape or ()
    return len(own) <= len(new) and (constant.size == 1 or (old[-1:] == new[-1:] and dims.product(own[:-1]) == 1))


def _carried(constant: Value, old: Shape, new: Shape) -> Array | None:
    """A constant that is no larger, and broadcasts onto the same elements in the new shape."""
    array = constant.array if constant.is_small_constant else None
    if array is None or not array.size or array.dtype.kind not in "biuf":
        return None
    moved = coefficients.reshaped(array.astype(np.float64 if array.dtype.kind == "f" else np.int64), old, new)
    if moved is None or (moved := coefficients.compact(moved)).size > array.size:
        return None
    return moved.astype(array.dtype)


def _rebuilt(op: Op, inputs: list[Value], rw: Rewriter) -> Value:
    if isinstance(op, Softmax):
        return rw.clone(op, inputs, axis=-1).output
    if isinstance(op, Gemm) and inputs[0].rank != 2:
        weights = inputs[1].tensor
        assert weights is not None
        product = rw.make(MatMul, inputs[0], rw.constant(weights.transposed((1, 0))) if op.transpose_b else inputs[1])
        return product if op.bias is None else rw.make(Add, product, op.bias)
    old = op.output.shape or ()
    new = next(now.shape or () for was, now in zip(op.inputs, inputs, strict=True) if was.tensor is None)
    for index, value in enumerate(op.data if isinstance(op, Elementwise) else ()):
        if value.tensor is not None and not _fits(value, old, new) and (array := _carried(value, old, new)) is not None:
            inputs[index] = rw.constant(array)
    return rw.clone(op, inputs).output


RULES = [reshape_pair]
