"""Changes that the user asks for in a model's interface, made before it is optimized."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np

from graphfold.errors import OptionError, unknown_name
from graphfold.formats.document import Document
from graphfold.ir import dtypes
from graphfold.ir.dims import Dim
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import Constant, Input, Value
from graphfold.ir.tensor import ArrayTensor, Tensor
from graphfold.options import Options, flag
from graphfold.options.forms import UNNAMED, WishedShape

_NAMING = {"bind": "input", "input_shape": "input", "input_layout": "input", "output_layout": "output", "keep": "node"}


def with_names(document: Document, options: Options) -> Options:
    """The options with the name filled in wherever the user meant the only input or the only output."""
    inputs = [node.output.name for node in _inputs(document) if node.default is None]
    outputs = document.model.graph.output_names
    changes = {}
    for keyword, names in ("input_shape", inputs), ("input_layout", inputs), ("output_layout", outputs):
        if UNNAMED in (given := getattr(options, keyword)):
            if len(names) != 1 or len(given) != 1:
                raise OptionError(f"{flag(keyword)} must say which of {names[:8]} is meant, as in NAME=...")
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


def _names(document: Document, kind: str) -> Collection[str | None]:
    if kind == "node":
        nodes = [node for graph in document.model.graphs for node in graph.walk()]
        return {name: None for node in nodes for name in (node.name, *(value.name for value in node.outputs))}
    return [node.output.name for node in _inputs(document)] if kind == "input" else document.model.graph.output_names


def narrow_shapes(document: Document, shapes: Mapping[str, WishedShape]) -> None:
    named: dict[str, Dim] = {}
    for name, wished in shapes.items():
        node = _input(document, name)
        value = node.output
        declared = value.shape if value.shape is not None else [document.model.space.dim() for _ in wished]
        if len(declared) != len(wished):
            raise OptionError(f"input {value.name!r} has the shape {list(declared)}, which is not {len(wished)} dims")
        shape: list[Dim] = []
        for axis, (size, wish) in enumerate(zip(declared, wished, strict=True)):
            if isinstance(size, int) and wish not in (size, None):
                raise OptionError(f"dim {axis} of input {value.name!r} is fixed at {size}, so it can't be {wish}")
            if isinstance(wish, str):
                shape.append(named.setdefault(wish, document.model.space.dim(wish)))
            else:
                shape.append(size if wish is None else wish)
        value.shape = tuple(shape)
        if node.default is not None and not _fits(node.default.shape, value):
            raise OptionError(f"the default of input {value.name!r} has the shape {list(node.default.shape)}")
        node.edited = document.model.is_edited = True


def bind(document: Document, contents: Mapping[str, Any]) -> None:
    arrays = {_input(document, name): array for name, array in bound_arrays(document, contents).items()}
    _make_constant(document, {node: ArrayTensor(array, node.output.dtype) for node, array in arrays.items()})


def bound_arrays(document: Document, contents: Mapping[str, Any]) -> dict[str, Array]:
    return {name: _bound_array(name, content, _input(document, name).output) for name, content in contents.items()}


def freeze_defaults(document: Document) -> None:
    _make_constant(document, {node: node.default for node in _inputs(document) if node.default is not None})


def keep(document: Document, names: Sequence[str]) -> None:
    """A node is known by its own name, and by those of its outputs."""
    nodes = [node for graph in document.model.graphs for node in graph.walk()] if names else []
    for name in names:
        tensor = document.dialect.tensor_name(name)
        named = [node for node in nodes if name == node.name or any(tensor == value.name for value in node.outputs)]
        if not named:
            raise unknown_name("node", name, (node.label for node in nodes))
        for node in named:
            node.keep = True


def _bound_array(name: str, content: Any, value: Value) -> Array:
    """What the user gave for an input, in its type and shape. Floats may round; nothing else may change."""
    if value.dtype is None or value.dtype.kind == "handle":
        raise OptionError(f"cannot bind {name!r}: it is not a tensor of a known type")
    try:
        array = _converted(_loaded(content) if isinstance(content, PathLike) else content, value.dtype)
    except ValueError as error:
        raise OptionError(f"cannot bind {name!r}, of type {value.dtype}: {error}") from error
    if array.size == 1 and value.size == 1:
        return array.reshape(value.static_shape or ())
    if not _fits(array.shape, value):
        raise OptionError(f"cannot bind {name!r}: its shape is {list(value.shape or ())}, not {list(array.shape)}")
    return array


def _loaded(file: PathLike[str]) -> Array:
    with open(file, "rb") as stream:
        try:
            return np.lib.format.read_array(stream, allow_pickle=False)
        except (ValueError, EOFError) as error:
            raise ValueError(f"{file} is not a .npy file of plain values") from error


def _converted(content: Any, dtype: DType) -> Array:
    try:
        given = np.asarray(content, object if dtype is dtypes.STRING else None)
    except ValueError as error:
        raise ValueError("the rows of its value differ in length") from error
    if dtype is dtypes.STRING:
        if not all(isinstance(item, (str, bytes)) for item in given.flat):
            raise ValueError("expected text; put a number in double quotes")
        items = [item if isinstance(item, bytes) else item.encode(errors="surrogateescape") for item in given.flat]
        return np.array(items, object).reshape(given.shape)
    if given.dtype.kind in "OSUMm" or (given.dtype.kind == "c" and dtype.kind != "complex"):
        raise ValueError(f"it can't hold {content!r:.60}")
    with np.errstate(all="ignore"):
        array = given.astype(dtype.numpy)
        if dtype.kind in ("float", "complex"):
            lost = (np.isfinite(array) != np.isfinite(given)) | ((array == 0) != (given == 0))
        else:
            lost = array.astype(object) != given.astype(object)
    if np.any(lost):
        raise ValueError(f"it can't hold {given[lost].flat[0]}")
    return array


def _fits(shape: Sequence[int], value: Value) -> bool:
    if value.shape is None:
        return True
    sizes = zip(value.shape, shape, strict=False)
    return value.rank == len(shape) and all(size == found for size, found in sizes if isinstance(size, int))


def _inputs(document: Document) -> Iterable[Input]:
    return (node for node in document.model.graph.nodes if isinstance(node, Input))


def _input(document: Document, name: str) -> Input:
    inputs = {node.output.name or "": node for node in _inputs(document)}
    if document.dialect.tensor_name(name) not in inputs:
        raise unknown_name("input", name, inputs)
    return inputs[document.dialect.tensor_name(name)]


def _make_constant(document: Document, tensors: Mapping[Input, Tensor]) -> None:
    graph = document.model.graph
    for node, tensor in tensors.items():
        constant = Constant(document.dialect.constant_op, [], 1, {})
        constant.name, constant.device = node.name, node.device
        constant.outputs, constant.output = node.outputs, node.output
        node.output.producer, node.output.entries = constant, None
        constant.tensor = tensor
        graph.add(constant)
        constant.set_controls(node.controls)
        for dependent in list(node.dependents):
            dependent.set_controls(constant if control is node else control for control in dependent.controls)
        graph.remove(node)
        document.model.is_edited = True
    graph.inputs = [value for value in graph.inputs if value.tensor is None]
