"""graphfold makes ONNX models and frozen TensorFlow graphs smaller and faster."""

from importlib import import_module
from typing import TYPE_CHECKING

from graphfold.errors import GraphfoldError, ModelError, OptionError, VerificationError

__version__ = "0.2.0"
__all__ = [
    "GraphfoldError",
    "ModelError",
    "OptionError",
    "Report",
    "VerificationError",
    "inspect",
    "optimize",
    "optimize_file",
    "verify",
]

if TYPE_CHECKING:
    from graphfold.api import Report, inspect, optimize, optimize_file, verify
else:

    def __getattr__(name):
        """The API is imported on first use, so that the command can set NumPy up before it loads."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("graphfold.api"), name)

    def __dir__():
        return [*__all__, "__version__"]
