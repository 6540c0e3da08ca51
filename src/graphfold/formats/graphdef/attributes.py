"""AttrValue to a plain setting and back."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from graphfold.formats.graphdef import tensors
from graphfold.formats.graphdef.schema import Proto
from graphfold.formats.payloads import Payloads
from graphfold.ir.dtypes import DType
from graphfold.ir.tensor import Tensor
from graphfold.ops.graphdef.types import CODES, DTYPES, Callees, ShapeAttr, Undecoded

COLOCATION = "_class"
RECORDED_SHAPES = "_output_shapes"
HINTS = (COLOCATION, RECORDED_SHAPES)
"""They say nothing of what a node computes and go stale, so they stay in its source for the writer to update."""


def decode(proto: Proto, payloads: Payloads, owner: str) -> Any:
    kind = proto.WhichOneof("value")
    setting: Any = None
    if kind == "type":
        setting = DTYPES.get(proto.type)
    elif kind == "tensor":
        setting = tensors.read(proto.tensor, payloads, owner)
    elif kind == "list":
        setting = _decode_list(proto)
    elif kind == "func":
        setting = Callees(_bytes(proto), mentioned_functions(proto), [proto.func.name])
    elif kind == "shape":
        return decode_shape(proto.shape)
    elif kind == "s":
        return _text(proto.s)
    elif kind in ("i", "f", "b"):
        return getattr(proto, kind)
    return Undecoded(_bytes(proto), mentioned_functions(proto)) if setting is None else setting


def _decode_list(proto: Proto) -> Any:
    fields = proto.list.ListFields()
    if len(fields) != 1:
        return None if fields else ()
    field, items = fields[0]
    match field.name:
        case "i" | "f" | "b":
            return tuple(items)
        case "s":
            return tuple(map(_text, items))
        case "shape":
            return tuple(map(decode_shape, items))
        case "type" if all(code in DTYPES for code in items):
            return tuple([DTYPES[code] for code in items])
        case "func":
            return Callees(_bytes(proto), mentioned_functions(proto), [item.name for item in items])
    return None


def decode_shape(proto: Proto) -> ShapeAttr | None:
    return None if proto.unknown_rank else ShapeAttr([dim.size for dim in proto.dim])


def mentioned_functions(proto: Proto) -> list[str]:
    return [function.name for function in functions_in(proto)]


def functions_in(proto: Proto) -> Iterator[Proto]:
    """A function may be given other functions as its own attributes."""
    pending = [proto]
    for value in pending:
        for function in [value.func] if value.HasField("func") else value.list.func:
            yield function
            pending += [function.attr[name] for name in sorted(function.attr)]


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _bytes(proto: Proto) -> bytes:
    data: bytes = proto.SerializeToString(deterministic=True)
    return data


def encode(proto: Proto, setting: Any, payloads: Payloads) -> None:
    if isinstance(setting, Undecoded):
        proto.MergeFromString(setting.data)
    elif isinstance(setting, Tensor):
        tensors.write(proto.tensor, setting, payloads)
    elif _is_shape(setting):
        encode_shape(proto.shape, setting)
    elif isinstance(setting, (tuple, list)):
        proto.list.SetInParent()
        for item in setting:
            if _is_shape(item):
                encode_shape(proto.list.shape.add(), item)
            else:
                field, content = _plain(item)
                getattr(proto.list, field).append(content)
    else:
        setattr(proto, *_plain(setting))


def _is_shape(setting: Any) -> bool:
    return setting is None or isinstance(setting, ShapeAttr)


def _plain(setting: Any) -> tuple[str, Any]:
    if isinstance(setting, DType):
        return "type", CODES[setting]
    if isinstance(setting, str):
        return "s", setting.encode(errors="surrogateescape")
    if isinstance(setting, (bool, np.bool_)):
        return "b", bool(setting)
    return ("i", int(setting)) if isinstance(setting, Integral) else ("f", float(setting))


def encode_shape(proto: Proto, shape: tuple[Any, ...] | None) -> None:
    """Any size that is not a number is written as unknown."""
    proto.Clear()
    proto.SetInParent()
    if shape is None:
        proto.unknown_rank = True
    for size in shape or ():
        proto.dim.add(size=size if isinstance(size, int) else -1)
