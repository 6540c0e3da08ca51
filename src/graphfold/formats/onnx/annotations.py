"""The types that a written model declares: what was inferred, and the file's own word where nothing was."""

from collections import Counter
from collections.abc import Sequence

from graphfold.formats.document import Namespace
from graphfold.formats.onnx.schema import pb
from graphfold.ir.dims import Expr, Shape
from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Input, Model, Value
from graphfold.ops.onnx.types import CODES

_LONGEST_NAME = 24


class Annotator:
    def __init__(self, model: Model) -> None:
        self._relaid = model.relaid
        self._labels = Counter(symbol.label for symbol in model.space.atoms)
        self._names: dict[Expr, str | None] = {}
        self._taken = Namespace(label for label in self._labels if label)
        self._types: dict[tuple[DType, Shape | None], pb.TypeProto] = {}

    def inferred(self, value: Value) -> pb.TypeProto | None:
        if value.dtype is None or value.dtype not in CODES:
            return None
        key = value.dtype, value.shape
        if key not in self._types:
            self._types[key] = self._tensor_type(*key)
        return self._types[key]

    def describe(self, info: pb.ValueInfoProto, name: str, value: Value, old: pb.ValueInfoProto | None) -> None:
        """For a value inside the model, whose old annotation may be stale."""
        if old is not None:
            info.CopyFrom(old)
        info.name = name
        if (inferred := self.inferred(value)) is not None and (old is None or value.shape is not None):
            info.type.CopyFrom(inferred)

    def describe_interface(
        self, info: pb.ValueInfoProto, name: str, value: Value, old: pb.ValueInfoProto | None
    ) -> None:
        """For an input or output of the model, whose declaration changes only where it says less or is wrong."""
        if old is not None and name in self._relaid:
            old = _permuted(old, self._relaid[name])
        if old is None or value.shape is None:
            self.describe(info, name, value, old)
            return
        info.CopyFrom(old)
        declared = info.type.tensor_type.shape if old.type.HasField("tensor_type") else None
        if declared is None:
            return
        if len(declared.dim) != len(value.shape) or not value.shape:
            declared.Clear()
            declared.dim.extend(pb.TensorShapeProto.Dimension() for _ in value.shape)
        for dim, size in zip(declared.dim, value.shape, strict=True):
            if isinstance(size, int):
                dim.dim_value = size
            elif size.label and (isinstance(value.producer, Input) or not dim.dim_param):
                dim.dim_param = size.label

    def _tensor_type(self, dtype: DType, shape: Shape | None) -> pb.TypeProto:
        proto = pb.TypeProto()
        proto.tensor_type.elem_type = CODES[dtype]
        if shape is not None:
            proto.tensor_type.shape.SetInParent()
            for size in shape:
                if isinstance(size, int):
                    proto.tensor_type.shape.dim.add(dim_value=size)
                else:
                    proto.tensor_type.shape.dim.add(dim_param=self._name(size))
        return proto

    def _name(self, size: Expr) -> str | None:
        """Sizes have one name only if they are proved equal, whatever the inputs call them.

        ONNX Runtime shares a buffer between tensors whose dims have the same names, and fails if they differ.
        A size that can't be spelt from those of the inputs has no name.
        """
        if size.label and self._labels[size.label] == 1:
            return size.label
        if size not in self._names:
            is_readable = len(spelt := repr(size)) <= _LONGEST_NAME and "?" not in spelt
            self._names[size] = self._taken.claim(spelt) if is_readable else None
        return self._names[size]


def _permuted(old: pb.ValueInfoProto, perm: Sequence[int]) -> pb.ValueInfoProto:
    new, sizes = pb.ValueInfoProto(), old.type.tensor_type.shape.dim
    new.CopyFrom(old)
    if len(sizes) == len(perm):
        for dim, axis in zip(new.type.tensor_type.shape.dim, perm, strict=True):
            dim.CopyFrom(sizes[axis])
    return new
