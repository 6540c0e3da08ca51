"""Runs of ops that only rearrange blocks of one tensor, as a single Gather.

Rolls, window partitions and repeated attention heads copy a tensor two to five times over. Running
them on the numbers of the blocks shows where each block ends up.
"""

import math

import numpy as np

from graphfold.ir import dims, dtypes
from graphfold.ir.dims import Shape
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Node, Value
from graphfold.ops.families.reshaping import Reshaping, Transpose
from graphfold.ops.families.selecting import Concat, Expand, Gather, Split, Tile
from graphfold.ops.families.slicing import Slice
from graphfold.ops.op import Op
from graphfold.passes.shapes.targets import reshape_by_constants
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_MOVERS = (Reshaping, Transpose, Slice, Split, Concat, Expand, Tile, Gather)
_MAX_NODES = 24
_MAX_ELEMENTS = 1 << 20
_LEAST_BLOCK = 16
"""A Gather of shorter blocks is slower than the copies that it replaces."""


class _Tried(set[tuple[Op, ...]]):
    """Runs that are no Gather."""


@rule(*_MOVERS, reading=_MOVERS, phase=Phase.FINISH)
def moves_as_gather(node: Op, rw: Rewriter) -> Replacement:
    """Several ops that together pick whole blocks of one tensor are one Gather."""
    if not isinstance(node.x.producer, _MOVERS) or len(node.outputs) > 1 or node.output.entries is not None:
        return None
    for ops, source in reversed(_regions(node)):
        if tuple(ops) in (tried := rw.state(_Tried)):
            return None
        copies = [op for op in ops if not isinstance(op, Reshaping)]
        repeats = any(isinstance(op, (Expand, Tile)) for op in copies)
        if len(copies) + repeats < 2 or not rw.supports(Gather, source.dtype):
            continue
        if (result := _as_gather(ops, source, rw)) is not None:
            return result
        if not rw.context.budget.is_pending(node):
            tried.add(tuple(ops))
    return None


def _regions(root: Op) -> list[tuple[list[Op], Value]]:
    """Ever larger sets of ops, in order, that make the root's result from one value and for nothing else."""
    inside: dict[Node, Op] = {root: root}
    read = dict.fromkeys(_moved(root))
    found = []
    while len(inside) < _MAX_NODES:
        if len(read) == 1:
            found.append((list(inside.values())[::-1], next(iter(read))))
        ops = (mover for value in read if isinstance(mover := value.producer, _MOVERS) and mover.graph is root.graph)
        op = next((op for op in ops if _serves_only(op, inside)), None)
        if op is None:
            break
        inside[op] = op
        read = {value: None for value in (*read, *_moved(op)) if value.producer is not op}
    return found


def _moved(op: Op) -> list[Value]:
    return op.data if isinstance(op, Concat) else [op.x]


def _serves_only(op: Op, inside: dict[Node, Op]) -> bool:
    if op.controls or (isinstance(op, Gather) and op.indices.tensor is None):
        return False
    return all(len(value.uses) <= len(inside) and all(r in inside for r in value.uses) for value in op.outputs)


