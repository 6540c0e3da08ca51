"""Pieces of one tensor that a single node can cut."""

from __future__ import annotations

from graphfold.ir.graph import Node, Value
from graphfold.ops.families.reshaping import Reshaping
from graphfold.ops.families.selecting import Gather, Split, Unstack
from graphfold.ops.families.slicing import Slice
from graphfold.passes.chains.slices import Span, first_index, span_of
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import graph_rule


@graph_rule
def sibling_slices(rw: Rewriter) -> None:
    """Slices or Gathers that divide an axis of one tensor among them are one Split."""
    siblings: dict[tuple[Value, int, object, object], list[tuple[Value, Span]]] = {}
    for node in rw.nodes():
        if isinstance(node, Slice | Gather) and len(node.x.uses) > 1 and node.output.entries is None:
            span = span_of(node.output) or _picked_span(node)
            if span is not None and isinstance(span.start, int) and isinstance(span.stop, int):
                siblings.setdefault((span.whole, span.axis, node.graph, rw.gates.key(node)), []).append(
                    (node.output, span)
                )
    for pieces in siblings.values():
        if len(pieces) > 1 and all(value.producer.alive for value, _ in pieces):
            _split(sorted(pieces, key=lambda piece: piece[1][2:]), rw)
            rw.commit()


def _picked_span(node: Node) -> Span | None:
    """The span that a Gather with a scalar index takes, before it drops the axis."""
    if not isinstance(node, Gather) or node.indices.rank != 0 or (index := first_index(node)) is None:
        return None
    return Span(node.x, node.position or 0, index, index + 1)


def _split(pieces: list[tuple[Value, Span]], rw: Rewriter) -> None:
    first = pieces[0][0].producer
    assert isinstance(first, Slice | Gather)
    whole, axis = first.x, pieces[0][1].axis
    bounds = [0, *(span.stop for _, span in pieces)]
    tiles = [span.start for _, span in pieces] == bounds[:-1] and bounds[-1] == (whole.shape or ())[axis]
    if not tiles or not rw.supports(Split, whole.dtype) or any(span.start == span.stop for _, span in pieces):
        return
    rw.site = first
    dropped = [value for value, _ in pieces if value.rank != whole.rank]
    if len(dropped) == len(pieces) and rw.supports(Unstack, whole.dtype):
        parts = rw.make_node(Unstack, [whole], len(pieces), axis=axis).outputs
    # A Squeeze puts the dropped axis right, and is free only where a Reshape follows to take it in.
    elif len(pieces) - sum(not isinstance(value.sole_reader, Reshaping) for value in dropped) > 1:
        sizes = [span.stop - span.start for _, span in pieces]
        split = rw.make_node(Split, [whole], len(pieces), axis=axis, sizes=sizes)
        parts = [
            rw.squeeze(part, [axis]) if value.rank != whole.rank else part
            for part, (value, _) in zip(split.outputs, pieces, strict=True)
        ]
    else:
        return
    for (value, _), part in zip(pieces, parts, strict=True):
        rw.replace(value, part)


RULES = [sibling_slices]
