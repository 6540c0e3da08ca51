"""ONNX models: binary or in the text syntax, with their weights inside or in external files."""

import itertools
import os
from pathlib import Path
from typing import Any

from google.protobuf.message import EncodeError

from graphfold.errors import ModelError
from graphfold.formats import is_text, output
from graphfold.formats.document import Document, Progress, Request
from graphfold.formats.onnx.naming import Names
from graphfold.formats.onnx.reader import Reader
from graphfold.formats.onnx.schema import pb
from graphfold.formats.onnx.tensors import PAYLOAD_FIELDS, TensorReader, TensorWriter, external_tensors
from graphfold.formats.onnx.writer import Writer
from graphfold.formats.payloads import MAX_MESSAGE_BYTES, Payloads, Piece, joined, length
from graphfold.formats.stores import FileStore, MemoryStore, Source
from graphfold.ir.graph import Node
from graphfold.ir.tensor import Tensor

_LOCATION_KEY = b"\x0a\x08location"
"""How each external tensor shows in a serialized message."""


class OnnxDocument(Document):
    def __init__(self, source: Source, payloads: Payloads, origin: Path | None, request: Request) -> None:
        self.payloads, self._tensors = payloads, TensorReader(payloads, origin)
        proto = payloads.parse(pb.ModelProto, source)
        reader = Reader(proto, self._tensors, request)
        self.model, self.dialect = reader.read(), reader.dialect
        self.model.nbytes = source.size + self._tensors.external_bytes
        self.model.is_edited |= bool(request.outputs)
        self._names = Names()
        self._strays: dict[bytes, Tensor] = {}
        """External tensors in places that the reader passes over, such as training graphs, by `_place`."""
        if origin is not None and proto.SerializeToString().count(_LOCATION_KEY) > self._tensors.external_count:
            self._strays = {_place(tensor): self._tensors.read_external(tensor) for tensor in external_tensors(proto)}
        self.data_files = [store.path for store in self._tensors.stores.values()]

    def save(self, target: Path, *, external_data: bool = False, on_progress: Progress | None = None) -> int:
        output.check(target, spared=self.data_files)
        if is_text(target):
            from graphfold.formats.onnx import text

            message: list[Piece] = [text.printed(self.to_bytes())]
            output.write(target, message, on_progress, self.origin)
            return length(message)
        data_file = self._data_file(target)
        message, data = self._pieces(data_file.name if self.data_files or external_data else None, external_data)
        if length(message) > MAX_MESSAGE_BYTES and not external_data:
            return self.save(target, external_data=True, on_progress=on_progress)
        if length(message) > MAX_MESSAGE_BYTES:
            raise ModelError(f"cannot write {target}: it would be over 2 GB even without its weights")

        def pointing_at(name: str) -> list[Piece]:
            return message if name == data_file.name else self._pieces(name, external_data)[0]

        if data:
            output.write_pair(target, data_file, pointing_at, data, on_progress, self.origin)
        else:
            output.write(target, message, on_progress, self.origin)
        return length(message) + length(data)

    def written_names(self) -> dict[Node, list[str]]:
        names = {node: [name] for node, name in self._names.of_nodes.items()}
        for value, name in self._names.of.items():
            names.setdefault(value.producer, []).extend([name] if name else [])
        return names

    def to_bytes(self) -> bytes:
        return joined(self._pieces(None, all_external=False)[0])

    def to_message[M](self, kind: type[M]) -> M:
        from graphfold.formats.onnx import messages

        return messages.filled(self._written(TensorWriter(self.payloads)), self.payloads, kind)  # type: ignore[no-any-return]

    def _data_file(self, target: Path) -> Path:
        """OUT.data, unless that is a file which the original, if it stays, still needs."""
        is_in_place = self.origin is not None and _entry(self.origin) == _entry(target)
        spared = [] if is_in_place or self.origin is None else [self.origin, *self.data_files]
        names = (f"{target.name}{f'.{count}' if count else ''}.data" for count in itertools.count())
        return next(path for path in map(target.with_name, names) if not output.is_among(path, spared))

    def _pieces(self, data_file: str | None, all_external: bool) -> tuple[list[Piece], list[Piece]]:
        """The content of the model's file, and of its data file."""
        tensors = TensorWriter(self.payloads, data_file, all_external=all_external)
        return self.payloads.serialize(self._written(tensors)), tensors.data

    def _written(self, tensors: TensorWriter) -> pb.ModelProto:
        writer = Writer(self.model, self.dialect.version, tensors)
        proto, self._names = writer.write(), writer.names
        for tensor in list(external_tensors(proto)) if self._strays else ():
            if id(tensor) not in tensors.placed:
                source = pb.TensorProto()
                source.CopyFrom(tensor)
                tensors.write(tensor, self._strays[_place(source)], source)
        if self.model.is_edited:
            size = length(self.payloads.serialize(proto)) + length(tensors.data)
            writer.annotator.describe_the_rest(room=self.model.nbytes - size)
        return proto


def load(path: Path, request: Request) -> Document:
    if is_text(path):
        from graphfold.formats.onnx import text

        source: Source = MemoryStore(text.parsed(path.read_text("utf-8-sig")))
    else:
        source = FileStore(path)
    return OnnxDocument(source, Payloads(PAYLOAD_FIELDS), path, request)


def from_message(message: Any, request: Request) -> Document:
    from graphfold.formats.onnx import messages

    payloads = Payloads(PAYLOAD_FIELDS)
    try:
        source = MemoryStore(messages.skeleton(message, payloads))
    except EncodeError as error:
        raise ModelError("it is over 2 GB even without its initializers; use optimize_file on it") from error
    borrowed = payloads.nbytes
    document = OnnxDocument(source, payloads, None, request)
    document.model.nbytes += borrowed
    return document


def _entry(path: Path) -> Path:
    """The name that a rename would replace: links to its folder are followed, a link in its place is not."""
    return Path(os.path.realpath(path.parent), path.name)


def _place(tensor: pb.TensorProto) -> bytes:
    return pb.TensorProto(external_data=tensor.external_data, dims=tensor.dims).SerializeToString()
