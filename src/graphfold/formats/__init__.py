"""Bytes to a graph and back. Only this folder sees a protobuf.

A format is a package with `load(path, request)` and `from_message(message, request)`. Each is
imported only for a model of its own.
"""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import Any

from graphfold.errors import ModelError
from graphfold.formats.document import Document, Request

_BY_SUFFIX = {".pb": "graphdef", ".pbtxt": "graphdef"}
_BY_MESSAGE = {"ModelProto": "onnx", "GraphDef": "graphdef"}


def load(path: Path, request: Request) -> Document:
    try:
        document: Document = _package(_BY_SUFFIX.get(path.suffix.lower(), "onnx")).load(path, request)
    except ModelError as error:
        raise ModelError(f"cannot read {path}: {error}") from error
    return document


def from_message(message: Any, request: Request) -> Document:
    kind = type(message).__name__
    if kind not in _BY_MESSAGE:
        raise TypeError(f"expected an ONNX ModelProto or a TensorFlow GraphDef, not {kind}")
    document: Document = _package(_BY_MESSAGE[kind]).from_message(message, request)
    return document


def _package(name: str) -> Any:
    return import_module(f"{__name__}.{name}")
