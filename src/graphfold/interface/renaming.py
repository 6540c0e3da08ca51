"""--rename: gives inputs and outputs other names. It comes last, so that all other options can use the old ones."""

import re

from graphfold.errors import OptionError, unknown_name
from graphfold.formats.document import Document
from graphfold.interface.names import inputs_of, new_names
from graphfold.options import Options
from graphfold.rewrite.context import Context
from graphfold.runtimes.adapter import Adapter


def change(document: Document, context: Context, options: Options) -> None:
    model, graph, names = document.model, document.model.graph, new_names(document, options)
    inputs, outputs = {node.output.name or "": node for node in inputs_of(document)}, list(map(str, graph.output_names))
    for old in names:
        if old not in inputs and old not in outputs:
            raise unknown_name("input or output", old, [*inputs, *outputs])
    if document.format.has_signatures:  # Keys are no tensors' names, and the two sides have their own.
        _require_distinct(names, [*inputs])
        _require_distinct(names, outputs)
    elif document.dialect.names_nodes:
        for new in names.values():
            if not re.fullmatch(r"[A-Za-z0-9.][A-Za-z0-9_./>-]*", new):
                raise OptionError(f"TensorFlow allows no node to be called {new!r}")
        kept = [node.name or "" for node in graph.nodes if node.keep and node.name not in names]
        sources = [name.partition(":")[0] for name in outputs if name not in names and name not in inputs]
        _require_distinct(names, [*inputs, *(name for name in outputs if name in names)], [*kept, *sources])
    else:
        _require_distinct(names, [*inputs, *outputs])
    for old, node in inputs.items():
        if old in names:
            node.output.name, node.edited = names[old], True
            node.name = node.name if document.format.has_signatures else names[old]
    graph.output_names = [names.get(name, name) for name in outputs]
    model.old_names, model.is_edited = {new: old for old, new in names.items()}, True


class Adapted(Adapter):
    def __init__(self, original: Document, options: Options) -> None:
        self.new_names = new_names(original, options)


def _require_distinct(names: dict[str, str], ends: list[str], taken: list[str] | None = None) -> None:
    owners = {name: name for name in (*ends, *(taken or ())) if name not in names or name not in ends}
    for old in ends:
        if old in names and owners.setdefault(names[old], old) != old:
            raise OptionError(f"{old!r} can't be called {names[old]!r}, since {owners[names[old]]!r} has that name")