def _as_gather(ops: list[Op], source: Value, rw: Rewriter) -> Value | None:
    result = ops[-1].output
    shapes = [value.shape for value in (source, *(value for op in ops for value in op.outputs))]
    if source.shape is None or result.shape is None or None in shapes or 0 in source.shape:
        return None
    front, back = _untouched(ops, shapes)  # type: ignore[arg-type]
    middles = [shape[front : len(shape) - back] for shape in shapes if shape is not None]
    if not all(isinstance(size, int) and size for middle in middles for size in middle):
        return None
    if not all(dims.at_most(dims.product(middle), _MAX_ELEMENTS) for middle in middles):
        return None
    picked = _trace(ops, source, front, back)
    if picked is None:
        return None
    prefix, suffix, count = source.shape[:front], source.shape[len(source.shape) - back :], dims.product(middles[0])
    block = 1 if back else _block_length(picked.ravel(), count)  # type: ignore[arg-type]
    if block > 1:
        picked, suffix = picked.ravel()[::block] // block, (block,)
    if dims.product(size for size in suffix if isinstance(size, int)) < _LEAST_BLOCK:  # type: ignore[operator]
        return None
    blocks = (*prefix, count // block, *suffix)  # type: ignore[operator]
    gathered = (*prefix, *picked.shape, *suffix)
    reshapes = (blocks != source.shape and not isinstance(source.producer, Reshaping)) + (gathered != result.shape)
    if 1 + reshapes >= len(ops) or not rw.may_grow(ops[-1], picked.nbytes):
        return None
    x = reshape_by_constants(rw, source, blocks)
    return x and reshape_by_constants(rw, rw.make(Gather, x, rw.constant(picked), axis=front), result.shape)


def _untouched(ops: list[Op], shapes: list[Shape]) -> tuple[int, int]:
    """How many leading and trailing axes every op leaves as they are."""
    front = back = least = min(map(len, shapes))
    while any(shape[:front] != shapes[0][:front] for shape in shapes):
        front -= 1
    while any(shape[len(shape) - back :] != shapes[0][len(shapes[0]) - back :] for shape in shapes):
        back -= 1
    for op in ops:
        rank = op.x.rank or 0
        for axis in _worked_axes(op):
            front, back = min(front, axis), min(back, rank - 1 - axis)
    return front, min(back, least - front)


def _worked_axes(op: Op) -> list[int]:
    every = list(range(op.x.rank or 0))
    if isinstance(op, Reshaping):
        return []
    if isinstance(op, (Concat, Split, Gather)) and op.position is not None:
        return [op.position]
    if isinstance(op, Transpose) and op.perm is not None:
        return [axis for axis in every if op.perm[axis] != axis]
    if isinstance(op, Slice) and (windows := op.windows) is not None:
        return [axis for axis, taken in windows.items() if taken != (0, (op.x.shape or ())[axis], 1)]
    if isinstance(op, (Expand, Tile)) and op.x.rank == op.output.rank:
        return [axis for axis in every if (op.x.shape or ())[axis] != (op.output.shape or ())[axis]]
    return every


def _trace(ops: list[Op], source: Value, front: int, back: int) -> Array | None:
    """For each element of the result between the untouched axes, its position in the source."""

    def stand_in(value: Value) -> tuple[int, ...]:
        shape = value.shape or ()
        return (*[1] * front, *shape[front : len(shape) - back], *[1] * back)  # type: ignore[arg-type]

    arrays = {source: np.arange(math.prod(stand_in(source)), dtype=dtypes.INT32.numpy).reshape(stand_in(source))}
    for op in ops:
        data, shapes = [arrays[value] for value in _moved(op)], [stand_in(value) for value in op.outputs]
        results: Array | list[Array] | None
        if isinstance(op, Reshaping):
            results = data[0].reshape(shapes[0])
        elif isinstance(op, Expand):
            results = np.broadcast_to(data[0], shapes[0])
        elif isinstance(op, Split) and (axis := op.position) is not None:
            results = np.split(data[0], np.cumsum([shape[axis] for shape in shapes[:-1]]), axis)
        elif isinstance(op, Gather):
            results = None if op.indices.array is None else op.evaluate(data[0], op.indices.array)
        else:
            results = op.evaluate(*data)
        parts = results if isinstance(results, list) else [] if results is None else [results]
        if [part.shape for part in parts] != shapes:
            return None
        arrays.update(zip(op.outputs, parts, strict=True))
    picked = arrays[ops[-1].output]
    return picked.reshape(picked.shape[front : picked.ndim - back])


def _block_length(positions: Array, count: int) -> int:
    """The largest length such that the positions are whole, aligned blocks of it."""
    breaks = np.flatnonzero(np.diff(positions) != 1) + 1
    return math.gcd(
        count,
        positions.size,
        int(positions[0]),
        int(np.gcd.reduce(breaks, initial=0)),
        int(np.gcd.reduce(positions[breaks], initial=0)),
    )


RULES = [moves_as_gather]
