"""The functions that users call. Their keywords are those of `options.Options`."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphfold import formats, pipeline
from graphfold.errors import OptionError, VerificationError
from graphfold.formats import output
from graphfold.formats.document import Document
from graphfold.interface.names import new_names
from graphfold.options import Options
from graphfold.report.account import Report
from graphfold.report.progress import Progress

if TYPE_CHECKING:
    from graphfold.runtimes.verification import Verdict

__all__ = ["Report", "compare", "inspect", "optimize", "optimize_file", "require_same", "transform", "verify"]

type File = str | os.PathLike[str]


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Collections find nothing to free while a graph is being built and edited, and each one visits all of it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def optimize[M](model: M, **options: Any) -> M:
    """A simpler copy of an ONNX ModelProto or a TensorFlow GraphDef, which is left as it is."""
    settings = Options(**options)
    if settings.external_data or isinstance(model, (str, os.PathLike)):
        raise OptionError("optimize works on a model in memory; for files and external data, use optimize_file")
    document = _read(model, settings)
    report = _optimized(document, settings, Progress())
    result = document.to_message(type(model))
    _save_reports(report)
    return result


def optimize_file(source: File, result: File, **options: Any) -> Report:
    """Write a simpler model to `result`, which appears whole or not at all. A file may be `source`."""
    return transform(Path(source), Path(result), Options(**options), Progress())


def inspect(model: object, **options: Any) -> Report:
    """What optimizing a file or a message would give, without writing a model."""
    return transform(model, None, Options(**options), Progress())


def verify(original: object, candidate: object, **options: Any) -> Verdict:
    """Run two models, each a file or a message, and compare their results.

    The options that changed the candidate's interface, such as `bind`, must be given again.
    """
    return compare(original, candidate, Options(**options))


@_collector_paused()
def transform(
    source: object, target: Path | None, options: Options, progress: Progress, *, keep: bool = True
) -> Report:
    """Without `keep`, the report is only good for as long as the source stays as it is."""
    progress.begin("Reading")
    document = _read(source, options, target)
    if target is not None:
        formats.check_target(document, target)
        if options.external_data and (not document.format.has_external_data or formats.is_text(target)):
            raise OptionError("only a binary ONNX model can have external data")
        if any(path.resolve() == target.resolve() for path in options.report):
            raise OptionError(f"a report would take the place of the model {target}")
    report = _optimized(document, options, progress)
    if document.origin and (keep or output.is_among(document.origin, filter(None, [target]))):
        for part in (report, *report.signatures.values()):
            part.read_weights()
    if target is not None:
        progress.begin("Writing")
        report.written = document.save(target, external_data=options.external_data, on_progress=progress.update)
        report.target = target
    progress.begin("Reporting")
    _save_reports(report)
    return report


def compare(original: object, candidate: object, options: Options) -> Verdict:
    from graphfold import checking

    place = Path(candidate) if isinstance(candidate, (str, os.PathLike)) else None
    first = _read(original, options, place)
    renamed = new_names(first, options)
    outputs = [renamed.get(first.dialect.tensor_name(name), name).replace(",", "\\,") for name in options.outputs]
    return checking.compare(first, _read(candidate, options.replace(outputs=outputs)), options)


def require_same(verdict: Verdict) -> None:
    if verdict.outcome != "same":
        raise VerificationError(verdict.message, is_different=verdict.outcome == "different")


def _read(model: object, options: Options, target: Path | None = None) -> Document:
    if isinstance(model, (str, os.PathLike)):
        return formats.load(Path(model), options.request._replace(target=target))
    return formats.from_message(model, options.request)


def _optimized(document: Document, options: Options, progress: Progress) -> Report:
    """Optimize the document, and verify it if that is asked for."""
    if options.signature and not document.format.has_signatures:
        raise OptionError(f"--signature is for a SavedModel, and this is {document.format.noun}")
    if options.clear_devices and not document.format.has_devices:
        raise OptionError(f"--clear-devices is for TensorFlow's graphs, and this is {document.format.noun}")
    for path in options.report:
        output.check(path, spared=filter(None, [document.origin, *document.data_files]))
    progress.begin("Optimizing")
    runs = pipeline.run_all(document, options, lambda done, left: progress.update(done, done + left))
    rules = partial(pipeline.all_rules, options, [document.dialect.name])
    parts = {entry: Report(document, run.context, run.original, rules, run.options) for entry, run in runs.items()}
    report, *others = parts.values()
    if others:
        from graphfold.report.joint import JointReport

        report = JointReport(document, list(parts.values()), options)
    report.signatures = {key: parts[entry] for key, entry in document.entries.items() if key}
    if options.verifies:
        from graphfold import checking

        progress.begin("Verifying")
        report.verdict = checking.compare(document.afresh(), document, options, runs)
        if report.verdict.outcome != "same":
            _save_reports(report)  # They help to find the cause.
        require_same(report.verdict)
    return report


def _save_reports(report: Report) -> None:
    for path in report.options.report:
        report.save(path)
