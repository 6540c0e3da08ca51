"""The time and peak memory of a process.

A child's peak starts from its parent's size, so the process that imports this must stay small.
"""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from typing import NamedTuple

_ENOUGH_SECONDS = 2
_MAXRSS_PER_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024


class Cost(NamedTuple):
    seconds: float = 0
    peak_mb: float = 0
    failure: str = ""

    def __str__(self):
        return self.failure or f"{self.seconds:.3g} s, {self.peak_mb:,.0f} MB"


def best_of(repeats, command, limit, *, prints_seconds=False):
    """The quickest of several runs. A run that is long enough to be steady is not repeated."""
    costs = []
    while len(costs) < repeats and sum(cost.seconds for cost in costs) < _ENOUGH_SECONDS:
        costs.append(_once(command, limit, prints_seconds))
        if costs[-1].failure or prints_seconds:
            return costs[-1]
    return min(costs)


def _once(command, limit, prints_seconds):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryFile() as printed, tempfile.TemporaryFile() as complaints:
        start = time.perf_counter()
        child = subprocess.Popen(command, stdout=printed, stderr=complaints, env=environment)
        timer = threading.Timer(limit, os.kill, (child.pid, signal.SIGKILL))
        timer.start()
        try:
            _, status, usage = os.wait4(child.pid, 0)
        finally:
            timer.cancel()
        seconds, child.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        if seconds >= limit:
            return Cost(failure=f"over {limit:g} s")
        if child.returncode:
            complaints.seek(0)
            print(complaints.read().decode(errors="replace")[-500:], file=sys.stderr)
            return Cost(failure=f"failed ({child.returncode})")
        printed.seek(0)
        return Cost(float(printed.read().split()[-1]) if prints_seconds else seconds, usage.ru_maxrss / _MAXRSS_PER_MB)
