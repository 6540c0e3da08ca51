"""Whole models in ONNX Runtime."""

import ctypes
import re
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from graphfold import formats
from graphfold.formats.document import Document, Request
from graphfold.ir import dtypes
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Node
from graphfold.ir.tensor import unpack
from graphfold.ops.inference import Inference
from graphfold.ops.onnx.types import DTYPES
from graphfold.ops.op import Op
from graphfold.runtimes import isolation
from graphfold.runtimes.sessions import RUN_SECONDS, Feed, Results, Session, refusals

_SILENT = 4
_CODES = {dtype: code for code, dtype in DTYPES.items()}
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
        self._has_small_floats = any(re.match(r"tensor\((bfloat|float8)", o.type) for o in self._session.get_outputs())

    def run(self, feed: Feed, outputs: Sequence[str]) -> Results:
        options = onnxruntime.RunOptions()
        options.log_severity_level = _SILENT
        with refusals(), _deadline(options) if self._may_loop else nullcontext():
            fed = {name: _fed(array) for name, array in feed.items()}
            if self._has_small_floats:  # NumPy is not offered these.
                wrapped = {name: _wrapped(content) for name, content in fed.items()}
                results = list(map(_fetched, self._session.run_with_ort_values(list(outputs), wrapped, options)))
            else:
                results = self._session.run(list(outputs), fed, options)
        return dict(zip(outputs, results, strict=True))


def start(document: Document, *, is_original: bool, is_halved: bool) -> Session:
    """Even an original is written anew if its outputs are cut: ONNX Runtime fetches only declared ones."""
    origin = document.origin
    if not document.model.is_edited and origin is not None and not formats.is_text(origin) and not is_halved:
        return isolation.start(document.model, partial(OnnxSession, origin))
    with ExitStack() as cleanup:
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="graphfold-", ignore_cleanup_errors=True))
        document.save(path := Path(folder, "model.onnx"))
        if is_halved:
            _force_rounding(path)
        session = isolation.start(document.model, partial(OnnxSession, path))
        if not isinstance(session, OnnxSession):  # It loads the file again after a run that was stopped.
            weakref.finalize(session, cleanup.pop_all().close)
        return session


def _force_rounding(path: Path) -> None:
    """On a CPU, ONNX Runtime hands float16 on as float32 between most ops, but not through two Identities."""
    copy = formats.load(path, Request())
    Inference(copy.model.space).infer_graph(copy.model.graph)
    for node in [node for node in copy.model.graph.walk() if isinstance(node, Op)]:
        for value in [value for value in node.outputs if value.dtype is dtypes.FLOAT16 and value.uses]:
            rounded, ports = value, [(reader, place) for reader, places in value.uses.items() for place in places]
            for _ in range(2):
                node.graph.add(identity := Node("Identity", [rounded], 1, {}))
                rounded = identity.output
            for reader, place in ports:
                reader.set_input(place, rounded)
    copy.model.is_edited = True
    copy.save(path)


@contextmanager
def _deadline(options: onnxruntime.RunOptions) -> Iterator[None]:
    timer = threading.Timer(RUN_SECONDS, setattr, (options, "terminate", True))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _fed(array: Array) -> Any:
    dtype = dtypes.of(array)
    if dtype.is_float and not dtype.native and dtype.bits >= 8:
        bits = np.asarray(array, order="C").view(f"u{array.itemsize}")
        return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, _CODES[dtype])
    return np.char.decode(array).astype(object) if array.dtype.kind == "S" else array


def _wrapped(fed: Any) -> Any:
    return onnxruntime.OrtValue.ortvalue_from_numpy(fed) if isinstance(fed, np.ndarray) else fed


def _fetched(value: Any) -> Any:
    dtype, size = DTYPES[value.element_type()], value.tensor_size_in_bytes()
    if not dtype.is_float or dtype.native:
        return value.numpy().copy()
    return unpack(ctypes.string_at(value.data_ptr(), size) if size else b"", dtype, value.shape())
