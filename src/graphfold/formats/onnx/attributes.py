"""Attributes as Python values. One of a kind that no rule reads stays a message, in an `Undecoded`."""

from collections.abc import Callable
from typing import Any

from graphfold.formats.onnx.schema import pb

Kind = pb.AttributeProto


class Undecoded:
    """Equal to nothing but itself, so nodes that carry one are never taken for the same."""

    def __init__(self, proto: pb.AttributeProto) -> None:
        self.proto = proto


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _data(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


PLAIN: dict[int, Callable[[pb.AttributeProto], Any]] = {
    Kind.INT: lambda proto: proto.i,
    Kind.FLOAT: lambda proto: proto.f,
    Kind.STRING: lambda proto: _text(proto.s),
    Kind.INTS: lambda proto: tuple(proto.ints),
    Kind.FLOATS: lambda proto: tuple(proto.floats),
    Kind.STRINGS: lambda proto: tuple(map(_text, proto.strings)),
}


def write_plain(proto: pb.AttributeProto, setting: Any, old_kind: int | None) -> None:
    """An empty list keeps the kind that it had, and is otherwise one of integers."""
    if isinstance(setting, str):
        proto.type, proto.s = Kind.STRING, _data(setting)
    elif isinstance(setting, float):
        proto.type, proto.f = Kind.FLOAT, setting
    elif not isinstance(setting, tuple):
        proto.type, proto.i = Kind.INT, int(setting)
    elif isinstance(setting[0], str) if setting else old_kind == Kind.STRINGS:
        proto.type = Kind.STRINGS
        proto.strings.extend(map(_data, setting))
    elif isinstance(setting[0], float) if setting else old_kind == Kind.FLOATS:
        proto.type = Kind.FLOATS
        proto.floats.extend(setting)
    else:
        proto.type = Kind.INTS
        proto.ints.extend(setting)
