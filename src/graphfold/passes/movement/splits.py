"""Pieces of one tensor that a single node can cut."""

from collections.abc import Hashable
from typing import NamedTuple

from graphfold.ir.graph import Value
from graphfold.ops.families.reshaping import Reshaping
from graphfold.ops.families.selecting import Gather, Split, Unstack
from graphfold.ops.families.slicing import Slice
from graphfold.ops.spans import span_taken
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import graph_rule

_MOST_UNREAD = 0.25
"""The share of an axis that a Split may copy for nobody."""


class _Piece(NamedTuple):
    start: int
    stop: int
    value: Value | None


@graph_rule
def sibling_slices(rw: Rewriter) -> None:
    """Slices or Gathers that divide an axis of one tensor among them are one Split."""
    siblings: dict[tuple[Value, int, Hashable], list[_Piece]] = {}
    for node in rw.nodes():
        if isinstance(node, (Slice, Gather)) and len(node.x.uses) > 1 and node.output.entries is None:
            whole, axis, start, stop = span_taken(node) or (node.x, 0, 0, 0)
            adds_axes = isinstance(node, Gather) and node.indices.rank not in (0, 1)
            if isinstance(start, int) and isinstance(stop, int) and 0 <= start < stop and not adds_axes:
                place = node.graph, rw.gates.key(node)
                siblings.setdefault((whole, axis, place), []).append(_Piece(start, stop, node.output))
    for (whole, axis, _), pieces in siblings.items():
        size = (whole.shape or ())[axis]
        if len(pieces) > 1 and isinstance(size, int) and rw.supports(Split, whole.dtype):
            _split(_tiling(pieces, size), axis, rw)
            rw.commit()


def _tiling(pieces: list[_Piece], size: int) -> list[_Piece]:
    """As many of the pieces as don't overlap, and pieces without a value for the gaps."""
    tiles, at = [], 0
    for piece in [*sorted(pieces, key=lambda piece: piece.stop), _Piece(size, size, None)]:
        if at <= piece.start and piece.stop <= size:
            tiles += [_Piece(at, piece.start, None), piece]
            at = piece.stop
    return [tile for tile in tiles if tile.start < tile.stop]


def _split(tiles: list[_Piece], axis: int, rw: Rewriter) -> None:
    values = [tile.value for tile in tiles if tile.value is not None]
    unread = sum(tile.stop - tile.start for tile in tiles if tile.value is None)
    if len(values) < 2 or unread > _MOST_UNREAD * tiles[-1].stop or not all(v.producer.alive for v in values):
        return
    rw.site = values[0].producer
    whole = rw.site.inputs[0]
    dropped = [value for value in values if value.rank != whole.rank]
    # A Squeeze puts a dropped axis right, and is free only where a Reshape follows to take it in.
    squeezes = sum(not isinstance(value.sole_reader, Reshaping) for value in dropped)
    if len(dropped) == len(tiles) and rw.supports(Unstack, whole.dtype):
        parts = rw.make_node(Unstack, [whole], len(tiles), axis=axis).outputs
    elif 1 + squeezes < len(values):
        parts = rw.make_node(Split, [whole], len(tiles), axis=axis, sizes=[t.stop - t.start for t in tiles]).outputs
    else:
        return
    for (_, _, value), part in zip(tiles, parts, strict=True):
        if value is not None:
            rw.replace(value, part if value.rank == part.rank else rw.squeeze(part, [axis]))


RULES = [sibling_slices]
