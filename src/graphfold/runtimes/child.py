"""A Python process that answers each pickled request with one reply, for work that may hang or crash."""

import contextlib
import os
import pickle
import subprocess
import sys
import weakref
from typing import Any


class Child:
    def __init__(self, *arguments: str) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        )
        self._stop = weakref.finalize(self, _end, self._process)

    @property
    def has_ended(self) -> bool:
        return not self._stop.alive

    def ask(self, request: object) -> Any:
        """None if the process ends first."""
        assert self._process.stdin is not None and self._process.stdout is not None
        reply = None
        try:
            with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
                pickle.dump(request, self._process.stdin)
                self._process.stdin.flush()
                reply = pickle.load(self._process.stdout)
        finally:
            if reply is None:  # Also after an interrupt, when the next reply would be this one's.
                self._stop()
        return reply


def _end(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(OSError), process:
        process.kill()
