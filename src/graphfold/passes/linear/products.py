"""Products of matrices, grouped so that nothing is repeated and the small sizes meet first."""

from collections.abc import Sequence
from typing import NamedTuple

from graphfold.ir import dims
from graphfold.ir.dims import Dim, Shape
from graphfold.ir.graph import Value
from graphfold.ops.axes import permute, span
from graphfold.ops.families.elementwise import Add, Div, Mul
from graphfold.ops.families.generating import Measure, ShapeOf
from graphfold.ops.families.matmul import Gemm, MatMul
from graphfold.ops.families.reducing import ReduceSum
from graphfold.ops.families.reshaping import Reshape, Reshaping, Transpose
from graphfold.ops.families.selecting import Concat, Expand, Gather, Tile
from graphfold.ops.op import Op
from graphfold.passes.analysis.affine import as_step
from graphfold.passes.analysis.cost import must_pay
from graphfold.passes.analysis.rounding import may_round
from graphfold.passes.linear.filters import from_last_layer, is_moderate, of_layer, of_run, replayed
from graphfold.passes.movement.broadcasts import shape_before
from graphfold.passes.shapes.targets import reshape_by_constants
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_CARRIERS = (Transpose, Mul, Div)
_WORTH_NODES = 0.004


class _Operand(NamedTuple):
    """The right operand of a product, before any Transposes and uniform scales."""

    x: Value
    nodes: Sequence[Op]
    order: Sequence[int]
    """The axes of `x` as the product takes them: the last two are the one that it sums over and its columns."""
    scale: float


def _right_operand(node: MatMul) -> _Operand | None:
    """Of a product of two stacks of matrices."""
    a, x = node.data
    if x.tensor or not x.shape or len(x.shape) < 3 or a.rank != len(x.shape) or node.transpose_a or len(x.uses) > 1:
        return None
    order, scale, nodes = _swapped(len(x.shape)) if node.transpose_b else span(len(x.shape)), 1.0, list[Op]()
    while isinstance(source := x.producer, _CARRIERS) and len(x.uses) == 1 and not source.is_pinned:
        if isinstance(source, Transpose) and source.perm:
            x, order = source.x, permute(source.perm, order)
        elif (step := as_step(source)) and step.change.is_uniform_scale and step.change.is_moderate:
            x, scale = step.x, scale * float(step.change.parts[0])
        else:
            break
        nodes.insert(0, source)
    return _Operand(x, nodes, order, scale) if x.rank == len(order) else None


@rule(MatMul, reading=(Expand, Tile, Gather, Reshaping, *_CARRIERS))
def share_repeated_operand(node: MatMul, rw: Rewriter) -> Replacement:
    """a @ repeat(b) = reshape(reshape(a) @ b), where the matrices of a that meet one of b become its rows."""
    operand = _right_operand(node)
    repeat = operand and _repeated(operand.x, operand.order[-3])
    if not operand or not repeat or not (shape := node.x.shape) or not node.output.shape:
        return None
    (source, once), axis = repeat, operand.order[-3]
    groups, heads = once[axis], shape[-3]
    times = dims.exact_quotient(heads, groups)
    if heads != (operand.x.shape or ())[axis] or not isinstance(times, int) or times < 2 or not _may_regroup(node, rw):
        return None
    if (single := reshape_by_constants(rw, source, once)) is None:
        return None
    must_pay(rw)
    b = replayed(rw, operand.nodes, single)
    rows = _reshaped(rw, node.x, (*shape[:-3], groups, times * shape[-2], shape[-1]))
    y = rw.with_data(node, rows, b)
    return _reshaped(rw, y, (*(y.shape or ())[:-3], heads, shape[-2], (y.shape or ())[-1]), node.x)


