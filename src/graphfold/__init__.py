"""graphfold makes ONNX models and frozen TensorFlow graphs smaller and faster."""

from graphfold.api import optimize, optimize_file

__version__ = "0.1.0"
__all__ = ["optimize", "optimize_file"]
