"""The values of variables. An index gives each one's type, shape and checksum, and its range of one of the shards.

A partitioned variable has no range: its entry lists boxes, each of which is an entry of its own.
"""

import math
import re
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import accumulate, pairwise
from pathlib import Path

import google_crc32c
import numpy as np
from google.protobuf.message import DecodeError

from graphfold.errors import ModelError
from graphfold.formats.document import Progress
from graphfold.formats.graphdef import attributes
from graphfold.formats.graphdef.schema import Proto
from graphfold.formats.payloads import joined, read_varint, varint
from graphfold.formats.savedmodel import table
from graphfold.formats.savedmodel.schema import BundleEntry, BundleHeader
from graphfold.formats.stores import FileStore, MemoryStore
from graphfold.ir import dtypes
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.tensor import PIECE_BYTES, Region, StoredTensor, Tensor, deferred
from graphfold.ops.graphdef.types import CODES, DTYPES
from graphfold.ops.inference import MAX_RANK

PREFIX = "variables/variables"
INDEX = f"{PREFIX}.index"
_VARIANT = dtypes.BY_NAME["variant"]
_LONGEST_VARINT = 10

type Box = tuple[tuple[int, int], ...]
"""A start and a length for each axis."""


class Encoded(Tensor):
    """Strings or variants. Their checksum is not that of their bytes, so the two travel together."""

    def __init__(self, dtype: DType, shape: Sequence[int], data: StoredTensor, checksum: int) -> None:
        super().__init__(dtype, shape)
        self.data, self.checksum, self.nbytes = data, checksum, data.nbytes

    def chunks(self) -> Iterator[bytes | memoryview]:
        return self.data.chunks()

    def array(self) -> Array:
        data, lengths = joined([self.data]), list(self._lengths())
        ends = accumulate((length for length, _ in lengths), initial=(lengths[-1][1] if lengths else 0) + 4)
        return np.array([data[start:stop] for start, stop in pairwise(ends)], object).reshape(self.shape)

    def is_intact(self) -> bool:
        """The strings' lengths come first, and are summed as fixed-width numbers. A variant is left to TensorFlow."""
        if self.dtype is _VARIANT:
            return True
        crc = total = end = 0
        for length, end in self._lengths():  # noqa: B007
            crc, total = google_crc32c.extend(crc, _fixed(length)), total + length
        rest = StoredTensor(dtypes.UINT8, (self.nbytes - end,), self.data.store, self.data.offset + end)
        return rest.nbytes == total + 4 and _checksum(rest.chunks(), crc) == self.checksum

    def _lengths(self) -> Iterator[tuple[int, int]]:
        """Each string's length, and where that number ends."""
        window, start, at = b"", 0, 0
        for _ in range(self.size):
            if at + _LONGEST_VARINT > len(window):
                start, at = start + at, 0
                window = bytes(self.data.store.read(self.data.offset + start, min(PIECE_BYTES, self.nbytes - start)))
            length, at = read_varint(window, at)
            yield length, start + at


