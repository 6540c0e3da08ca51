"""Tells what kind of file something is, from its first bytes and, where those leave it open, its name."""

import re
from pathlib import Path

from graphfold.errors import ModelError
from graphfold.formats.format import GRAPHDEF, ONNX, SAVED_MODEL, TEXT_FORMATS, Format

_HEAD_BYTES = 512
_NOT_A_MODEL = "not an ONNX model or a GraphDef"
_TEXT_START = rb"(?is)(\xef\xbb\xbf)?\s*"
_STRANGERS = {
    rb"version https://git-lfs": "a Git LFS pointer; `git lfs pull` fetches the model that it stands for",
    rb"(?s)....TFL3": f"a TensorFlow Lite model, {_NOT_A_MODEL}",
    rb"(?s)....ORTM": "a model in ONNX Runtime's own format; give the .onnx file that it was made from",
    rb"(?s)PK\x03\x04.*?(data\.pkl|/\.data/|/version|/data/)|\x80\x02\x8a\x0a\x6c\xfc": (
        "a PyTorch checkpoint; torch.onnx.export makes an ONNX model of one"
    ),
    rb"PK\x03\x04": f"a zip archive, {_NOT_A_MODEL}",
    rb"\x1f\x8b|(?s:.{257})ustar(\x0000|  \x00)": "a gzip or tar archive; unpack it first",
    rb"\x80[\x02-\x05]": f"a Python pickle, {_NOT_A_MODEL}",
    rb"\x89HDF": f"an HDF5 file, as Keras writes, {_NOT_A_MODEL}",
    rb"\x93NUMPY": f"a NumPy array, {_NOT_A_MODEL}",
    rb"GGUF": f"a GGUF model, {_NOT_A_MODEL}",
    rb'(?s)....\0\0\0\0\{"': "a safetensors file, which holds weights and no graph",
    rb"\xff\xfe|\xfe\xff": "text in UTF-16; save it as UTF-8",
    _TEXT_START
    + rb"<(!doctype html|html|head|body)": "a web page; the download may have fetched a page about the model",
    _TEXT_START + rb"<\?xml": f"an XML file, {_NOT_A_MODEL}",
    _TEXT_START + rb'\{\s*"[\w-]+"\s*:': f"a JSON file, {_NOT_A_MODEL}",
    _TEXT_START + rb"ir_version:": "an ONNX model in protobuf's text format; onnx.load and onnx.save convert it",
}
_MISNAMED_TEXT = {rb"<\s*ir_version\s*:": ".onnxtxt", rb"(#[ -~\r\n]*?)?node\s*\{\s*(name|op):": ".pbtxt"}
_SAVED_MODEL = rb"\x08\x01\x12[\x80-\xff]+[\x00-\x7f]\x0a|(\xef\xbb\xbf)?\s*(saved_model_schema_version|meta_graphs)"


def format_of(path: Path) -> Format:
    """For anything that is of none, the error says what it is."""
    if path.is_dir():
        return _format_of_folder(path)
    if path.exists() and not path.is_file():
        raise ModelError("it is a device or a pipe, not a file")
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if not head:
        raise ModelError("it is empty")
    suffix = path.suffix.lower()
    if re.match(_SAVED_MODEL, head):
        if path.stem != "saved_model":
            raise ModelError(
                "it is the graph of a SavedModel, which must be named saved_model.pb in that model's folder"
            )
        return SAVED_MODEL
    if suffix in (".keras", ".h5", ".hdf5") and head.startswith((b"PK", b"\x89HDF")):
        export = f"keras.models.load_model({str(path)!r}).export('saved_model')"
        raise ModelError(f"it is a Keras file; this makes a SavedModel of it: {export}")
    if suffix in (".meta", ".index", ".ckpt") or suffix.startswith(".data-0") or head.startswith(b"model_checkpoint"):
        raise _checkpoint_in(path.parent)
    if head[0] == 0x08 and all(head[:3]) and suffix not in TEXT_FORMATS:  # No stranger starts like an IR version.
        return ONNX
    for pattern, what in _STRANGERS.items():
        if re.match(pattern, head):
            raise ModelError(f"it is {what}")
    if path.name == "saved_model.pb" and head[:1] == b"\x12":  # Without its version.
        return SAVED_MODEL
    if suffix in TEXT_FORMATS:
        return TEXT_FORMATS[suffix]
    for pattern, proper in _MISNAMED_TEXT.items():
        if re.match(_TEXT_START + pattern, head):
            raise ModelError(f"it is a model in text form, whose name must end in {proper}")
    # Field 1 comes first: ONNX's is a number, the IR version, and a GraphDef's is a message, a node.
    by_first_field = {0x08: ONNX, 0x0A: GRAPHDEF}.get(head[0])
    return by_first_field or (GRAPHDEF if suffix == ".pb" else ONNX)


def not_frozen(kind: str) -> ModelError:
    """What to tell someone who has a checkpoint."""
    how = "restore it and call tf.compat.v1.graph_util.convert_variables_to_constants"
    return ModelError(f"it is a {kind}, not a frozen graph; to freeze it, {how} (docs/graphdef.md has the recipe)")


def _checkpoint_in(folder: Path) -> ModelError:
    if folder.name == "variables" and any(folder.parent.glob("saved_model.*pb*")):
        return ModelError(f"it is only the checkpoint of a SavedModel; give the folder {folder.parent}")
    return not_frozen("checkpoint")


def _format_of_folder(path: Path) -> Format:
    if any(path.glob("saved_model.*pb*")) or any(
        file.parent.name.isdecimal() for file in path.glob("*/saved_model.pb*")
    ):
        return SAVED_MODEL
    if (path / "checkpoint").exists() or any(path.glob("*.index")):
        raise _checkpoint_in(path)
    models = sorted(
        [*path.glob("*.onnx"), *path.glob("*.pb"), *(file.parent for file in path.glob("*/saved_model.pb"))]
    )
    raise ModelError("it is a folder" + (f"; did you mean {models[0]}?" if models else ""))
