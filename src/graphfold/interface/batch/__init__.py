"""--free-batch: makes a fixed leading dim dynamic, so that each row gives what it gave before."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from graphfold.errors import OptionError
from graphfold.formats.document import Document, Namespace
from graphfold.interface.batch.lanes import broadcasts
from graphfold.interface.batch.placing import place_batch
from graphfold.interface.batch.widening import Widening
from graphfold.interface.editing import editor, prepare
from graphfold.interface.names import input_named, inputs_of
from graphfold.interface.shapes import wished_shapes
from graphfold.ir import dims
from graphfold.ir.graph import Node, Value
from graphfold.ops.families.generating import Measure
from graphfold.ops.families.matmul import MatMul
from graphfold.ops.op import Op
from graphfold.options import Options
from graphfold.rewrite.context import Context
from graphfold.rewrite.rewriter import Rewriter
from graphfold.runtimes.adapter import Adapter, Feed, Results, Run

_PREPARATION = "folding", "cleanup", "control", "casts", "switches", "idioms"
"""These bring calls and constants into the open, and take no advantage of an axis of size 1."""


def change(document: Document, context: Context, options: Options) -> None:
    model = document.model
    rows, inputs = _batch({value: value.shape for value in _fed(document)})
    if not inputs:
        return
    prepare(document, context, options, _PREPARATION)
    rw = editor(context)
    for node in model.graph.nodes:
        if node.keep and type(node) is Node:  # No rule runs here, and the next inference hides its meaning again.
            node.__class__ = document.dialect.classify(node.op_type, node.domain)
            if isinstance(node, Op):
                node.infer()
    _level_ranks(rw, inputs)
    ways = place_batch(model.graph, inputs, rows)
    labels = Namespace(size.label for x in model.graph.inputs for size in x.shape or () if not isinstance(size, int))
    batch = model.space.dim(labels.claim("batch"))
    dims.assume_positive(batch)
    Widening(rw, rows, batch).apply(ways)
    model.freed = {value.name: 0 for value in inputs}
    model.freed |= {model.graph.output_names[slot]: at.axis for slot, at in ways[model.graph.sink].inputs.items()}


class Adapted(Adapter):
    """The original runs a feed alone, and the second model runs it between two other rows."""

    def __init__(self, original: Document, options: Options) -> None:
        bound = {input_named(original, name).output for name in options.bind}
        shapes: dict[Value, Sequence[object] | None] = {x: x.shape for x in _fed(original) if x not in bound}
        for value, wished in wished_shapes(original, options).items():
            if value in shapes and wished and (value.shape is None or isinstance(wished[0], int)):
                shapes[value] = wished
        self._batched = {value.name for value in _batch(shapes)[1]}

    def as_before(self, candidate: Run) -> Run:
        def run(feed: Feed) -> Results:
            alone = candidate(feed)
            among = candidate({name: _among_others(x) if name in self._batched else x for name, x in feed.items()})
            return {name: _middle(among[name], np.shape(result)) for name, result in alone.items()}

        return run if self._batched else candidate


def _level_ranks(rw: Rewriter, inputs: Collection[Value]) -> None:
    """Spell out the leading axes that broadcasting adds, since the batch may have to be in one of them."""
    reached = set(inputs)
    for node in rw.nodes():
        if isinstance(node, Measure) or reached.isdisjoint(node.inputs):
            continue
        reached.update(node.outputs)
        if isinstance(node, Op) and broadcasts(node) and (rank := node.output.rank):
            for slot, x in enumerate(node.data):
                if x in reached and x.rank is not None and (2 if isinstance(node, MatMul) else 0) <= x.rank < rank:
                    rw.site = node
                    rw.set_input(node, slot, rw.unsqueeze(x, range(rank - x.rank)))
                    rw.commit()


def _fed(document: Document) -> list[Value]:
    needed = document.model.graph.inputs
    return [node.output for node in inputs_of(document) if node.default is None and node.output in needed]


def _batch(shapes: Mapping[Value, Sequence[object] | None]) -> tuple[int, Collection[Value]]:
    """The leading size of the input with the most axes, and the inputs that share it, unless it is dynamic."""
    longest = max(filter(None, shapes.values()), key=len, default=None)
    if longest is None:
        raise OptionError("--free-batch needs an input with a leading dim; --input-shape can state one")
    if not isinstance(rows := longest[0], int) or not rows:
        return 0, []
    return rows, [value for value, shape in shapes.items() if shape and shape[0] == rows]


def _among_others(rows: Any) -> Any:
    """The others are made of its elements, so that they are valid as tokens or as a mask, but have other statistics."""
    flat = rows.ravel()
    first, last = np.resize(flat[: (flat.size + 1) // 2], flat.size), flat[::-1]
    parts = [first, flat, last / 2 if flat.dtype.kind == "f" else last]
    return np.concatenate(parts).reshape(3 * len(rows), *rows.shape[1:])


def _middle(result: Any, alone: Sequence[int]) -> Any:
    sizes = zip(np.shape(result), alone, strict=False)
    parts = tuple(slice(own, 2 * own) if size == 3 * own else slice(None) for size, own in sizes)
    return result[parts] if parts and isinstance(result, np.ndarray) else result
