"""ONNX models: binary or in the text syntax, with their weights inside or in external files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from google.protobuf.message import EncodeError

from graphfold.errors import ModelError
from graphfold.formats import output
from graphfold.formats.document import Document, Request
from graphfold.formats.onnx.reader import Reader
from graphfold.formats.onnx.schema import pb
from graphfold.formats.onnx.tensors import PAYLOAD_FIELDS, TensorReader, TensorWriter
from graphfold.formats.onnx.writer import Writer
from graphfold.formats.payloads import MAX_MESSAGE_BYTES, Payloads, Piece, joined, length
from graphfold.formats.stores import FileStore, MemoryStore, Source

TEXT_SUFFIXES = (".onnxtxt", ".onnxtext")


class OnnxDocument(Document):
    def __init__(self, source: Source, folder: Path | None, request: Request) -> None:
        self.payloads = Payloads(PAYLOAD_FIELDS)
        tensors = TensorReader(self.payloads, folder)
        reader = Reader(self.payloads.parse(pb.ModelProto, source), tensors, request)
        self.model, self.dialect = reader.read(), reader.dialect
        self.model.nbytes = source.size + tensors.external_bytes
        self.model.is_edited = bool(request.outputs)
        self.data_files = list(tensors.data_files)

    def save(self, target: Path, *, external_data: bool = False) -> int:
        if target.suffix.lower() in TEXT_SUFFIXES:
            import onnx.printer

            text = onnx.printer.to_text(onnx.ModelProto.FromString(self.to_bytes())).encode()
            output.write(target, [text])
            return len(text)
        data_file = target.with_name(f"{target.name}.data")
        message, data = self._pieces(data_file.name if self.data_files or external_data else None, external_data)
        if length(message) > MAX_MESSAGE_BYTES:
            message, data = self._pieces(data_file.name, all_external=True)
        if data:
            output.write(data_file, data)
        output.write(target, message)
        return length(message) + length(data)

    def to_bytes(self) -> bytes:
        return joined(self._pieces(None, all_external=False)[0])

    def _pieces(self, data_file: str | None, all_external: bool) -> tuple[list[Piece], list[Piece]]:
        """The content of the model's file, and of its data file."""
        tensors = TensorWriter(self.payloads, data_file, all_external=all_external)
        return self.payloads.serialize(Writer(self.model, self.dialect.version, tensors).write()), tensors.data


def load(path: Path, request: Request) -> Document:
    if path.suffix.lower() in TEXT_SUFFIXES:
        return OnnxDocument(MemoryStore(_parse_text(path.read_text("utf-8-sig"))), path.parent, request)
    return OnnxDocument(FileStore(path), path.parent, request)


def from_message(message: Any, request: Request) -> Document:
    try:
        return OnnxDocument(MemoryStore(message.SerializeToString()), None, request)
    except EncodeError as error:
        raise ModelError("a message of over 2 GB can't be copied; use optimize_file on the saved model") from error


def _parse_text(text: str) -> bytes:
    import onnx.parser

    try:
        return onnx.parser.parse_model(text).SerializeToString()
    except onnx.parser.ParseError as error:
        raise ModelError(f"it is not in ONNX's text syntax: {' '.join(str(error).split())}") from error
