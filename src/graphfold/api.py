"""The functions that users call. Their keywords are those of `options.Options`."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from graphfold import formats, pipeline
from graphfold.errors import OptionError
from graphfold.formats.document import Document
from graphfold.options import Options
from graphfold.report.account import Report, all_nodes
from graphfold.report.progress import Progress

__all__ = ["Report", "inspect", "optimize", "optimize_file", "transform"]

M = TypeVar("M")
File = str | os.PathLike[str]
_FOREIGN_SUFFIXES = {"onnx": (".pbtxt",), "graphdef": (".onnx", ".onnxtxt", ".onnxtext")}


def optimize(model: M, **options: Any) -> M:
    """A simpler copy of an ONNX ModelProto or a TensorFlow GraphDef, which is left as it is."""
    settings = Options(**options)
    if settings.external_data:
        raise OptionError("external data needs a file, so use optimize_file")
    _check_targets(settings, None, None)
    with _collector_paused():
        document = formats.from_message(model, settings.request)
        report = _run(document, settings, Progress())
        data = document.to_bytes()
        report.written = len(data)
        for path in settings.report:
            report.save(path)
    return type(model).FromString(data)  # type: ignore[attr-defined,no-any-return]


def optimize_file(source: File, target: File, **options: Any) -> Report:
    """Write a simpler model to `target`, which appears whole or not at all and may be `source`."""
    return transform(source, target, Options(**options), Progress())


def inspect(source: File, **options: Any) -> Report:
    """What `optimize_file` would report, without writing a model."""
    return transform(source, None, Options(**options), Progress())


def transform(source: File, target: File | None, options: Options, progress: Progress) -> Report:
    source, target = Path(source), None if target is None else Path(target)
    _check_targets(options, source, target)
    with _collector_paused():
        progress.begin("Reading")
        document = formats.load(source, options.request)
        if target is not None and target.suffix.lower() in _FOREIGN_SUFFIXES[document.dialect.name]:
            raise OptionError(f"cannot write {target}: graphfold keeps a model's format, and this is another's suffix")
        report = _run(document, options, progress)
        report.source, report.target = source, target
        if target is not None:
            progress.begin("Writing")
            report.written = document.save(target, external_data=options.external_data)
        for path in options.report:
            progress.begin("Reporting")
            report.save(path)
    return report


def _run(document: Document, options: Options, progress: Progress) -> Report:
    progress.begin("Optimizing")
    original = all_nodes(document.model)
    context = pipeline.run(document, options, on_progress=lambda done, left: progress.update(done, done + left))
    return Report(context, original, pipeline.all_rules(options, [document.dialect.name]), options)


def _check_targets(options: Options, source: Path | None, target: Path | None) -> None:
    """A file that can't be written is better found before the work than after it."""
    for path in filter(None, (target, *options.report)):
        if path.is_dir():
            raise OptionError(f"cannot write {path}: it is a folder")
        if not path.parent.is_dir():
            raise OptionError(f"cannot write {path}: there is no folder {path.parent}")
    for path in options.report:
        if path.resolve() in [model.resolve() for model in (source, target) if model is not None]:
            raise OptionError(f"the report {path} would take the place of a model")


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Collections find nothing to free while a graph is being built and edited, and would double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