class Checkpoint:
    """Every checksum is checked on opening, or damage would be written out again under a checksum that fits it."""

    def __init__(self, find: Callable[[str], Path]) -> None:
        """`find` gives the file of a name in the model's folder."""
        self._tensors: dict[bytes, Tensor] = {}
        self._partitioned: dict[bytes, Proto] = {}
        try:
            entries = table.read(find(INDEX).read_bytes())
            header = BundleHeader.FromString(entries.pop(b""))
            if header.endianness:
                raise ModelError("its checkpoint is big-endian, which is not supported")
            self._names, self._shards = [], []
            for shard in range(header.num_shards):
                self._names.append(_shard_name(shard, header.num_shards))
                self._shards.append(FileStore(find(self._names[-1])))
            for key, data in entries.items():
                self._add(key, BundleEntry.FromString(data))
        except (DecodeError, LookupError) as error:
            raise ModelError(f"{INDEX} is cut short or damaged") from error

    def tensor(self, name: bytes, spec: bytes) -> Tensor:
        """What RestoreV2 gives. `spec` is empty, or a shape and a box of it, as in `10 4 5,5:-`."""
        if name in self._partitioned:
            entry = self._partitioned[name]
            dtype, shape = DTYPES[entry.dtype], _shape(entry)
            parts = dict(self._part(name, dtype, shape, item) for item in entry.slices)
        elif name in self._tensors:
            dtype, shape = self._tensors[name].dtype, self._tensors[name].shape
            parts = {_box(name, shape, b""): self._tensors[name]}
        else:
            raise ModelError(f"its checkpoint lacks {_shown(name)}")
        box = _box(name, shape, spec)
        return parts.get(box) or _assembled(name, dtype, box, parts)

    def _add(self, key: bytes, entry: Proto) -> None:
        dtype, shape = DTYPES[entry.dtype], _shape(entry)
        if entry.slices:
            self._partitioned[key] = entry
            return
        is_encoded = dtype in (dtypes.STRING, _VARIANT)
        has_its_size = entry.size >= math.prod(shape) if is_encoded else entry.size == dtype.bytes_for(math.prod(shape))
        if min(entry.shard_id, entry.offset) < 0 or not has_its_size:
            raise DecodeError("an impossible range")
        shard, name = self._shards[entry.shard_id], self._names[entry.shard_id]
        if entry.offset + entry.size > shard.size:
            raise ModelError(f"{name} is cut short: it ends before {_shown(key)} does")
        data = StoredTensor(dtypes.UINT8, (entry.size,), shard, entry.offset)
        if is_encoded:
            self._tensors[key] = encoded = Encoded(dtype, shape, data, entry.crc32c)
            try:
                is_intact = encoded.is_intact()
            except DecodeError, IndexError:
                is_intact = False
        else:
            self._tensors[key] = StoredTensor(dtype, shape, shard, entry.offset)
            is_intact = _checksum(data.chunks()) == entry.crc32c
        if not is_intact:
            raise ModelError(f"{name} is damaged: {_shown(key)} does not match its checksum")

    def _part(self, name: bytes, dtype: DType, shape: Sequence[int], item: Proto) -> tuple[Box, Tensor]:
        extents = [(cut.start, cut.length if cut.HasField("length") else -1) for cut in item.extent]
        box = tuple((start, size if length < 0 else length) for (start, length), size in zip(extents, shape))  # noqa: B905
        part = self._tensors.get(_part_key(name, extents))
        fits = part is not None and part.dtype is dtype and part.shape == tuple(length for _, length in box)
        if part is None or not fits or len(extents) != len(shape):
            raise ModelError(f"its checkpoint lacks a part of {_shown(name)}")
        return box, part


def write(folder: Path, tensors: Mapping[str, Tensor], on_progress: Progress | None) -> None:
    header = BundleHeader(num_shards=1, version={"producer": 1})
    index, total = {b"": header.SerializeToString()}, sum(tensor.nbytes for tensor in tensors.values())
    with (folder / _shard_name(0, 1)).open("xb") as file:
        for name, tensor in tensors.items():
            entry, crc = BundleEntry(dtype=CODES[tensor.dtype], offset=file.tell(), size=tensor.nbytes), 0
            for chunk in tensor.chunks():
                crc = google_crc32c.extend(crc, chunk)
                file.write(chunk)
                if on_progress is not None:
                    on_progress(file.tell(), total)
            entry.crc32c = tensor.checksum if isinstance(tensor, Encoded) else table.masked(crc)
            attributes.encode_shape(entry.shape, tensor.shape)
            index[name.encode()] = entry.SerializeToString()
    (folder / INDEX).write_bytes(table.written(index))


def encoded(strings: Array) -> Encoded:
    lengths = [len(item) for item in strings.flat]
    crc = google_crc32c.value(b"".join(map(_fixed, lengths)))
    rest = b"".join([struct.pack("<I", table.masked(crc)), *strings.flat])
    store = MemoryStore(b"".join([*map(varint, lengths), rest]))
    data = StoredTensor(dtypes.UINT8, (store.size,), store, 0)
    return Encoded(dtypes.STRING, strings.shape, data, _checksum([rest], crc))


