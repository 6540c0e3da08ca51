"""ONNX's text syntax. Only this needs the whole `onnx` package, which is slow to import."""

import re
from itertools import accumulate

import onnx.parser
import onnx.printer

from graphfold.errors import ModelError

_MAX_BRACKETS = 200
"""The parser recurses on brackets, and does not check its depth."""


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
    return onnx.printer.to_text(onnx.ModelProto.FromString(serialized)).encode()
