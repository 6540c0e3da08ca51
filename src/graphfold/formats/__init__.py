"""Bytes to a graph and back. Only this folder sees a protobuf."""

from functools import partial
from pathlib import Path
from typing import Any

from graphfold.errors import ModelError, OptionError
from graphfold.formats import output, sniffing
from graphfold.formats.document import Document, Request
from graphfold.formats.format import FORMATS, TEXT_FORMATS


def load(path: Path, request: Request) -> Document:
    try:
        format = sniffing.format_of(path)
        document: Document = format.package.load(path, request)
    except ModelError as error:
        raise ModelError(f"cannot read {path}: {error}") from error
    except OSError as error:
        raise ModelError(f"cannot read {error.filename or path}: {output.reason(error)}") from error
    except UnicodeDecodeError as error:
        raise ModelError(f"cannot read {path}: it holds text that is not UTF-8") from error
    document.format, document.origin, document.afresh = format, path, partial(load, path, request)
    return document


def from_message(message: Any, request: Request) -> Document:
    kind = type(message).__name__
    for format in FORMATS:
        if format.message == kind:
            document: Document = format.package.from_message(message, request)
            document.format, document.afresh = format, partial(from_message, message, request)
            return document
    raise TypeError(f"expected an ONNX ModelProto or a TensorFlow GraphDef, not {kind}")


def check_target(document: Document, target: Path) -> None:
    """Refuse, before any work is done, a place that the result can't or mustn't be written to."""
    own = document.format
    for named in FORMATS:
        if named.dialect != own.dialect and target.suffix.lower() in (*named.suffixes, *named.text_suffixes):
            raise OptionError(f"cannot write {target}: that is a name for {named.noun}, and this is {own.noun}")
    document.check_target(target)


def is_text(path: Path) -> bool:
    return path.suffix.lower() in TEXT_FORMATS
