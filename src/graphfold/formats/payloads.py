"""Keeps weights out of protobuf messages.

Reading scans the wire format and swaps each large run of tensor bytes for a short stub, so protobuf
parses only a skeleton. Writing swaps back: the skeleton's bytes are interleaved with tensors that
are copied or computed a piece at a time. A stub can travel in a message that nobody looks into.
"""

import os
import struct
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from google.protobuf.message import DecodeError, Message

from graphfold.errors import ModelError
from graphfold.formats.stores import Buffer, Source
from graphfold.ir import dtypes
from graphfold.ir.tensor import StoredTensor, Tensor

type Piece = bytes | Tensor

STUB_BYTES = 1024
"""Also the least size of a payload: the scan then skips every shorter field without looking into it."""
MAX_MESSAGE_BYTES = 2**31 - 1
_MAX_DEPTH = 100
_FIXED_WIDTHS = {1: 8, 5: 4}
_GROUP_ENDS = {3: 1, 4: -1}


class Payloads:
    """The tensors that the stubs of one model stand for."""

    def __init__(self, fields: Collection[Any]) -> None:
        """`fields` are the descriptors of the fields that hold little-endian elements."""
        self._fields = {field.full_name for field in fields}
        self._tensors: list[Tensor] = []
        # Without their top bits, these bytes are no NaN and survive in a field of floats.
        self._mark = bytes(byte & 0x3F for byte in os.urandom(24))

    @property
    def nbytes(self) -> int:
        """What the stubs so far stand for, beyond their own size."""
        return length(self._tensors) - STUB_BYTES * len(self._tensors)

    def stub(self, tensor: Tensor) -> bytes:
        self._tensors.append(tensor)
        return (self._mark + struct.pack("<f", len(self._tensors) - 1)).ljust(STUB_BYTES, b"\0")

    def find(self, data: bytes) -> Tensor | None:
        """What these bytes stand for, if they are a stub. One from a file stands for plain bytes."""
        if len(data) != STUB_BYTES or not data.startswith(self._mark):
            return None
        return self._tensors[int(struct.unpack_from("<f", data, len(self._mark))[0])]

    def restored(self, data: bytes) -> list[Piece]:
        """A field's content with tensors for its stubs. A list can come in several runs, which protobuf joins."""
        pieces: list[Piece] = []
        start = 0
        while (at := data.find(self._mark, start)) >= 0:
            pieces += (data[start:at], self.find(data[at : at + STUB_BYTES]) or data[at : at + STUB_BYTES])
            start = at + STUB_BYTES
        return [piece for piece in (*pieces, data[start:]) if piece]

    def parse[M: Message](self, kind: type[M], source: Source) -> M:
        """The message in `source`, with stubs for its payloads."""

        def to_stub(start: int, stop: int) -> list[Piece]:
            if stop - start == STUB_BYTES and self.find(buffer[start:stop]) is not None:
                return [buffer[start:stop]]
            return [self.stub(StoredTensor(dtypes.UINT8, (stop - start,), source, start))]

        try:
            with source.mapped() as buffer:
                pieces = self._swap(buffer, 0, len(buffer), kind.DESCRIPTOR, to_stub, 0)
            return kind.FromString(b"".join(pieces))  # type: ignore[arg-type]
        except (DecodeError, IndexError) as error:
            raise ModelError("it is cut short or damaged") from error

    def serialize(self, message: Message) -> list[Piece]:
        """The message's bytes, with tensors in place of its stubs."""
        data = message.SerializeToString(deterministic=True)

        def from_stub(start: int, stop: int) -> list[Piece]:
            return self.restored(data[start:stop])

        return self._swap(data, 0, len(data), message.DESCRIPTOR, from_stub, 0) if self._mark in data else [data]

    def _swap(
        self, buffer: Buffer, start: int, stop: int, kind: Any, swap: Callable[[int, int], list[Piece]], depth: int
    ) -> list[Piece]:
        if depth > _MAX_DEPTH:
            raise ModelError(f"its messages are nested more than {_MAX_DEPTH} deep")
        pieces: list[Piece] = []
        for number, header, first, last in _long_fields(buffer, start, stop):
            field = kind.fields_by_number.get(number)
            if field is None:
                continue
            if field.full_name in self._fields:
                inner = swap(first, last)
            elif field.message_type is not None:
                inner = self._swap(buffer, first, last, field.message_type, swap, depth + 1)
            else:
                continue
            pieces += (buffer[start:header] + varint(length(inner)), *inner)
            start = last
        pieces.append(buffer[start:stop])
        return pieces


def length(pieces: Iterable[Piece]) -> int:
    return sum(len(piece) if isinstance(piece, bytes) else piece.nbytes for piece in pieces)


def chunks(pieces: Iterable[Piece]) -> Iterator[bytes | memoryview]:
    return (chunk for piece in pieces for chunk in ([piece] if isinstance(piece, bytes) else piece.chunks()))


def joined(pieces: Iterable[Piece]) -> bytes:
    return b"".join(chunks(pieces))


def _long_fields(buffer: Buffer, at: int, stop: int) -> Iterator[tuple[int, int, int, int]]:
    """For each long field: its number, where its length is, and where its content starts and stops."""
    open_groups = 0  # Neither format has groups, so what one holds is unknown, whatever its number.
    while at < stop:
        tag = buffer[at]
        if tag & 0x87 == 2:  # Most fields are short, with one byte for the tag and one or two for the length.
            if (low := buffer[at + 1]) < 0x80:
                at += low + 2
                continue
            if (high := buffer[at + 2]) < STUB_BYTES >> 7:
                at += (high << 7 | low & 0x7F) + 3
                continue
        tag, header = read_varint(buffer, at)
        if tag & 7 == 2:
            size, first = read_varint(buffer, header)
            at = first + size
            if size >= STUB_BYTES and at <= stop and not open_groups:
                yield tag >> 3, header, first, at
        elif tag & 7 == 0 and tag:
            at = read_varint(buffer, header)[1]
        elif tag & 7 in _FIXED_WIDTHS:
            at = header + _FIXED_WIDTHS[tag & 7]
        elif tag & 7 in _GROUP_ENDS:
            at, open_groups = header, open_groups + _GROUP_ENDS[tag & 7]
        else:
            raise DecodeError("not a field")
    if at > stop:
        raise DecodeError("a field runs past its message")


def read_varint(buffer: Buffer, at: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        byte = buffer[at]
        at += 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number, at
    raise DecodeError("an endless number")


def varint(number: int) -> bytes:
    groups = bytearray()
    while number >= 0x80:
        groups.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*groups, number])
