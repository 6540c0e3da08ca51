"""TensorProto to Tensor and back, wherever the elements are kept."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import Message

from graphfold.errors import ModelError
from graphfold.formats.companions import companion
from graphfold.formats.onnx.schema import pb
from graphfold.formats.payloads import STUB_BYTES, Payloads, Piece, joined, length
from graphfold.formats.stores import FileStore
from graphfold.ir import dtypes
from graphfold.ir.dtypes import DType
from graphfold.ir.tensor import ArrayTensor, StoredTensor, Tensor, pack, unpack
from graphfold.ops.inference import MAX_RANK
from graphfold.ops.onnx.types import CODES, DTYPES

_FIELDS = pb.TensorProto.DESCRIPTOR.fields_by_name
PAYLOAD_FIELDS = [_FIELDS["raw_data"], _FIELDS["float_data"], _FIELDS["double_data"]]
_CONTENT = "raw_data float_data double_data int32_data int64_data uint64_data external_data data_location".split()
_TYPED_LISTS = {
    **dict.fromkeys([dtypes.FLOAT32, dtypes.COMPLEX64], ("float_data", "<f4")),
    **dict.fromkeys([dtypes.FLOAT64, dtypes.COMPLEX128], ("double_data", "<f8")),
    **dict.fromkeys([dtypes.UINT32, dtypes.UINT64], ("uint64_data", "<u8")),
    dtypes.INT64: ("int64_data", "<i8"),
}
_MAX_ELEMENTS = 2**58
_PAGE = 4096
"""Runtimes map large external tensors into memory if they start on a page."""


class TensorReader:
    def __init__(self, payloads: Payloads, origin: Path | None) -> None:
        self.payloads = payloads
        self.origin = origin
        """The model's file, beside which external data is. A message in memory has none."""
        self.stores: dict[str, FileStore] = {}
        """The data files, by their locations."""
        self.external_bytes = 0
        self.external_count = 0

    def read(self, proto: pb.TensorProto) -> Tensor | None:
        """None for a tensor that can only be passed on as it is."""
        dtype, shape = DTYPES.get(proto.data_type), tuple(proto.dims)
        if shape and min(shape) < 0:
            raise ModelError(f"tensor {proto.name!r} has a negative size in its shape {list(shape)}")
        if len(shape) > MAX_RANK or math.prod(size or 1 for size in shape) > _MAX_ELEMENTS:
            raise ModelError(f"tensor {proto.name!r} has more than {MAX_RANK} axes, or sizes that no memory can hold")
        if dtype is None or proto.HasField("segment"):
            return None
        if proto.data_location == pb.TensorProto.EXTERNAL:
            return None if self.origin is None else self._external(proto, dtype, shape, self.origin)
        if dtype is dtypes.STRING:
            _check_length(proto, len(proto.string_data), math.prod(shape), "strings")
            return ArrayTensor(np.array(list(proto.string_data), object).reshape(shape), dtype)
        data = proto.raw_data or _typed_bytes(proto, dtype)
        if (stored := self.payloads.find(data)) is None and len(data) > STUB_BYTES:
            data = joined(self.payloads.restored(data))
        _check_length(proto, len(data) if stored is None else stored.nbytes, dtype.bytes_for(math.prod(shape)), "bytes")
        if isinstance(stored, StoredTensor):
            return StoredTensor(dtype, shape, stored.store, stored.offset)
        return ArrayTensor(unpack(data, dtype, shape), dtype)

    def read_external(self, proto: pb.TensorProto) -> Tensor:
        """The bytes of an external tensor of any type, known here or not."""
        assert self.origin is not None
        stated = {entry.key: entry.value for entry in proto.external_data}.get("length", "")
        tensor = self.read(proto)
        if tensor is None and not (_is_number(stated) and (int(stated) or 0 in proto.dims)):
            raise ModelError(f"tensor {proto.name!r} has external data of an unknown type and length")
        return tensor or self._external(proto, dtypes.UINT8, (int(stated),), self.origin)

    def _external(self, proto: pb.TensorProto, dtype: DType, shape: tuple[int, ...], origin: Path) -> Tensor:
        entries = {entry.key: entry.value for entry in proto.external_data}
        location, nbytes = entries.get("location", ""), dtype.bytes_for(math.prod(shape))
        where = f"tensor {proto.name!r} has its data in {location!r}"
        if not location or not isinstance(location, str) or dtype is dtypes.STRING:
            raise ModelError(f"tensor {proto.name!r} is marked as external, but is of strings or names no file")
        if location not in self.stores:
            self.stores[location] = FileStore(companion(origin, location, where))
        store = self.stores[location]
        offset, stated = entries.get("offset") or "0", entries.get("length") or "0"
        if not (_is_number(offset) and _is_number(stated)):
            raise ModelError(f"{where}, at an offset or with a length that is no number")
        _check_length(proto, int(stated) or nbytes, nbytes, "bytes")  # Runtimes take 0 for no length at all.
        if int(offset) + nbytes > store.size:
            raise ModelError(f"{where}, which is too short")
        self.external_bytes += nbytes
        self.external_count += 1
        tensor = StoredTensor(dtype, shape, store, int(offset))
        # Sizes and axes are asked for often, and each read opens the file.
        return tensor if nbytes >= STUB_BYTES else ArrayTensor(tensor.array(), dtype)


