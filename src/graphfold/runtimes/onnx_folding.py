"""Evaluates nodes on constants in ONNX Runtime, each as a model of its own, so that a bad one spoils no other."""

import atexit
import contextlib
import copy
import importlib.util
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Sequence
from functools import cache

import numpy as np

from graphfold.formats.document import Document
from graphfold.formats.onnx.reader import FIRST_IR_WITH_DEFAULTS
from graphfold.formats.onnx.schema import pb
from graphfold.ir import order
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Constant, Graph, Model, Node, Value
from graphfold.ir.tensor import Tensor, unpack
from graphfold.ops.copying import Copier
from graphfold.ops.families.control import Loop
from graphfold.ops.onnx.types import DTYPES
from graphfold.runtimes import onnx_folding_worker
from graphfold.runtimes.availability import ONNX_RUNTIME
from graphfold.runtimes.onnx_folding_worker import SECONDS, Output, Reply

MAX_TRIPS = 100_000
MAX_INPUT_BYTES = 256 << 20
_SPARE_BYTES = 1 << 20
_MAX_LOSSES = 3
_LOST = f"ONNX Runtime crashed on it, or took more than {SECONDS} seconds"


def evaluate(document: Document, nodes: Sequence[Node]) -> Sequence[Sequence[Array | None] | str]:
    if importlib.util.find_spec("onnxruntime") is None:
        return [ONNX_RUNTIME.lack(ModuleNotFoundError(name="onnxruntime"))] * len(nodes)
    results: list[Sequence[Array | None] | str] = []
    losses = 0
    for node in nodes:
        results.append(_evaluate(document, node) if losses < _MAX_LOSSES else "ONNX Runtime failed on too many others")
        losses += results[-1] is _LOST
    return results


def _evaluate(document: Document, node: Node) -> Sequence[Array | None] | str:
    given = {value: value.tensor for value in (*node.inputs, *order.captures(node)) if value.tensor is not None}
    size = sum(tensor.nbytes for tensor in given.values())
    if size > MAX_INPUT_BYTES:
        return f"its inputs take {size:,} bytes"
    if isinstance(node, Loop) and isinstance(node.trips, int) and node.trips > MAX_TRIPS:
        return f"it runs {node.trips:,} times"
    used = [value for value in node.outputs if value.uses]
    alone = copy.copy(document)
    alone.model = _model_of(node, given, used, document.model)
    reply = _worker(os.getpid()).run(alone.to_bytes(), size + document.model.nbytes + _SPARE_BYTES)
    if isinstance(reply, Exception):
        return ONNX_RUNTIME.lack(reply)
    if isinstance(reply, str):
        return reply
    arrays = dict(zip(used, map(_array, reply), strict=True))
    return [arrays.get(value) for value in node.outputs]


def _model_of(node: Node, given: dict[Value, Tensor], used: list[Value], whole: Model) -> Model:
    graph, copier = Graph("folding"), Copier()
    for value, tensor in given.items():
        constant = Constant("Constant", [], 1, {})
        constant.tensor, copier.values[value] = tensor, constant.output
        graph.add(constant)
    graph.add(copier.copy(node))
    graph.sink.set_inputs(copier.mapped(used))
    graph.output_names = [None] * len(used)
    model = Model(graph, whole.space)
    ir_version = max(whole.source.ir_version, FIRST_IR_WITH_DEFAULTS)
    model.source = pb.ModelProto(ir_version=ir_version, opset_import=whole.source.opset_import)
    model.functions, model.is_edited = whole.functions if node.bodies else {}, True
    return model


def _array(output: Output) -> Array:
    code, shape, elements = output
    if isinstance(elements, bytes):
        return unpack(elements, DTYPES[code], shape)
    return np.array([text.encode() for text in elements], object).reshape(shape)


class _Worker:
    """The process that runs the models. It is started when needed, and ends by itself when it is idle."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        atexit.register(self._stop)

    def run(self, model: bytes, most_bytes: int) -> Reply:
        with self._lock:
            if self._process is not None and (reply := self._ask(self._process, model, most_bytes)) is not _LOST:
                return reply
            self._process = subprocess.Popen(
                [sys.executable, "-P", onnx_folding_worker.__file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            )
            return self._ask(self._process, model, most_bytes)

    def _ask(self, process: subprocess.Popen[bytes], model: bytes, most_bytes: int) -> Reply:
        assert process.stdin is not None and process.stdout is not None
        reply: Reply = _LOST
        try:
            with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
                pickle.dump((model, most_bytes), process.stdin)
                process.stdin.flush()
                reply = pickle.load(process.stdout)
        finally:
            if reply is _LOST:  # Also after an interrupt, when the next reply would be this one's.
                self._stop()
        return reply

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with contextlib.suppress(OSError), process:
                process.kill()


@cache
def _worker(process_id: int) -> _Worker:
    """One for each process, since a fork must not share its parent's pipes."""
    return _Worker()
