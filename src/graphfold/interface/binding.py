"""--bind and --freeze-defaults: make inputs constant."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np

from graphfold.errors import OptionError
from graphfold.formats.document import Document
from graphfold.interface.names import input_named, inputs_of
from graphfold.interface.shapes import fits
from graphfold.ir import dtypes
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import Constant, Input, Value
from graphfold.ir.tensor import ArrayTensor, Tensor
from graphfold.options import Options
from graphfold.rewrite.context import Context
from graphfold.runtimes.adapter import Adapter


def change(document: Document, context: Context, options: Options) -> None:
    arrays = _bound_arrays(document, options.bind)
    _make_constant(document, {node: ArrayTensor(array, node.output.dtype) for node, array in arrays.items()})
    if options.freeze_defaults:
        _make_constant(document, {node: node.default for node in inputs_of(document) if node.default is not None})


class Adapted(Adapter):
    def __init__(self, original: Document, options: Options) -> None:
        self.bound = {node.output.name or "": array for node, array in _bound_arrays(original, options.bind).items()}


def _bound_arrays(document: Document, contents: Mapping[str, Any]) -> dict[Input, Array]:
    nodes = {name: input_named(document, name) for name in contents}
    return {node: _bound_array(name, contents[name], node.output) for name, node in nodes.items()}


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
    if not fits(array.shape, value):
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