def _assembled(name: bytes, dtype: DType, box: Box, parts: Mapping[Box, Tensor]) -> Tensor:
    """A box that is not one of those stored."""

    def overlaps(region: Region) -> Iterator[tuple[Tensor, Region, Region]]:
        """Each part that meets the region, with where that is in the part and in the region."""
        wanted = [(start + cut.start, start + cut.stop) for (start, _), cut in zip(box, region, strict=True)]
        for place, part in parts.items():
            axes = zip(wanted, place, strict=True)
            met = [(max(low, start), min(high, start + size), start, low) for (low, high), (start, size) in axes]
            if all(low < high for low, high, _, _ in met):
                source = tuple(slice(low - start, high - start) for low, high, start, _ in met)
                yield part, source, tuple(slice(low - first, high - first) for low, high, _, first in met)

    def compute(region: Region) -> Array:
        result = np.zeros([cut.stop - cut.start for cut in region], dtype.numpy)
        for part, source, target in overlaps(region):
            result[target] = part.region(source)
        return result

    shape = [length for _, length in box]
    whole = tuple(slice(0, length) for length in shape)
    covered = sum(math.prod(cut.stop - cut.start for cut in source) for _, source, _ in overlaps(whole))
    if covered != math.prod(shape) or dtype.kind in ("string", "handle"):  # Nor can TensorFlow join those.
        raise ModelError(f"the parts of {_shown(name)} in its checkpoint can't be put together")
    return deferred(dtype, shape, compute, [])


def _box(name: bytes, shape: Sequence[int], spec: bytes) -> Box:
    *sizes, extents = spec.split(b" ")
    cuts = [re.fullmatch(rb"-|(\d{1,18}),(\d{1,18})", cut) for cut in extents.split(b":")]
    if not spec:
        return tuple((0, size) for size in shape)
    if sizes != [b"%d" % size for size in shape] or len(cuts) != len(shape) or None in cuts:
        raise ModelError(f"{_shown(name)} has the shape {list(shape)} in its checkpoint, and is read as {_shown(spec)}")
    return tuple((int(cut[1] or 0), int(cut[2] or size)) for cut, size in zip(filter(None, cuts), shape, strict=True))


def _part_key(name: bytes, extents: Sequence[tuple[int, int]]) -> bytes:
    """The name, the rank and the extents, each in a code whose bytes sort as the values do."""

    def signed(number: int) -> bytes:
        width = max(number, ~number).bit_length() // 7 + 1
        return (number % (1 << 8 * width) ^ ((1 << width) - 1) << 7 * width).to_bytes(width)

    escaped = re.sub(b"[\0\xff]", lambda found: found[0] + bytes([found[0][0] ^ 0xFF]), name)
    rank = bytes([1, len(extents) % 256]) if extents else b"\0"
    return b"\0" + escaped + b"\0\1" + rank + b"".join(signed(number) for extent in extents for number in extent)


def _shape(entry: Proto) -> tuple[int, ...]:
    shape = tuple(dim.size for dim in entry.shape.dim)
    if len(shape) > MAX_RANK or min(shape, default=0) < 0 or math.prod(filter(None, shape)) >> 58:
        raise DecodeError("an impossible shape")
    return shape


def _shard_name(shard: int, count: int) -> str:
    return f"{PREFIX}.data-{shard:05}-of-{count:05}"


def _checksum(chunks: Iterable[bytes | memoryview], crc: int = 0) -> int:
    return table.masked(reduce(google_crc32c.extend, chunks, crc))


def _fixed(length: int) -> bytes:
    return length.to_bytes(8 if length >> 32 else 4, "little")


def _shown(key: bytes) -> str:
    return repr(key.lstrip(b"\0").partition(b"\0")[0].decode(errors="replace")[:200])
