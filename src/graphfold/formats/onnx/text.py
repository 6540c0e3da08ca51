"""ONNX's text syntax. Only this needs the whole `onnx` package, which is slow to import."""

import re
from itertools import accumulate
from typing import Any

import numpy as np
import onnx.numpy_helper
import onnx.parser
import onnx.printer

from graphfold.errors import ModelError
from graphfold.formats.onnx.tensors import tensors_in

_MAX_BRACKETS = 200
"""The parser recurses on brackets, and does not check its depth."""
_REMARKS = {"doc_string", "metadata_props", "denotation", "value_info"}
"""Fields that text may lack, since no result depends on them."""


def parsed(text: str) -> bytes:
    brackets = re.findall(r"[(){}]", re.sub(r'"(?:\\.|[^"\\])*"|#.*', "", text))
    if max(accumulate(1 if bracket in "({" else -1 for bracket in brackets), default=0) > _MAX_BRACKETS:
        raise ModelError(f"its brackets are nested more than {_MAX_BRACKETS} deep")
    try:
        return onnx.parser.parse_model(text).SerializeToString()
    except Exception as error:  # A number that is out of range comes as whatever C++ raised.
        detail = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        raise ModelError(f"it is not in ONNX's text syntax: {' '.join(detail.split())[:300]}") from error


def printed(serialized: bytes) -> bytes:
    """The printer leaves out what it can't spell and says nothing, so the text is read back and compared."""
    model = onnx.ModelProto.FromString(serialized)
    try:
        text = onnx.printer.to_text(model)
        lost = _first_loss(model, onnx.ModelProto.FromString(parsed(text)))
    except ModelError, UnicodeDecodeError:
        elided = (tensor.name for tensor in tensors_in(model) if _is_elided(tensor))
        lost = next((f"the elements of tensor {name!r}" for name in elided), "all of this model")
    if lost is not None:
        raise ModelError(f"ONNX's text syntax can't hold {lost}; write a binary model")
    return text.encode()


def _is_elided(tensor: onnx.TensorProto) -> bool:
    empty = onnx.TensorProto(data_type=tensor.data_type, dims=[0])
    return "..." in onnx.printer.to_text(onnx.GraphProto(initializer=[empty]))


def _first_loss(message: Any, copy: Any) -> str | None:
    if isinstance(message, onnx.TensorProto):
        return None if _elements(message) == _elements(copy) else f"the elements of tensor {message.name!r}"
    for field, content in message.ListFields():
        if field.name in _REMARKS:
            continue
        other = getattr(copy, field.name)
        ours, theirs = (content, other) if field.is_repeated else ([content], [other])
        if len(ours) != len(theirs) or (field.message_type is None and repr(ours) != repr(theirs)):
            return f"this model's {field.name}"
        if field.message_type is not None and (lost := next(filter(None, map(_first_loss, ours, theirs)), None)):
            return lost
    return None


def _elements(tensor: onnx.TensorProto) -> object:
    if tensor.data_type == onnx.TensorProto.STRING:
        return tensor.dims, tensor.string_data
    array = onnx.numpy_helper.to_array(tensor)
    if array.dtype in (np.float32, np.float64):  # Every NaN is spelt alike.
        array = np.where(np.isnan(array), np.nan, array)
    return tensor.data_type, array.shape, array.tobytes()
