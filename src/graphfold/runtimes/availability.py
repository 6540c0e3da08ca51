"""Why a runtime can't be used, and what would mend that."""

import sys
from typing import NamedTuple

_NEWEST_PYTHON = (3, 14)
"""The last one that the runtimes have builds for. The extras in pyproject.toml say the same."""


class Lack(str):
    """The reason why a node was not folded, where it is the runtime that is wanting."""

    remedy: str


class Library(NamedTuple):
    title: str
    module: str
    """Also the name of the extra that installs it."""

    def lack(self, error: Exception) -> Lack:
        """What the error from importing it means to the user."""
        if not (isinstance(error, ModuleNotFoundError) and error.name == self.module):
            cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
            state, remedy = f"is installed but fails to import ({cause})", f"repair {self.title}"
        elif sys.version_info[:2] > _NEWEST_PYTHON:
            python = "Python {}.{}".format(*_NEWEST_PYTHON)
            state, remedy = f"needs {python}", f"run graphfold on {python}"
        else:
            remedy = f"pip install 'graphfold[{self.module}]'"
            state = f"`{remedy}` installs"
        lack = Lack(f"it takes {self.title}, which {state}")
        lack.remedy = remedy
        return lack


ONNX_RUNTIME = Library("ONNX Runtime", "onnxruntime")
TENSORFLOW = Library("TensorFlow", "tensorflow")
LIBRARIES = {library.module: library for library in (ONNX_RUNTIME, TENSORFLOW)}
