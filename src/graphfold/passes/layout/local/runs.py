"""A run of Reshapes and Transposes becomes the shortest equal one.

Ops that treat every element alike may stand between them, and move to the end.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from graphfold.ir.dims import Shape
from graphfold.ir.graph import Node, Value
from graphfold.ops.axes import Order, inverse, permute, span
from graphfold.ops.families.elementwise import Elementwise
from graphfold.ops.families.reshaping import Reshape, Reshaping, Transpose
from graphfold.ops.families.resizing import BlockShuffle, DepthToSpace, SpaceToDepth
from graphfold.ops.op import Op
from graphfold.passes.layout.local.shuffle import Shuffle, depth_to_space
from graphfold.passes.layout.movers.choices import MAX_TRANSPOSED_RANK, with_unit_axes_in_place
from graphfold.passes.layout.movers.reshapes import can_reshape, groups, keeps_target, reshaped
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_MOVES = Reshaping, Transpose, BlockShuffle
_MAX_LENGTH = 10


type Spelling = tuple[Shape, Order]
"""The shape that a Transpose reads, and its perm."""


class Run(NamedTuple):
    x: Value
    source: Shape
    shuffle: Shuffle
    pointwise: tuple[tuple[Elementwise, Value], ...]
    """Each with the input that carries the elements, first to last."""
    nodes: int
    """How many Reshapes and Transposes go with the run."""
    passes: int
    """How many of those move elements."""
    is_owned: bool = True
    """Nothing else reads a value inside it."""


@rule(*_MOVES, reading=(*_MOVES, Elementwise))
def shortest_run(node: Op, rw: Rewriter) -> Replacement:
    """Reshapes and Transposes in a row = at most one Transpose between two Reshapes."""
    if (plan := _shorter(node, rw)) is None:
        return None
    reader = node.output.sole_reader
    if isinstance(reader, _MOVES) and reader.x is node.output and _shorter(reader, rw):
        rw.revisit(reader, infer=False)  # Shortening a part of a run can miss the best spelling of the whole.
        return None
    run, (shape, perm) = plan
    result = node.output.shape or ()
    if can_reshape(rw, permute(shape, perm), result):
        return replay(rw, run.pointwise, write(rw, run.x, run.source, (shape, perm), result))
    return replay(rw, run.pointwise, rw.with_data(node, rw.transpose(reshaped(rw, run.x, run.source, shape), perm)))


def _shorter(last: Op, rw: Rewriter) -> tuple[Run, Spelling] | None:
    if (result := last.output.shape) is None:
        return None
    for run in ending_at(last, rw):
        saved_passes = run.passes - run.shuffle.moves
        most = run.nodes if saved_passes else run.nodes - 1
        if saved_passes >= 0 and (found := spelling(rw, run.shuffle, run.source, result, most, last)):
            return run, found
    return None


def spelling(
    rw: Rewriter, shuffle: Shuffle, source: Shape, result: Shape, most: int, last: Op | None = None
) -> Spelling | None:
    """A way to write the shuffle in at most so many nodes. `last` is a Reshape whose target may serve again."""
    for shape, perm in _spellings(shuffle, source, result) if most >= shuffle.moves else ():
        middle = permute(shape, perm)
        if (source != shape) + shuffle.moves + (middle != result) > most or not can_reshape(rw, source, shape):
            continue
        if can_reshape(rw, middle, result) or (last is not None and keeps_target(last, middle, span(len(result)))):
            return shape, perm
    return None


def write(rw: Rewriter, x: Value, source: Shape, spelt: Spelling, result: Shape) -> Value:
    shape, perm = spelt
    return reshaped(rw, rw.transpose(reshaped(rw, x, source, shape), perm), permute(shape, perm), result)


def replay(rw: Rewriter, ops: Iterable[tuple[Op, Value]], y: Value) -> Value:
    """Apply these ops to `y` in turn, in place of the input that each comes with."""
    for node, x in ops:
        y = rw.clone(node, [y if value is x else value for value in node.inputs]).output
    return y


@rule(Reshaping, Transpose, reading=(*_MOVES, Elementwise), phase=Phase.FINISH)
def block_shuffle(node: Op, rw: Rewriter) -> Replacement:
    """Reshape(Transpose(Reshape(x))) = DepthToSpace(x) or SpaceToDepth(x), where it is exactly that."""
    result = node.output.shape
    if result is None or len(result) != 4:
        return None
    for run in ending_at(node, rw):
        for family, block, last, first in block_shuffles(run, result) if run.passes and run.nodes > 1 else ():
            if y := rw.native(family).build(rw, run.x, block, channels_last=last, blocks_first=first):
                return replay(rw, run.pointwise, y)
    return None


def ending_at(last: Op, rw: Rewriter, least: int = 2) -> list[Run]:
    """The runs of at least so many nodes that end at this one and have a Transpose, longest first."""
    members = list(itertools.islice(_members(last), _MAX_LENGTH))
    while members and isinstance(members[-1][0], Elementwise):
        members.pop()
    if len(members) < least or all(isinstance(node, (Reshaping, Elementwise)) for node, _ in members):
        return []
    runs: list[Run] = []
    run, is_owned, has_transpose = Run(last.x, (), Shuffle(), (), 0, 0), True, False
    for node, x in members:
        is_owned &= node is last or len(node.output.uses) == 1
        if isinstance(node, Elementwise):
            if not is_owned or any(value.rank or 0 for value in node.inputs if value is not x):
                break
            run = run._replace(pointwise=((node, x), *run.pointwise))
            continue
        step = _shuffle_of(node)
        if step is None or x.shape is None or (shuffle := step.then(run.shuffle)) is None:
            break
        nodes, passes = run.nodes + is_owned, run.passes + (is_owned and step.moves)
        run = Run(x, x.shape, shuffle, run.pointwise, nodes, passes, is_owned)
        has_transpose |= not isinstance(node, Reshaping)
        runs += [run] if has_transpose and (node is not last or least == 1) else []
    return runs[::-1] if rw.supports(Reshape, last.x.dtype) and rw.supports(Transpose, last.x.dtype) else []


def _members(node: Node) -> Iterator[tuple[Op, Value]]:
    """Going backward, each node of a run with its input."""
    while not node.controls and not node.dependents:
        if isinstance(node, _MOVES):
            x = node.x
        elif isinstance(node, Elementwise):
            x = next((value for value in node.data if value.rank != 0), node.x)
            if x.dtype is not node.output.dtype or len(x.uses) > 1:
                return
        else:
            return
        yield node, x
        node = x.producer


def _shuffle_of(node: Op) -> Shuffle | None:
    source, result = node.x.shape, node.output.shape
    if source is None or result is None or 0 in source:
        return None
    if isinstance(node, Transpose):
        return None if node.perm is None else Shuffle.of(source, node.perm)
    if isinstance(node, BlockShuffle):
        return _block_shuffle(type(node), source, result, node.block, node.channels_last, node.blocks_first)
    return Shuffle()


def _spellings(shuffle: Shuffle, source: Shape, result: Shape) -> Iterator[Spelling]:
    """Shapes to transpose and their perms, first those that spare a Reshape."""
    if not shuffle.moves:
        yield source, span(len(source))
        return
    perm, back = _on_axes(shuffle, source), _on_axes(shuffle.inverted(), result)
    if perm is not None and len(source) == len(result) and source.count(1) == result.count(1):
        units = iter([axis for axis, size in enumerate(source) if size == 1])
        long = iter([axis for axis in perm if source[axis] != 1])
        exact = tuple([next(units if size == 1 else long) for size in result])
        if permute(source, exact) == result:
            yield source, exact
    if back is not None:  # Runtimes look for a Transpose right before a MatMul.
        yield permute(result, back), inverse(back)
    if perm is not None:
        yield source, perm
    if len(shuffle.perm) <= MAX_TRANSPOSED_RANK:
        yield shuffle


def _on_axes(shuffle: Shuffle, shape: Shape) -> Order | None:
    """The shuffle as a perm of this shape, if it splits none of its axes."""
    found = groups(shape, shuffle.factors)
    if len(found) != len(shuffle.factors) or len(shape) > MAX_TRANSPOSED_RANK:
        return None
    return with_unit_axes_in_place([axis for factor in shuffle.perm for axis in found[factor].before], shape)


def _block_shuffle(
    family: type[BlockShuffle], source: Shape, result: Shape, block: int, channels_last: bool, blocks_first: bool
) -> Shuffle | None:
    spreads = issubclass(family, DepthToSpace)
    shuffle = depth_to_space(
        source if spreads else result, block, channels_last=channels_last, blocks_first=blocks_first
    )
    return shuffle if spreads or shuffle is None else shuffle.inverted()


def block_shuffles(run: Run, result: Shape) -> Iterator[tuple[type[BlockShuffle], int, bool, bool]]:
    """The ways in which the run is one: its family, its block, and whether channels are last and blocks first."""
    if len(run.source) != 4 or len(result) != 4:
        return
    for channels_last, blocks_first in itertools.product((False, True), (True, False)):
        image = (0, 3, 1, 2) if channels_last else (0, 1, 2, 3)
        (batch, before, *sizes), (same_batch, after, *new_sizes) = permute(run.source, image), permute(result, image)
        if batch != same_batch or not isinstance(before, int) or not isinstance(after, int) or not before or not after:
            continue
        family = DepthToSpace if before > after else SpaceToDepth
        block = math.isqrt(max(before, after) // min(before, after))
        if block < 2 or family.shuffled(before, sizes, block) != (after, new_sizes):
            continue
        if _block_shuffle(family, run.source, result, block, channels_last, blocks_first) == run.shuffle:
            yield family, block, channels_last, blocks_first


RULES = [shortest_run, block_shuffle]
