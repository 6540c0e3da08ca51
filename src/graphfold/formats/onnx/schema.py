"""ONNX's generated message classes, without the second that `import onnx` takes."""

import importlib.machinery
import importlib.util
from types import ModuleType
from typing import TYPE_CHECKING


def _load_alone() -> ModuleType:
    package = importlib.util.find_spec("onnx")
    assert package is not None and package.submodule_search_locations is not None
    spec = importlib.machinery.PathFinder.find_spec("onnx_ml_pb2", list(package.submodule_search_locations))
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    from onnx import onnx_ml_pb2 as pb
else:
    pb = _load_alone()

__all__ = ["pb"]
