"""Gives a model's inputs and outputs other layouts, when the user asks for that."""

from collections.abc import Mapping, Sequence

from graphfold.errors import OptionError, unknown_name
from graphfold.ir.graph import Input, Value
from graphfold.ops.axes import is_identity
from graphfold.passes.layout.movers.borders import relay_input
from graphfold.rewrite.context import Context
from graphfold.rewrite.rewriter import Rewriter

RULE = "change-interface"


def change_interface(
    context: Context, inputs: Mapping[str, Sequence[int]], outputs: Mapping[str, Sequence[int]]
) -> None:
    """Axis i of the new tensor is axis perm[i] of the old one. It adds Transposes, for the solver to cancel."""
    if not inputs and not outputs:
        return
    graph, spelt = context.model.graph, context.dialect.tensor_name
    context.inference.infer_graph(graph)
    rw = Rewriter(graph, context)
    rw.rule = RULE
    rw.nodes()
    for name, perm in inputs.items():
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
    for name, perm in outputs.items():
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


def _changes(value: Value, name: str, perm: Sequence[int]) -> bool:
    if sorted(perm) != list(range(len(perm))):
        raise OptionError(f"the layout {list(perm)} of {name!r} must name each axis once, counting from 0")
    if value.rank not in (None, len(perm)):
        raise OptionError(f"the layout {list(perm)} does not fit {name!r}, which has {value.rank} axes")
    return not is_identity(perm)
