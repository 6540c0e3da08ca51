"""The index of a checkpoint: a sorted table of keys and values, laid out as LevelDB's are.

A block is records that each share a prefix with the key before, then the offsets of those that share none. One block
lists where the others are, and the file ends with where that one is.
"""

import struct
from collections.abc import Iterable, Iterator, Mapping

import google_crc32c
from google.protobuf.message import DecodeError

from graphfold.errors import ModelError
from graphfold.formats.payloads import read_varint, varint

MAX_KEY_BYTES = 4096
"""Shared prefixes could otherwise make the keys of a small file fill the memory."""
_MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_HANDLES_BYTES = 40
_UNCOMPRESSED = b"\0"


def masked(crc: int) -> int:
    """A checksum as it is stored, so that data which holds checksums does not defeat its own."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def read(data: bytes) -> dict[bytes, bytes]:
    """Raises DecodeError or IndexError for damage."""
    if not data.endswith(_MAGIC):
        raise DecodeError("no footer")
    *_, offset, size = _numbers(data[-_HANDLES_BYTES - len(_MAGIC) :], 0, 4)[0]
    table: dict[bytes, bytes] = {}
    end = 0
    for _, handle in _records(data, offset, size):
        start, length = _numbers(handle, 0, 2)[0]
        if start < end:
            raise DecodeError("blocks overlap")
        table.update(_records(data, start, length))
        end = start + length
    return table


def written(table: Mapping[bytes, bytes]) -> bytes:
    data = bytearray()

    def block(records: Iterable[tuple[bytes, bytes]]) -> bytes:
        start, restarts = len(data), []
        for key, value in records:
            restarts.append(len(data) - start)
            data.extend(varint(0) + varint(len(key)) + varint(len(value)) + key + value)
        restarts = restarts or [0]
        data.extend(struct.pack(f"<{len(restarts) + 1}I", *restarts, len(restarts)))
        handle = varint(start) + varint(len(data) - start)
        data.extend(_UNCOMPRESSED + _checksum(bytes(data[start:]) + _UNCOMPRESSED))
        return handle

    records = block(sorted(table.items()))
    footer = block([]) + block([(max(table), records)])
    return bytes(data) + footer.ljust(_HANDLES_BYTES, b"\0") + _MAGIC


def _records(data: bytes, offset: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    block, trailer = data[offset : offset + size], data[offset + size : offset + size + 5]
    if trailer[1:] != _checksum(block + trailer[:1]):
        raise DecodeError("wrong checksum")
    if trailer[:1] != _UNCOMPRESSED:
        raise ModelError("its checkpoint's index is compressed; load and save the model with a newer TensorFlow")
    at, stop, key = 0, size - 4 * (int.from_bytes(block[-4:], "little") + 1), b""
    while at < stop:
        (shared, own, length), at = _numbers(block, at, 3)
        key, at = key[:shared] + block[at : at + own], at + own + length
        if len(key) > MAX_KEY_BYTES:
            raise ModelError(f"its checkpoint has a name of over {MAX_KEY_BYTES:,} bytes, which is the limit")
        yield key, block[at - length : at]
    if at != stop:
        raise DecodeError("a record runs past its block")


def _numbers(data: bytes, at: int, count: int) -> tuple[list[int], int]:
    numbers = []
    for _ in range(count):
        number, at = read_varint(data, at)
        numbers.append(number)
    return numbers, at


def _checksum(data: bytes) -> bytes:
    return struct.pack("<I", masked(google_crc32c.value(data)))
