"""--input-layout and --output-layout: give a model's ends their axes in another order."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphfold.errors import OptionError, unknown_name
from graphfold.formats.document import Document
from graphfold.interface.editing import editor
from graphfold.interface.names import input_named
from graphfold.ir.graph import Input, Value
from graphfold.ops.axes import inverse, is_identity
from graphfold.options import Options
from graphfold.passes.layout.movers.borders import relay_input
from graphfold.rewrite.context import Context
from graphfold.runtimes.adapter import Adapter, Feed, Results, Run


def change(document: Document, context: Context, options: Options) -> None:
    """Axis i of the new tensor is axis perm[i] of the old one. It adds Transposes, for the solver to cancel."""
    graph, spelt = context.model.graph, context.dialect.tensor_name
    context.inference.infer_graph(graph)
    rw = editor(context)
    for name, perm in options.input_layout.items():
        known = {value.name or "": value for value in graph.inputs}
        if (value := known.get(spelt(name))) is None:
            raise unknown_name("input", name, known)
        if _changes(value, name, perm):
            if isinstance(value.producer, Input) and (value.producer.default is not None or value.producer.inputs):
                raise OptionError(f"input {name!r} has a default value, so it can't have another layout")
            rw.site = value.producer
            relay_input(rw, value, perm)
            context.model.relaid[spelt(name)] = perm
    names = [name or "" for name in graph.output_names]
    for name, perm in options.output_layout.items():
        if spelt(name) not in names:
            raise unknown_name("output", name, names)
        position = names.index(spelt(name))
        value = graph.outputs[position]
        if _changes(value, name, perm):
            if value in graph.inputs and value.name == spelt(name):
                raise OptionError(f"{name!r} is an input too, so it can't have another layout as an output")
            rw.site = value.producer
            rw.set_input(graph.sink, position, rw.transpose(value, perm))
            context.model.relaid[spelt(name)] = perm
    rw.commit()


class Adapted(Adapter):
    def __init__(self, original: Document, options: Options) -> None:
        self._inputs = {input_named(original, name).output.name: perm for name, perm in options.input_layout.items()}
        self._outputs = {original.dialect.tensor_name(name): inverse(p) for name, p in options.output_layout.items()}
        self.reshaped = self._inputs.keys()

    def as_before(self, candidate: Run) -> Run:
        def run(feed: Feed) -> Results:
            results = candidate({name: _transposed(array, self._inputs.get(name)) for name, array in feed.items()})
            return {name: _transposed(result, self._outputs.get(name)) for name, result in results.items()}

        return run


def _transposed(array: Any, perm: Sequence[int] | None) -> Any:
    return array if perm is None or np.ndim(array) != len(perm) else np.ascontiguousarray(np.transpose(array, perm))


def _changes(value: Value, name: str, perm: Sequence[int]) -> bool:
    if sorted(perm) != list(range(len(perm))):
        raise OptionError(f"the layout {list(perm)} of {name!r} must name each axis once, counting from 0")
    if value.rank not in (None, len(perm)):
        raise OptionError(f"the layout {list(perm)} does not fit {name!r}, which has {value.rank} axes")
    return not is_identity(perm)
