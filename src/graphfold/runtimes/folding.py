"""Evaluates nodes on constants in a runtime, each as a graph of its own, so that a bad one spoils no other."""

import importlib.util
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from graphfold.formats.document import Document
from graphfold.ir import order
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import Model, Node, Value
from graphfold.ir.tensor import Tensor, unpack
from graphfold.ops.dialect import Capped
from graphfold.ops.families.control import Loop
from graphfold.runtimes import folding_worker
from graphfold.runtimes.availability import Library
from graphfold.runtimes.child import Child
from graphfold.runtimes.folding_worker import SECONDS, Output, Reply

MAX_TRIPS = 100_000
MAX_INPUT_BYTES = 256 << 20
_SPARE_BYTES = 1 << 20
_MAX_LOSSES = 3
_LOST = f"it crashed, or took more than {SECONDS} seconds"

type Outcome = Sequence[Array | None] | str
type Request = tuple[bytes, list[str], int]

_losses: WeakKeyDictionary[Model, int] = WeakKeyDictionary()
"""How many workers each model has cost."""


class Folder(NamedTuple):
    """What differs between the runtimes."""

    library: Library
    dtypes: Mapping[int, DType]
    extract: Callable[[Document, Node, list[Value]], tuple[bytes, list[str]] | str]
    """A graph that computes these outputs of the node, with their names if it declares none. Or why there is none."""

    def evaluate(self, document: Document, nodes: Sequence[Node]) -> Sequence[Outcome]:
        if importlib.util.find_spec(self.library.module) is None:
            return [self.library.lack(ModuleNotFoundError(name=self.library.module))] * len(nodes)
        return [self._evaluate(document, node) for node in nodes]

    def _evaluate(self, document: Document, node: Node) -> Outcome:
        model, size = document.model, sum(tensor.nbytes for tensor in constants_of(node).values())
        if size > MAX_INPUT_BYTES:
            return Capped(f"its inputs take {size:,} bytes")
        if isinstance(node, Loop) and isinstance(node.trips, int) and node.trips > MAX_TRIPS:
            return Capped(f"it runs {node.trips:,} times")
        if _losses.get(model, 0) >= _MAX_LOSSES:
            return Capped(f"{self.library.title} failed on too many others")
        used = [value for value in node.outputs if value.uses]
        if isinstance(graph := self.extract(document, node, used), str):
            return graph
        reply = _worker(self.library.module, os.getpid()).run((*graph, size + model.nbytes + _SPARE_BYTES))
        if isinstance(reply, Exception):
            return self.library.lack(reply)
        if isinstance(reply, str):
            _losses[model] = _losses.get(model, 0) + (reply is _LOST)
            reason = f"{self.library.title} can't run it: {reply}"
            return Capped(reason) if reply is _LOST else reason
        arrays = dict(zip(used, map(self._array, reply), strict=True))
        return [arrays.get(value) for value in node.outputs]

    def _array(self, output: Output) -> Array:
        code, shape, elements = output
        if isinstance(elements, bytes):
            return unpack(elements, self.dtypes[code], shape)
        return np.array(elements, object).reshape(shape)


def constants_of(node: Node) -> dict[Value, Tensor]:
    return {value: value.tensor for value in (*node.inputs, *order.captures(node)) if value.tensor is not None}


class _Worker:
    """The process that runs the graphs. It is started when needed, and ends by itself when it is idle."""

    def __init__(self, runtime: str) -> None:
        self._runtime = runtime
        self._child: Child | None = None
        self._import_error: Exception | None = None
        self._lock = threading.Lock()

    def run(self, request: Request) -> Reply:
        with self._lock:
            if self._import_error is not None:
                return self._import_error
            reply: Reply | None = None if self._child is None or self._child.has_ended else self._child.ask(request)
            if reply is None:
                self._child = Child(folding_worker.__file__, self._runtime)
                reply = self._child.ask(request)
            if isinstance(reply, Exception):
                self._import_error = reply
            return _LOST if reply is None else reply


@cache
def _worker(runtime: str, process_id: int) -> _Worker:
    """One for each process, since a fork must not share its parent's pipes."""
    return _Worker(runtime)