def _is_number(text: str | bytes) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 20


def _typed_bytes(proto: pb.TensorProto, dtype: DType) -> bytes:
    """What `raw_data` would hold. Narrow types keep their bit patterns in a list of int32."""
    field, stored = _TYPED_LISTS.get(dtype, ("int32_data", "<i4"))
    items = np.array(getattr(proto, field), stored)
    if dtype.bits == 6:  # Narrower ones are already packed, a byte to an entry.
        return pack(items.astype(np.uint8), dtype).tobytes()
    return (items if items.dtype.kind == "f" else items.astype(f"<u{max(dtype.bits // 8, 1)}")).tobytes()


def _check_length(proto: pb.TensorProto, found: int, needed: int, unit: str) -> None:
    if found != needed:
        shape = list(proto.dims)
        raise ModelError(f"tensor {proto.name!r} has {found:,} {unit}, but its shape {shape} needs {needed:,}")


def external_tensors(message: Any) -> Iterator[pb.TensorProto]:
    return (tensor for tensor in tensors_in(message) if tensor.data_location == pb.TensorProto.EXTERNAL)


def tensors_in(message: Any) -> Iterator[pb.TensorProto]:
    """Those anywhere in a message, found without knowing what its fields mean."""
    pending = [message]
    while pending:
        message = pending.pop()
        if message.DESCRIPTOR is not pb.TensorProto.DESCRIPTOR:
            for field, content in message.ListFields():
                if field.message_type is not None:
                    pending += [content] if isinstance(content, Message) else content
        else:
            yield message


class TensorWriter:
    def __init__(self, payloads: Payloads, data_file: str | None = None, *, all_external: bool = False) -> None:
        self.payloads = payloads
        self.data_file = data_file
        """The name of the file for external data. Without one, everything goes into the message."""
        self.all_external = all_external
        self.data: list[Piece] = []
        """The content of that file."""
        self.placed: dict[int, pb.TensorProto] = {}
        """The messages that point into it, by their `id`."""
        self._offset = 0

    def write(self, proto: pb.TensorProto, tensor: Tensor, source: pb.TensorProto | None = None) -> None:
        """`source` is the message that this very tensor was read from, if any."""
        if source is None:
            proto.data_type = CODES[tensor.dtype]
            proto.dims.extend(tensor.shape)
        else:
            proto.CopyFrom(source)
        is_external = self._goes_outside(tensor, source)
        if source is not None:
            if not is_external and source.data_location != pb.TensorProto.EXTERNAL:
                return
            for field in _CONTENT:
                proto.ClearField(field)
        if tensor.dtype is dtypes.STRING:
            proto.string_data.extend(tensor.array().ravel().tolist())
        elif is_external:
            self._append(proto, tensor)
        else:
            proto.raw_data = self.payloads.stub(tensor) if tensor.nbytes >= STUB_BYTES else joined([tensor])

    def _goes_outside(self, tensor: Tensor, source: pb.TensorProto | None) -> bool:
        if self.data_file is None or tensor.dtype is dtypes.STRING:
            return False
        if source is not None and source.data_location == pb.TensorProto.EXTERNAL:
            return True
        # Shape inference in runtimes can't read sizes and axes from outside the model.
        may_be_sizes = tensor.dtype is dtypes.INT64 and len(tensor.shape) == 1
        return (source is None or self.all_external) and tensor.nbytes >= STUB_BYTES and not may_be_sizes

    def _append(self, proto: pb.TensorProto, tensor: Tensor) -> None:
        padding = bytes(-self._offset % (_PAGE if tensor.nbytes >= 256 * _PAGE else 16))
        proto.data_location = pb.TensorProto.EXTERNAL
        place = {"location": self.data_file, "offset": self._offset + len(padding), "length": tensor.nbytes}
        for key, setting in place.items():
            proto.external_data.add(key=key, value=str(setting))
        self.data += (padding, tensor)
        self.placed[id(proto)] = proto
        self._offset += length([padding, tensor])