def _repeated(value: Value, axis: int) -> tuple[Value, Shape] | None:
    """If each item along this axis comes several times in a row: what has each once, and a shape like the value's."""
    node, shape = value.producer, value.shape or ()
    if sum(not isinstance(reader, Measure) for reader in value.uses) > 1 or not isinstance(size := shape[axis], int):
        return None
    if isinstance(node, Gather):
        count = node.x.shape[axis] if node.x.shape and node.position == axis and node.indices.rank == 1 else None
        if not isinstance(count, int) or not 0 < count < size or size % count:
            return None
        in_rows = node.indices.ints == tuple(index * count // size for index in range(size))
        return (node.x, node.x.shape or ()) if in_rows else None
    copier = node.x.producer if isinstance(node, Reshaping) and len(node.x.uses) == 1 else node
    if not isinstance(copier, (Expand, Tile)) or not (small := copier.x.shape) or not (large := copier.output.shape):
        return None
    small = (1,) * (len(large) - len(small)) + small
    split = axis + len(large) - len(shape)
    if split not in (axis, axis + 1) or small[split] != 1 or large[split + 1 :] != shape[axis + 1 :]:
        return None
    others = [(small[index], large[index]) for index in range(len(large)) if index != split]
    if large[:axis] != shape[:axis] or any(own != full for own, full in others):
        return None
    groups = dims.product(small[axis:split])
    return (copier.x, (*shape[:axis], groups, *shape[axis + 1 :])) if isinstance(groups, int) and groups else None


@rule(MatMul, reading=(Expand, Tile))
def broadcast_in_product(node: MatMul, rw: Rewriter) -> Replacement:
    """Expand(a) @ b = a @ b, where the product's own broadcasting makes the same copies of whole matrices."""
    for value, other in node.either_order():
        small = shape_before(value) if isinstance(value.producer, (Expand, Tile)) else None
        if not small or len(small) < 2 or not value.shape or not other.shape or not node.output.shape:
            continue
        is_whole = small[-2:] == value.shape[-2:] and len(other.shape) >= 2 and value is not other
        is_implied = dims.broadcast_shapes([small[:-2], other.shape[:-2]]) == node.output.shape[:-2]
        if is_whole and is_implied and _may_regroup(node, rw):
            must_pay(rw)
            return rw.with_data(node, *(x.producer.inputs[0] if x is value else x for x in node.data))
    return None


@rule(MatMul, reading=(Reshaping, *_CARRIERS))
def project_few_rows(node: MatMul, rw: Rewriter) -> Replacement:
    """q @ heads(x @ w)' = (q @ w') @ x' and p @ heads(x @ w) = (p @ x) @ w, so few queries need no keys or values."""
    a, shape = node.x, node.x.shape
    if not shape or len(shape) != 4 or not isinstance(rows := shape[2], int) or not (operand := _right_operand(node)):
        return None
    split = operand.x.made_by(Reshape, alone=True)
    if not split or not operand.x.shape or operand.order[:2] != (0, 2) or not split.x.shape:
        return None
    batch, length, heads, width = operand.x.shape
    if not isinstance(heads, int) or not isinstance(width, int) or not 0 < rows < width or dims.at_most(length, rows):
        return None
    run = from_last_layer(split.x) if split.x.shape == (batch, length, heads * width) and shape[1] == heads else None
    like = of_layer(run.nodes[0]) if run and isinstance(run.nodes[0], MatMul) else None
    found = run and like and of_run(run, like)
    if not run or not found or not is_moderate(found.sources) or not _may_regroup(node, rw):
        return None
    must_pay(rw, share=_WORTH_NODES)
    x, dtype = rw.unsqueeze(run.x, [1]), found.weights.dtype
    weights, bias = found.weights.reshaped((heads, width, found.weights.shape[1])), found.bias.astype(dtype.numpy)
    if operand.order[2] == 3:
        y = _for_all_heads(rw, rw.make(MatMul, a, rw.constant(weights)), rw.transpose(x, _swapped(4)))
        shift = bias.any() and rw.make(MatMul, a, rw.constant(bias.reshape(heads, width, 1)))
    else:
        y = rw.make(MatMul, _for_all_heads(rw, a, x), rw.constant(weights.transposed(_swapped(3))))
        total = bias.any() and rw.make(ReduceSum, a, axes=[3], keep_dims=1)
        shift = total and rw.make(MatMul, total, rw.constant(bias.reshape(heads, 1, width)))
    y = rw.make(Add, y, shift) if shift else y
    return y if operand.scale == 1 else rw.make(Mul, y, rw.scalar(operand.scale, dtype))


def _for_all_heads(rw: Rewriter, a: Value, b: Value) -> Value:
    """a @ b, where b has one head."""
    batch, heads, rows, inner = a.shape or ()
    y = rw.make(MatMul, _reshaped(rw, a, (batch, 1, heads * rows, inner)), b)
    batch, *_, columns = y.shape or ()
    return _reshaped(rw, y, (batch, heads, rows, columns))


@rule(MatMul, reading=MatMul)
def regroup_products(node: MatMul, rw: Rewriter) -> Replacement:
    """(a @ b) @ c = a @ (b @ c), whichever is less work, if one of the three is constant."""
    for slot, value in enumerate(node.data if _is_plain(node) else ()):
        inner = value.made_by(MatMul, alone=True)
        if not inner or not _is_plain(inner) or inner.is_pinned or node.inputs[0] is node.inputs[1]:
            continue
        a, b, c = (node.inputs[0], *inner.data) if slot else (*inner.data, node.inputs[1])
        # With no product in a sum, nothing would carry an infinity to the result.
        if _saves_work(a, b, c, to_left=bool(slot)) and dims.at_least((node.x.shape or ())[-1], 1):
            constants = [x.tensor for x in (a, b, c) if x.tensor]
            if constants and _may_regroup(node, rw) and is_moderate(constants):
                must_pay(rw)
                return rw.make(MatMul, rw.make(MatMul, a, b), c) if slot else rw.make(MatMul, a, rw.make(MatMul, b, c))
    return None


def _is_plain(node: MatMul) -> bool:
    has_more = node.transpose_a or node.transpose_b or isinstance(node, Gemm)
    return not has_more and all((value.rank or 0) >= 2 for value in node.data)


def _saves_work(a: Value, b: Value, c: Value, *, to_left: bool) -> bool:
    """Whether the product in between may get smaller. Two constants in a row are left to the rule that merges them."""
    (rows, first), (second, columns) = (a.shape or ())[-2:], (c.shape or ())[-2:]
    left, right = rows * second, first * columns
    return not (b.tensor and c.tensor) and not (dims.at_most(right, left) if to_left else dims.at_most(left, right))


def _may_regroup(node: MatMul, rw: Rewriter) -> bool:
    dtype = node.output.dtype
    return dtype is not None and dtype.is_float and may_round(rw, node)


def _swapped(rank: int) -> tuple[int, ...]:
    return (*range(rank - 2), rank - 1, rank - 2)


def _reshaped(rw: Rewriter, x: Value, shape: Shape, *others: Value) -> Value:
    """A size that is not a number is a multiple of one that x or the others have, and is 0 only where that of x is."""

    def measured(size: Dim) -> Value:
        if isinstance(size, int):
            return rw.ints([size])
        places = [(value, axis, own) for value in (x, *others) for axis, own in enumerate(value.shape or ())]
        times, value, axis = next(
            (times, value, axis)
            for value, axis, own in places
            if not isinstance(own, int) and isinstance(times := dims.exact_quotient(size, own), int)
        )
        found = rw.pick(rw.make(ShapeOf, value, dtype=rw.dialect.index_dtype), [axis])
        return found if times == 1 else rw.make(Mul, found, rw.ints([times]))

    plain = reshape_by_constants(rw, x, shape)
    return plain or rw.make(Reshape, x, target=rw.make(Concat, *map(measured, shape), axis=0))


RULES = [share_repeated_operand, broadcast_in_product, project_few_rows, regroup_products]
