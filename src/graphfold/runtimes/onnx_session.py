"""Whole models in ONNX Runtime."""

import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import onnxruntime

from graphfold import formats
from graphfold.formats.document import Document
from graphfold.ir.dtypes import Array
from graphfold.runtimes.sessions import RUN_SECONDS, Feed, Results, Session, refusals

_SILENT = 4
onnxruntime.set_default_logger_severity(_SILENT)


class OnnxSession(Session):
    def __init__(self, model: Path | bytes, *, threads: int = 0) -> None:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level, options.intra_op_num_threads = _SILENT, threads
        options.enable_cpu_mem_arena = False  # Two models are loaded, and an arena never gives memory back.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._may_loop = isinstance(model, Path) or b"Loop" in model
        source = model if isinstance(model, bytes) else str(model)
        with refusals():
            self._session = onnxruntime.InferenceSession(
                source, options, providers=["CPUExecutionProvider"], enable_fallback=False
            )

    def run(self, feed: Feed, outputs: Sequence[str]) -> Results:
        options = onnxruntime.RunOptions()
        options.log_severity_level = _SILENT
        with refusals(), _deadline(options) if self._may_loop else nullcontext():
            results = self._session.run(list(outputs), {name: _fed(array) for name, array in feed.items()}, options)
        return dict(zip(outputs, results, strict=True))


def start(document: Document, *, is_original: bool) -> Session:
    """Even an original is written anew if its outputs are cut: ONNX Runtime fetches only declared ones."""
    origin = document.origin
    if not document.model.is_edited and origin is not None and not formats.is_text(origin):
        return OnnxSession(origin)
    with tempfile.TemporaryDirectory(prefix="graphfold-", ignore_cleanup_errors=True) as folder:
        document.save(Path(folder, "model.onnx"))
        return OnnxSession(Path(folder, "model.onnx"))


@contextmanager
def _deadline(options: onnxruntime.RunOptions) -> Iterator[None]:
    timer = threading.Timer(RUN_SECONDS, setattr, (options, "terminate", True))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _fed(array: Array) -> Array:
    return np.char.decode(array).astype(object) if array.dtype.kind == "S" else array
