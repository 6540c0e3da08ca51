"""The time and peak memory of a process.

A child's peak starts from its parent's size, so the process that calls this must still be small.
"""

import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

_MOST_RUNS = 3
_ENOUGH_SECONDS = 2
_MAXRSS_PER_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024


class Cost(NamedTuple):
    seconds: float
    peak_mb: float


def cost_of(command):
    """That of the quickest run, or None if it fails. A run that is long enough to be steady is not repeated."""
    costs = []
    while len(costs) < _MOST_RUNS and sum(cost.seconds for cost in costs) < _ENOUGH_SECONDS:
        if (cost := _once(command)) is None:
            return None
        costs.append(cost)
    return min(costs)


def _once(command):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryFile() as printed:
        start = time.perf_counter()
        child = subprocess.Popen(command, stdout=printed, stderr=printed, env=environment)
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        if child.returncode:
            printed.seek(0)
            print(printed.read().decode(errors="replace")[-500:], file=sys.stderr)
            return None
        return Cost(seconds, usage.ru_maxrss / _MAXRSS_PER_MB)
