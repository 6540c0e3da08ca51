"""--output-slice: gives only a part of an output. What the rest alone needed is left to the rules to remove."""

from typing import Any

import numpy as np

from graphfold.errors import OptionError, unknown_name
from graphfold.formats.document import Document
from graphfold.interface.editing import editor
from graphfold.ir.graph import Value
from graphfold.ops.families.selecting import Gather
from graphfold.ops.families.slicing import Cut, Slice
from graphfold.options import Options
from graphfold.options.forms import Subscripts
from graphfold.rewrite.context import Context
from graphfold.rewrite.rewriter import Rewriter
from graphfold.runtimes.adapter import Adapter, Feed, Results, Run
from graphfold.runtimes.sessions import RunError


def change(document: Document, context: Context, options: Options) -> None:
    graph = context.model.graph
    context.inference.infer_graph(graph)
    rw = editor(context)
    names = [name or "" for name in graph.output_names]
    for spelling, subscripts in options.output_slice.items():
        if (name := context.dialect.tensor_name(spelling)) not in names:
            raise unknown_name("output", spelling, names)
        value = graph.outputs[names.index(name)]
        if taken := _by_axis(value, spelling, subscripts):
            if value in graph.inputs and value.name == name:
                raise OptionError(f"{spelling!r} is an input too, so it can't be sliced as an output")
            rw.site = value.producer
            rw.set_input(graph.sink, names.index(name), _part(rw, value, taken))
            context.model.sliced[name] = taken
    rw.commit()


class Adapted(Adapter):
    def __init__(self, original: Document, options: Options) -> None:
        self._subscripts = {original.dialect.tensor_name(name): part for name, part in options.output_slice.items()}

    def as_asked(self, original: Run) -> Run:
        def run(feed: Feed) -> Results:
            return {name: self._sliced(name, result) for name, result in original(feed).items()}

        return run

    def _sliced(self, name: str, result: Any) -> Any:
        try:
            return np.array(result[self._subscripts[name]], result.dtype) if name in self._subscripts else result
        except IndexError as error:
            raise RunError(f"--output-slice does not fit {name!r}: {error}") from error


def _by_axis(value: Value, name: str, subscripts: Subscripts) -> dict[int, slice | int]:
    """Those that take less than all of their axis."""
    shape, items = value.shape, [item for item in subscripts if item is not ...]
    if value.dtype is not None and value.dtype.kind == "handle":
        raise OptionError(f"{name!r} is not a tensor, so it can't be sliced")
    if shape is not None and len(items) > len(shape):
        raise OptionError(f"{name!r} has the shape {list(shape)}, so it can't take {len(items)} subscripts")
    if ... in subscripts[:-1]:
        if shape is None:
            raise OptionError(f"the rank of {name!r} is not known, so write a colon for each axis in place of ...")
        place = subscripts.index(...)
        items[place:place] = [slice(None)] * (len(shape) - len(items))
    taken = {axis: item for axis, item in enumerate(items) if item != slice(None)}
    for axis, item in taken.items():
        size = shape[axis] if shape else None
        if isinstance(size, int) and not (range(size)[item] if isinstance(item, slice) else -size <= item < size):
            raise OptionError(f"axis {axis} of {name!r} has {size} positions, and --output-slice takes none of them")
    return taken


def _part(rw: Rewriter, x: Value, taken: dict[int, slice | int]) -> Value:
    cuts = {axis: Cut(item.start, item.stop, item.step or 1) for axis, item in taken.items() if isinstance(item, slice)}
    x = rw.native(Slice).build(rw, x, cuts) if cuts else x
    for axis, item in reversed(taken.items()):
        if isinstance(item, int) and (item >= 0 or rw.native(Gather).wraps):
            x = rw.make(Gather, x, rw.ints(item), axis=axis)
        elif isinstance(item, int):
            x = rw.squeeze(rw.native(Slice).build(rw, x, {axis: Cut(item, item + 1 or None)}), [axis])
    return x
