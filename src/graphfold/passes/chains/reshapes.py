"""Reshapes that follow each other, at once or with ops between them that don't mind the shape."""

from __future__ import annotations

from graphfold.ir import dims
from graphfold.ir.dims import Shape
from graphfold.ir.graph import Node, Value
from graphfold.ops.axes import permute, without
from graphfold.ops.families.elementwise import Add, BiasAdd, Elementwise
from graphfold.ops.families.matmul import Gemm, MatMul
from graphfold.ops.families.reducing import Reduce, Softmax
from graphfold.ops.families.reshaping import Reshape, Reshaping, resolve_target
from graphfold.ops.families.selecting import Pad
from graphfold.ops.op import Op
from graphfold.ops.params import Attr
from graphfold.passes.shapes.targets import reshape_by_constants
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_MAX_BETWEEN = 24
_MAX_PADDED_RANK = 5


@rule(Reshaping, reading=Reshaping)
def reshape_chain(node: Reshaping, rw: Rewriter) -> Replacement:
    """Reshape, Squeeze, Unsqueeze and Flatten, one after another, are one of them."""
    inner = node.x.producer
    return redo(node, inner.x, rw) if isinstance(inner, Reshaping) else None


def redo(node: Reshaping, x: Value, rw: Rewriter) -> Value | None:
    """The node's result from `x`, which has the same elements as its input, by one node at most."""
    shape = node.output.shape
    if shape is not None and (result := reshape_by_constants(rw, x, shape, list(node.nonzero_sizes()))) is not None:
        return result
    if isinstance(node, Reshape) and _target_fits(node, x.shape):
        return rw.with_data(node, x)
    return None


def _target_fits(node: Reshape, source: Shape | None) -> bool:
    """Whether the target means the same for an input of this shape."""
    target = node.inputs[1].entries
    if not node.zero_copies:
        return target is None or -1 not in target or all(size == -1 or dims.at_least(size, 1) for size in target)
    if target is None:
        return False
    own = node.x.shape
    copies_alike = all(
        dims.differ(size, 0)
        or (own is not None and source is not None and own[axis : axis + 1] == source[axis : axis + 1])
        for axis, size in enumerate(target)
    )
    return copies_alike or (
        source is not None and tuple(resolve_target(target, source, zero_copies=True)) == node.output.shape
    )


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
        if gain > 0 and all(_is_indifferent(op, len(source), keeps_last, rw) for op in between):
            return redo(node, _rebuilt_on({entry.output: entry.x for entry in entries}, between, rw), rw)
    # Otherwise the first Reshapes may give the last one's shape at once.
    if result is not None and freed == len(entries) and biases <= 1:
        keeps_last = result[-1:] == inner[-1:]
        if all(_is_indifferent(op, len(result), keeps_last, rw) for op in between):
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
        elif not isinstance(op, Elementwise | MatMul | Softmax) or len(between) > _MAX_BETWEEN:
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


def _is_indifferent(op: Op, rank: int, keeps_last: bool, rw: Rewriter) -> bool:
    """Whether the op does the same on its input as that was before the Reshape."""
    shape = op.output.shape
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
    for operand in op.data:
        own = operand.shape
        if own is None or (operand.tensor is None and own != shape):
            return False
        if operand.tensor is not None:
            is_row = keeps_last and dims.product(own[:-1]) == 1
            if len(own) > rank or not (operand.size == 1 or is_row):
                return False
    return all(operand.rank == len(shape) for operand in op.data if operand.tensor is None)


def _rebuilt(op: Op, inputs: list[Value], rw: Rewriter) -> Value:
    if isinstance(op, Softmax):
        return rw.clone(op, inputs, axis=-1).output
    if isinstance(op, Gemm) and inputs[0].rank != 2:
        weights = inputs[1].tensor
        assert weights is not None
        product = rw.make(MatMul, inputs[0], rw.constant(weights.transposed((1, 0))) if op.transpose_b else inputs[1])
        return product if op.bias is None else rw.make(Add, product, op.bias)
    return rw.clone(op, inputs).output


@rule(Reshaping, reading=Reduce)
def kept_dims(node: Reshaping, rw: Rewriter) -> Replacement:
    """A reduction and a Reshape that puts its axes back, or drops them, are one reduction."""
    reduce = node.x.producer
    if not isinstance(reduce, Reduce) or len(node.x.uses) > 1 or not isinstance(type(reduce).keep_dims, Attr):
        return None
    shape, reduced = reduce.x.shape, reduce.reduced
    if shape is None or reduced is None:
        return None
    kept = tuple(1 if axis in reduced else size for axis, size in enumerate(shape))
    other = permute(shape, without(len(shape), reduced)) if reduce.keep_dims else kept
    if other != node.output.shape:
        return None
    return rw.clone(reduce, keep_dims=type(reduce.keep_dims)(not reduce.keep_dims)).output


@rule(Reshaping, reading=Pad)
def unit_axes_around_pad(node: Reshaping, rw: Rewriter) -> Replacement:
    """Reshape(Pad(Reshape(x))) = Reshape(Pad(x)) when the inner one only adds or drops axes of size 1."""
    pad = node.x.producer
    if not isinstance(pad, Pad) or len(node.x.uses) > 1 or not isinstance(inner := pad.x.producer, Reshaping):
        return None
    source, amounts = inner.x.shape, pad.amounts
    if source is None or amounts is None or pad.x.shape is None or len(source) > _MAX_PADDED_RANK:
        return None
    sized = [(size, pair) for size, pair in zip(pad.x.shape, amounts, strict=True) if size != 1 or pair != (0, 0)]
    if [size for size, _ in sized] != [size for size in source if size != 1]:
        return None
    pairs = (pair for _, pair in sized)
    moved = [(0, 0) if size == 1 else next(pairs) for size in source]
    is_final = tuple(size + sum(pair) for size, pair in zip(source, moved, strict=True)) == node.output.shape
    padded = pad.with_amounts(rw, inner.x, moved) if is_final or len(pad.x.uses) == 1 else None
    return padded and redo(node, padded, rw)


RULES = [reshape_chain, reshape_pair, kept_dims, unit_axes_around_pad]
