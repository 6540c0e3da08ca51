"""Finds the inputs, outputs and nodes that options name."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from graphfold.errors import OptionError, unknown_name
from graphfold.formats.document import Document
from graphfold.ir.graph import Input
from graphfold.options import Options, flag
from graphfold.options.forms import UNNAMED

_NAMING = {
    "bind": "input",
    "input_shape": "input",
    "input_type": "input",
    "input_layout": "input",
    "output_layout": "output",
    "output_slice": "output",
    "rename": "input or output",
    "keep": "node",
}
"""What each option's names are the names of."""


def with_names(document: Document, options: Options) -> Options:
    """The options with the name filled in wherever the user meant the only input or the only output."""
    inputs = options.inputs or [node.output.name for node in inputs_of(document) if node.default is None]
    changes: dict[str, Any] = {}
    if document.dialect.names_nodes:  # A placeholder can't be called `split:1`.
        later = [name for name in map(document.dialect.tensor_name, options.inputs) if ":" in name]
        changes["rename"] = {name: name.replace(":", "_") for name in later} | dict(options.rename)
    for keyword, kind in _NAMING.items():
        if UNNAMED in (given := getattr(options, keyword)):
            names = inputs if kind == "input" else document.model.graph.output_names
            if len(names) != 1 or len(given) != 1:
                raise OptionError(f"{flag(keyword)} must say which of {[*names[:8]]} is meant, as in NAME=...")
            changes[keyword] = {names[0]: given[UNNAMED]}
    return options.replace(**changes)


def by_entry(document: Document, options: Options) -> dict[Document, Options]:
    """The options for each entry point. One that names an input, an output or a node is for those that have it."""
    shares: dict[Document, dict[str, Any]] = {entry: {} for entry in document.entries.values()}
    for keyword, kind in _NAMING.items() if len(shares) > 1 else ():
        if given := getattr(options, keyword):
            for entry, own in zip(shares, divided(given, kind, list(shares)), strict=True):
                shares[entry][keyword] = {name: given[name] for name in own} if isinstance(given, Mapping) else own
    return {entry: with_names(entry, options.replace(**share)) for entry, share in shares.items()}


def divided(names: Collection[str], kind: str, entries: Sequence[Document]) -> list[list[str]]:
    """For each entry point, those of the names that it has. Each must be some entry point's."""
    known, spelt = [_names(entry, kind) for entry in entries], entries[0].dialect.tensor_name
    for name in names:
        if name != UNNAMED and not any(spelt(name) in own for own in known):
            raise unknown_name(kind, name, (other for own in known for other in own if other))
    return [[name for name in names if name == UNNAMED or spelt(name) in own] for own in known]


def new_names(document: Document, options: Options) -> dict[str, str]:
    spelt = document.dialect.tensor_name
    return {spelt(old): spelt(new) for old, new in options.rename.items()}


def inputs_of(document: Document) -> Iterable[Input]:
    return (node for node in document.model.graph.nodes if isinstance(node, Input))


def input_named(document: Document, name: str) -> Input:
    inputs = {node.output.name or "": node for node in inputs_of(document)}
    if document.dialect.tensor_name(name) not in inputs:
        raise unknown_name("input", name, inputs)
    return inputs[document.dialect.tensor_name(name)]


def _names(document: Document, kind: str) -> Collection[str | None]:
    if kind == "node":
        nodes = [node for graph in document.model.graphs for node in graph.walk()]
        return {name: None for node in nodes for name in (node.name, *(value.name for value in node.outputs))}
    sides = {"input": [node.output.name for node in inputs_of(document)], "output": document.model.graph.output_names}
    return [name for side in kind.split(" or ") for name in sides[side]]
