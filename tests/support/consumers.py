"""The programs that take a model next, run for real. `scripts/install-consumers` makes their environment."""

import atexit
import pickle
import subprocess
from functools import cache
from pathlib import Path

import numpy as np

ENVIRONMENT = Path(__file__).parents[2] / ".venv-consumers"
TOLERANCE = 5e-3
"""Of an output's largest magnitude. Consumers approximate functions such as Erf."""


class Consumer:
    """A process that has imported one consumer. `drivers` is a file as consumer_server.py describes."""

    def __init__(self, drivers, name):
        python, server = ENVIRONMENT / "bin/python", Path(__file__).with_name("consumer_server.py")
        assert python.exists(), "run scripts/install-consumers first"
        # Isolated, or the modules beside the server would hide the libraries that they are named after.
        command = [python, "-I", "-W", "ignore", server, drivers, name]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        atexit.register(self.process.communicate)

    def run(self, file_name, content, feed, outputs):
        """The named outputs of the model in `content`, or a line that says why there are none."""
        pickle.dump((file_name, content, feed, list(outputs)), self.process.stdin)
        self.process.stdin.flush()
        return pickle.load(self.process.stdout)

    def fault(self, file_name, content, feed, expected):
        """What goes wrong, starting with "wrong" if the consumer does not notice. Empty if the model works."""
        found = self.run(file_name, content, feed, expected)
        if isinstance(found, str):
            return found
        if len(found) != len(expected):
            return f"wrong count of outputs: {len(found)}"
        return next(filter(None, map(difference, expected, expected.values(), found)), "")


consumer = cache(Consumer)


def difference(name, want, got):
    """Consumers have their own element types, and add or drop axes of size 1."""
    want, got = (np.asarray(array, np.float64).squeeze() for array in (want, got))
    if got.shape != want.shape:
        return f"wrong shape of {name}: {got.shape} for {want.shape}"
    scale = np.abs(want[np.isfinite(want)]).max(initial=0)
    return "" if np.allclose(got, want, rtol=0, atol=TOLERANCE * scale, equal_nan=True) else f"wrong values of {name}"


def installed_version(distribution, folder="lib/*/site-packages"):
    (found,) = ENVIRONMENT.glob(f"{folder}/{distribution}-*.dist-info", case_sensitive=False)
    return found.stem.partition("-")[2]
