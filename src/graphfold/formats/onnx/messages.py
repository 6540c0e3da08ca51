"""A ModelProto in memory, whose initializers are borrowed on the way in and filled in one by one on the way out.

So no serialized copy of the weights is ever made, and protobuf's limit of 2 GB does not apply.
"""

import math
from typing import Any

from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from graphfold.formats.payloads import STUB_BYTES, Payloads, joined
from graphfold.ir import dtypes
from graphfold.ir.tensor import StoredTensor, Tensor, pack

_HEAD_BYTES = 1024


class _FieldStore:
    """The elements of one of the caller's tensors. Protobuf copies them whole on each access, so few are kept."""

    def __init__(self, proto: Any, data: bytes, latest: dict[_FieldStore, bytes]) -> None:
        """Stores that share `latest` keep one copy among them, of the tensor that is being read in pieces."""
        self.proto, self.size = proto, len(data)
        self._head, self._latest = data[:_HEAD_BYTES], latest

    def read(self, offset: int, length: int) -> memoryview:
        data = self._head if offset + length <= len(self._head) else self._latest.get(self)
        if data is None:
            self._latest.clear()
            data = self._latest[self] = self.proto.raw_data
        return memoryview(data)[offset : offset + length]


def skeleton(model: Any, payloads: Payloads) -> bytes:
    """The model serialized, with stubs for the large initializers of its main graph."""
    if len(UnknownFieldSet(model)) or len(UnknownFieldSet(model.graph)) or not model.HasField("graph"):
        return model.SerializeToString()  # type: ignore[no-any-return]  # Only a whole copy keeps unknown fields.
    copy, latest = type(model)(), dict[_FieldStore, bytes]()
    _copy_fields(copy, model, but="graph")
    _copy_fields(copy.graph, model.graph, but="initializer")
    initializers = copy.graph.initializer
    for tensor in model.graph.initializer:
        if math.prod(tensor.dims) < STUB_BYTES or not tensor.HasField("raw_data") or len(UnknownFieldSet(tensor)):
            initializers.append(tensor)
        else:
            fields = {field.name: content for field, content in tensor.ListFields()}
            store = _FieldStore(tensor, fields["raw_data"], latest)
            fields["raw_data"] = payloads.stub(StoredTensor(dtypes.UINT8, (store.size,), store, 0))
            initializers.add(**fields)
    return copy.SerializeToString()  # type: ignore[no-any-return]


def filled(written: Any, payloads: Payloads, kind: Any) -> Any:
    """A message of this class, from a written model whose large tensors are stubs."""
    tensors = [payloads.find(proto.raw_data) for proto in written.graph.initializer]
    for proto, tensor in zip(written.graph.initializer, tensors, strict=True):
        if tensor is not None:
            proto.ClearField("raw_data")
    model = kind.FromString(joined(payloads.serialize(written)))
    for proto, tensor in zip(model.graph.initializer, tensors, strict=True):
        if tensor is not None:
            _fill(proto, tensor)
    return model


def _fill(proto: Any, tensor: Tensor) -> None:
    store = tensor.store if isinstance(tensor, StoredTensor) else None
    if isinstance(store, _FieldStore) and tensor.nbytes == store.size and _header(store.proto) == _header(proto):
        proto.CopyFrom(store.proto)  # One copy, where going through bytes takes two.
    else:
        proto.raw_data = pack(tensor.array(), tensor.dtype).tobytes()


def _header(proto: Any) -> tuple[object, ...]:
    return proto.name, proto.data_type, proto.dims[:]


def _copy_fields(copy: Any, source: Any, *, but: str) -> None:
    copy.SetInParent()
    for field in source.DESCRIPTOR.fields:
        if field.name == but or (field.has_presence and not source.HasField(field.name)):
            continue
        content = getattr(source, field.name)
        if isinstance(content, Message) or not field.has_presence:
            getattr(copy, field.name).MergeFrom(content)
        else:
            setattr(copy, field.name, content)
