"""Runs a model that has a loop in a process of its own, which ends itself when a run takes too long.

The runtimes' own limits are requests: a loop that never gets to a place where they look runs for ever.
"""

import faulthandler
import os
import pickle
import sys
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from graphfold.ir.graph import Model, Node
from graphfold.ops.families.calls import Call
from graphfold.ops.families.control import Conditional
from graphfold.runtimes.child import Child
from graphfold.runtimes.sessions import RUN_SECONDS, EndlessError, Feed, Results, RunError, Session

FIRST_SECONDS = 30
"""For a model's first run, with one more for each megabyte."""
LATER_SECONDS = 10
"""For the others, with so many times the slowest run so far."""
_SLOWDOWN = 50
_keys = count()
_shared = threading.local()


def may_loop(model: Model) -> bool:
    return any(_may_repeat(node, model) for graph in model.graphs for node in graph.walk())


def _may_repeat(node: Node, model: Model) -> bool:
    """A recursive function is not known as a Call."""
    if isinstance(node, (Call, Conditional)):
        return False
    names_function = node.op_type in model.functions or any(getattr(a, "functions", ()) for a in node.attrs.values())
    return node.feeds_back or bool(node.bodies) or names_function


def start(model: Model, load: Callable[[], Session]) -> Session:
    """`load` can be pickled. It may be called again for as long as the session lives."""
    return _Isolated(load, FIRST_SECONDS + model.nbytes / 1e6) if may_loop(model) else load()


class _Isolated(Session):
    def __init__(self, load: Callable[[], Session], seconds: float) -> None:
        self._load, self._seconds = load, min(seconds, RUN_SECONDS)
        self._key, self._slowest = next(_keys), 0.0
        self._worker = self._loaded()

    def run(self, feed: Feed, outputs: Sequence[str]) -> Results:
        if self._worker.has_ended:
            self._worker = self._loaded()
        seconds = min(LATER_SECONDS + _SLOWDOWN * self._slowest, RUN_SECONDS) if self._slowest else self._seconds
        began = time.monotonic()
        results = self._worker.run(self._key, (dict(feed), list(outputs)), seconds)
        self._slowest = max(self._slowest, time.monotonic() - began)
        return results

    def _loaded(self) -> _Worker:
        """Sessions that live at the same time share a process, since importing a runtime takes seconds."""
        worker: _Worker | None = _shared.worker() if hasattr(_shared, "worker") else None
        if worker is None or worker.has_ended:
            worker = _Worker()
            _shared.worker = weakref.ref(worker)
        worker.run(self._key, self._load, RUN_SECONDS)
        weakref.finalize(self, worker.unused.append, self._key)
        return worker


class _Worker(Child):
    def __init__(self) -> None:
        super().__init__("-m", __name__)
        self.unused: list[int] = []

    def run(self, key: int, request: object, seconds: float) -> Results:
        began = time.monotonic()
        reply = self.ask((key, request, seconds, [self.unused.pop() for _ in range(len(self.unused))]))
        if reply is None and time.monotonic() - began >= seconds:
            raise EndlessError(f"it was stopped after {seconds:.0f} seconds, as a loop in it may never end")
        if not isinstance(reply, dict):
            raise reply or RunError("the runtime crashed")
        return reply


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not end up among the replies.
    loaded: dict[int, Session] = {}
    while True:
        key, request, seconds, unused = pickle.load(sys.stdin.buffer)
        loaded = {other: session for other, session in loaded.items() if other not in unused}
        faulthandler.dump_traceback_later(seconds, exit=True)  # It needs neither the interpreter's lock nor a parent.
        reply: Any = {}
        try:
            if callable(request):
                loaded[key] = request()
            else:
                reply = loaded[key].run(*request)
        except RunError as error:
            reply = error
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    _serve()
