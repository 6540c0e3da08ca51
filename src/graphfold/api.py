"""The functions that users call."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from graphfold import formats
from graphfold.formats.document import Request
from graphfold.options import Options
from graphfold.pipeline import run
from graphfold.rewrite.context import Context

M = TypeVar("M")


def optimize(model: M, **options: Any) -> M:
    """A simpler copy of an ONNX ModelProto or a TensorFlow GraphDef."""
    settings = Options(**options)
    document = formats.from_message(model, Request(settings.outputs))
    run(document, settings)
    return type(model).FromString(document.to_bytes())  # type: ignore[attr-defined,no-any-return]


def optimize_file(source: str | PathLike[str], target: str | PathLike[str], **options: Any) -> Context:
    settings = Options(**options)
    document = formats.load(Path(source), Request(settings.outputs))
    context = run(document, settings)
    document.save(Path(target))
    return context
