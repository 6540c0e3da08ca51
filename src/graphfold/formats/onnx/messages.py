"""A ModelProto in memory, whose initializers are borrowed on the way in and filled in one by one on the way out.

So no serialized copy of the weights is ever made, and protobuf's limit of 2 GB does not apply.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from graphfold.formats.payloads import STUB_BYTES, Payloads, joined
from graphfold.formats.stores import FieldStore
from graphfold.ir import dtypes
from graphfold.ir.tensor import StoredTensor, Tensor


def skeleton(model: Any, payloads: Payloads) -> bytes:
    """The model serialized, with stubs for the large initializers of its main graph."""
    if len(UnknownFieldSet(model)) or len(UnknownFieldSet(model.graph)) or not model.HasField("graph"):
        return model.SerializeToString()  # type: ignore[no-any-return]  # Only a whole copy keeps unknown fields.
    copy, latest = type(model)(), dict[FieldStore, bytes]()
    _copy_fields(copy, model, but="graph")
    _copy_fields(copy.graph, model.graph, but="initializer")
    for tensor in model.graph.initializer:
        if math.prod(tensor.dims) < STUB_BYTES or not tensor.HasField("raw_data") or len(UnknownFieldSet(tensor)):
            copy.graph.initializer.append(tensor)
        else:
            store = FieldStore(partial(getattr, tensor, "raw_data"), latest)
            stand_in = copy.graph.initializer.add()
            _copy_fields(stand_in, tensor, but="raw_data")
            stand_in.raw_data = payloads.stub(StoredTensor(dtypes.UINT8, (store.size,), store, 0))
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
            proto.raw_data = _content(tensor)
    return model


def _content(tensor: Tensor) -> bytes:
    if isinstance(tensor, StoredTensor) and isinstance(tensor.store, FieldStore) and tensor.nbytes == tensor.store.size:
        return tensor.store.fetch()
    return joined([tensor])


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
