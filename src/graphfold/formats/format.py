"""What graphfold knows of each kind of file without loading the code that reads it."""

from importlib import import_module
from typing import Any, NamedTuple


class Format(NamedTuple):
    """A container. What its nodes mean is up to its dialect, which several formats may share."""

    name: str
    """Of its package here, of its module `runtimes/<name>_session`, and in the JSON report."""
    title: str
    noun: str
    dialect: str
    runtime: str
    """The library that runs it."""
    message: str = ""
    """The class that holds one in memory."""
    suffixes: tuple[str, ...] = ()
    """Those that no other format uses."""
    text_suffixes: tuple[str, ...] = ()
    declares_outputs: bool = True
    has_external_data: bool = False
    has_signatures: bool = False
    has_devices: bool = False

    @property
    def package(self) -> Any:
        """It has `load(path, request)` and, if there is a `message`, `from_message(message, request)`."""
        return import_module(f"{__package__}.{self.name}")


ONNX = Format(
    name="onnx",
    title="ONNX",
    noun="an ONNX model",
    dialect="onnx",
    runtime="onnxruntime",
    message="ModelProto",
    suffixes=(".onnx",),
    text_suffixes=(".onnxtxt", ".onnxtext"),
    has_external_data=True,
)
GRAPHDEF = Format(
    name="graphdef",
    title="TensorFlow GraphDef",
    noun="a GraphDef",
    dialect="graphdef",
    runtime="tensorflow",
    message="GraphDef",
    text_suffixes=(".pbtxt",),
    declares_outputs=False,
    has_devices=True,
)
SAVED_MODEL = Format(
    name="savedmodel",
    title="TensorFlow SavedModel",
    noun="a SavedModel",
    dialect="graphdef",
    runtime="tensorflow",
    has_signatures=True,
    has_devices=True,
)
FORMATS = (ONNX, GRAPHDEF, SAVED_MODEL)
TEXT_FORMATS = {suffix: format for format in FORMATS for suffix in format.text_suffixes}
