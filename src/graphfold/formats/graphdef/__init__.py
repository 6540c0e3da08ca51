"""Frozen TensorFlow graphs, binary or as text. TensorFlow itself is not needed."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from google.protobuf.message import EncodeError

from graphfold.errors import ModelError
from graphfold.formats import is_text, output
from graphfold.formats.document import Document, Progress, Request
from graphfold.formats.graphdef.reader import Reader
from graphfold.formats.graphdef.schema import PAYLOAD_FIELDS, GraphDef, Proto
from graphfold.formats.graphdef.writer import Writer
from graphfold.formats.payloads import MAX_MESSAGE_BYTES, Payloads, Piece, joined, length
from graphfold.formats.sniffing import not_frozen
from graphfold.formats.stores import FileStore, MemoryStore, Source
from graphfold.ir.graph import Node


class GraphDefDocument(Document):
    _messages: Mapping[Node, Proto] = {}
    """What each node was written as. A container may rename these afterwards."""

    def __init__(self, source: Source, request: Request) -> None:
        self.payloads = Payloads(PAYLOAD_FIELDS)
        proto = self.payloads.parse(GraphDef, source)
        if request.clears_devices:
            clear_devices(proto)
        reader = Reader(proto, self.payloads, request)
        self.model, self.dialect = reader.read(), reader.dialect
        self.model.nbytes = source.size

    def save(self, target: Path, *, external_data: bool = False, on_progress: Progress | None = None) -> int:
        pieces = self._pieces()
        if length(pieces) > MAX_MESSAGE_BYTES:
            raise ModelError("the result would be over 2 GB, which a GraphDef can't hold")
        if is_text(target):
            pieces = [_printed(joined(pieces))]
        output.write(target, pieces, on_progress, self.origin)
        return length(pieces)

    def to_bytes(self) -> bytes:
        return joined(self._pieces())

    def extract(self, nodes: Sequence[Node]) -> tuple[bytes, list[list[str]]]:
        """A serialized graph of just these nodes and their constant inputs, and the names of each one's outputs."""
        proto, names = Writer(self.payloads).write_alone(nodes, self.model)
        return joined(self.payloads.serialize(proto)), names

    def written_names(self) -> dict[Node, list[str]]:
        return {node: [message.name] for node, message in self._messages.items()}

    def _pieces(self) -> list[Piece]:
        return self.payloads.serialize(self._graph())

    def _graph(self) -> Proto:
        writer = Writer(self.payloads)
        self._messages = writer.messages
        return writer.write(self.model)


def load(path: Path, request: Request) -> Document:
    if is_text(path):
        return GraphDefDocument(MemoryStore(parse_text(path, GraphDef)), request)
    source = FileStore(path)
    try:
        return GraphDefDocument(source, request)
    except ModelError as error:
        if _is_meta_graph(source):
            raise not_frozen("checkpoint's MetaGraph") from error
        raise


def from_message(message: Any, request: Request) -> Document:
    try:
        return GraphDefDocument(MemoryStore(message.SerializeToString()), request)
    except EncodeError as error:
        raise ModelError("a GraphDef can't hold more than 2 GB") from error


def clear_devices(graph: Any) -> None:
    """In the message, so that it also holds for functions and initializers that are passed on unread."""
    for nodes in (graph.node, *(function.node_def for function in graph.library.function)):
        for node in nodes:
            node.ClearField("device")


def _is_meta_graph(source: Source) -> bool:
    from tensorboard.compat.proto.meta_graph_pb2 import MetaGraphDef

    try:
        return any(node.op for node in Payloads(PAYLOAD_FIELDS).parse(MetaGraphDef, source).graph_def.node)
    except ModelError:
        return False


def parse_text(path: Path, kind: Any) -> bytes:
    from google.protobuf import text_format

    text = path.read_text("utf-8-sig")
    try:
        data: bytes = text_format.Parse(text, kind()).SerializeToString()
    except (text_format.ParseError, RecursionError) as error:
        if "meta_info_def" in text and kind is GraphDef:
            raise not_frozen("checkpoint") from error
        reason = " ".join(str(error).split())[:200]
        raise ModelError(f"it is not a {kind.__name__} in text form: {reason}") from error
    return data


def _printed(serialized: bytes) -> bytes:
    from google.protobuf import text_format

    graph = GraphDef.FromString(serialized)
    size = graph.ByteSize()
    graph.DiscardUnknownFields()
    if graph.ByteSize() < size:
        raise ModelError("text can't hold the fields of this graph that have no known name; write a binary one")
    return text_format.MessageToBytes(graph)
