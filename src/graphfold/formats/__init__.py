"""Bytes to a graph and back. Only this folder sees a protobuf.

A format is a package with `load(path, request)` and `from_message(message, request)`. Each is
imported only for a model of its own.
"""

from importlib import import_module
from pathlib import Path
from typing import Any

from graphfold.errors import ModelError, OptionError
from graphfold.formats import output, sniffing
from graphfold.formats.document import Document, Request

_BY_MESSAGE = {"ModelProto": "onnx", "GraphDef": "graphdef"}
_BY_SUFFIX = {".onnx": "onnx", **sniffing.TEXT_FORMATS}
"""Both formats use .pb."""
_TITLES = {"onnx": "an ONNX model", "graphdef": "a GraphDef"}


def load(path: Path, request: Request) -> Document:
    try:
        kind = sniffing.kind_of(path)
        if kind in sniffing.UNFROZEN:
            raise ModelError(_package("graphdef").not_frozen(kind))
        document: Document = _package(kind).load(path, request)
    except ModelError as error:
        raise ModelError(f"cannot read {path}: {error}") from error
    except OSError as error:
        raise ModelError(f"cannot read {error.filename or path}: {output.reason(error)}") from error
    except UnicodeDecodeError as error:
        raise ModelError(f"cannot read {path}: it holds text that is not UTF-8") from error
    document.origin = path
    return document


def from_message(message: Any, request: Request) -> Document:
    kind = type(message).__name__
    if kind not in _BY_MESSAGE:
        raise TypeError(f"expected an ONNX ModelProto or a TensorFlow GraphDef, not {kind}")
    document: Document = _package(_BY_MESSAGE[kind]).from_message(message, request)
    return document


def check_target(document: Document, target: Path) -> None:
    """Refuse, before any work is done, a place that the result can't or mustn't be written to."""
    own = document.dialect.name
    named = _BY_SUFFIX.get(target.suffix.lower(), own)
    if named != own:
        raise OptionError(f"cannot write {target}: that is a name for {_TITLES[named]}, and this is {_TITLES[own]}")
    output.check(target, spared=document.data_files)


def is_text(path: Path) -> bool:
    return path.suffix.lower() in sniffing.TEXT_FORMATS


def _package(name: str) -> Any:
    return import_module(f"{__name__}.{name}")
