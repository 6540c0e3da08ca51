"""The same op on every part of a Concat or a Split, done once on the whole."""

from collections.abc import Sequence

from graphfold.ir import dims
from graphfold.ir.dims import Shape
from graphfold.ops.axes import keeps_elements
from graphfold.ops.families.casts import Cast
from graphfold.ops.families.elementwise import Identity, Unary
from graphfold.ops.families.linear import Convolution, Spatial
from graphfold.ops.families.reshaping import Reshaping, Transpose
from graphfold.ops.families.selecting import Concat, Split
from graphfold.ops.op import Op
from graphfold.passes.shapes.targets import reshape_by_constants
from graphfold.passes.simplify.cleanup import operation
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


@rule(Concat, phase=Phase.FINISH)
def concat_of_alike(node: Concat, rw: Rewriter) -> Replacement:
    """Concat(f(a), f(b)) = f(Concat(a, b)) for a Reshape, Transpose, Concat or unary op."""
    first, axis = node.x.producer, node.position
    if not isinstance(first, (Reshaping, Transpose, Concat, Unary)) or axis is None or node.output.entries is not None:
        return None
    ops = [op for part in node.data if isinstance(op := part.producer, Op) and part.uses.keys() == {node}]
    if len(set(ops)) < max(len(node.data), 2) or any(op.graph is not node.graph or op.x.shape is None for op in ops):
        return None
    if not _agree_apart_from(axis, [part.shape for part in node.data]) or node.output.shape is None:
        return None
    if isinstance(first, Reshaping):
        own = _same_axis(ops, axis) if all(isinstance(op, Reshaping) for op in ops) else None
        if own is None:
            return None
        return reshape_by_constants(rw, rw.with_data(node, *(op.x for op in ops), axis=own), node.output.shape)
    if not all(_is_alike(first, op, rw) for op in ops):
        return None
    if isinstance(first, Concat):
        if first.position in (None, axis) or len(first.data) >= len(ops):
            return None
        columns = list(zip(*(op.data for op in ops), strict=True))
        if not all(_agree_apart_from(axis, [part.shape for part in column]) for column in columns):
            return None
        return rw.with_data(first, *(rw.with_data(node, *column) for column in columns))
    if isinstance(first, Transpose):
        if first.perm is None or any(keeps_elements(first.perm, op.x.shape or ()) for op in ops):
            return None  # It is free on such a part, and a copy on the whole.
        return rw.with_data(first, rw.with_data(node, *(op.x for op in ops), axis=first.perm[axis]))
    # Runtimes run an activation inside the convolution before it.
    if isinstance(first, (Cast, Identity)) or any(isinstance(op.x.producer, (Convolution, Spatial)) for op in ops):
        return None
    return (
        rw.with_data(first, rw.with_data(node, *(op.x for op in ops))) if first.x.dtype is node.output.dtype else None
    )


def _is_alike(a: Op, b: Op, rw: Rewriter) -> bool:
    """Whether they differ in their data alone."""
    if operation(a, rw) != operation(b, rw):
        return False
    data = range(len(a.inputs))[a.data_slots]
    return all(index in data or x is b.inputs[index] for index, x in enumerate(a.inputs))


def _agree_apart_from(axis: int, shapes: Sequence[Shape | None]) -> bool:
    others = {None if shape is None else (shape[:axis], shape[axis + 1 :]) for shape in shapes}
    return len(others) == 1 and None not in others


def _same_axis(reshapes: Sequence[Op], axis: int) -> int | None:
    """The axis of the Reshapes' inputs that splits their elements as `axis` of their results does."""
    before = dims.product((reshapes[0].output.shape or ())[:axis])
    shapes = [op.x.shape for op in reshapes]
    first = shapes[0] or ()
    fitting = (own for own in range(len(first)) if dims.product(first[:own]) == before)
    return next(
        (own for own in fitting if _agree_apart_from(own, shapes) and len({len(s or ()) for s in shapes}) == 1), None
    )


@rule(Split, phase=Phase.FINISH)
def alike_after_split(node: Split, rw: Rewriter) -> Replacement:
    """Reshaping every part of a Split alike is reshaping the whole and splitting that."""
    readers = [part.sole_reader for part in node.outputs]
    ops = [op for op in readers if isinstance(op, Reshaping) and op.graph is node.graph and not op.controls]
    axis, shape = node.position, node.x.shape
    if len(set(ops)) < max(len(readers), 2) or axis is None or shape is None or node.output.entries is not None:
        return None
    if any(op.x is not part for op, part in zip(ops, node.outputs, strict=True)):
        return None
    results, before = [op.output.shape for op in ops], dims.product(shape[:axis])
    first = results[0] or ()
    for own in range(len(first)):
        if dims.product(first[:own]) == before and _agree_apart_from(own, results):
            sizes = [result[own] for result in results if result is not None and len(result) == len(first)]
            if len(sizes) < len(ops) or not all(isinstance(size, int) and size for size in sizes):
                continue
            whole = reshape_by_constants(rw, node.x, (*first[:own], sum(sizes), *first[own + 1 :]))
            if whole is not None:
                parts = rw.make_node(Split, [whole], len(ops), axis=own, sizes=sizes).outputs
                for op, part in zip(ops, parts, strict=True):
                    rw.replace(op.output, part)
                break
    return None


RULES = [concat_of_alike, alike_after_split]
