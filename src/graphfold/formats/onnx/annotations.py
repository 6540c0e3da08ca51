"""The types that a written model declares: the file's own, corrected by what was inferred.

No dim gets a name that the file did not have, and no inner tensor gains one. ONNX Runtime acts on names: it shares
buffers by them, and fuses Add and LayerNormalization, into a slower kernel, where both addends have the same ones.
So a model with that pair loses the names of its inner tensors too.
"""

from graphfold.formats.onnx.schema import pb
from graphfold.ir.dims import Dim, Shape
from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Input, Model, Node, Value
from graphfold.ops.families.elementwise import Add
from graphfold.ops.families.fused import LayerNorm
from graphfold.ops.onnx.types import CODES

_FRAMING_BYTES = 12
"""At most this many bytes of tags and lengths go with an annotation's name and type."""


class Annotator:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._sizes: dict[str, Dim] = {}
        """The one size that each name stands for."""
        for value in model.graph.inputs:
            for size in value.shape or ():
                if not isinstance(size, int) and size.label:
                    self._sizes.setdefault(size.label, size)
        self._is_specialized = _is_specialized(model)
        self._keeps_names = not any(isinstance(node, LayerNorm) and node.x.made_by(Add) for node in model.graph.nodes)
        self._types: dict[tuple[DType, Shape | None], pb.TypeProto] = {}
        self._undeclared: list[tuple[pb.GraphProto, str, Value]] = []

    def describe_inner(self, graph: pb.GraphProto, name: str, value: Value, old: pb.ValueInfoProto | None) -> None:
        """The type behind an unknown op is the file's word, which nobody could infer again."""
        if old is not None or (value.dtype in CODES and type(value.producer) is Node):
            self.describe(graph.value_info.add(), name, value, old)
        elif value.dtype in CODES:
            self._undeclared.append((graph, name, value))

    def describe_the_rest(self, room: int) -> None:
        """Annotate the inner tensors that the file did not, if all of them fit in this many bytes."""
        for _, name, value in self._undeclared:
            room -= len(name.encode()) + self._inferred(value).ByteSize() + _FRAMING_BYTES
            if room < 0:
                return
        for graph, name, value in self._undeclared:
            graph.value_info.add(name=name, type=self._inferred(value))

    def describe(self, info: pb.ValueInfoProto, name: str, value: Value, old: pb.ValueInfoProto | None) -> None:
        """For a value inside the model. Its old annotation may be stale, and is corrected but not added to."""
        if old is not None:
            info.CopyFrom(old)
        info.name = name
        if value.dtype not in CODES:
            return
        declared, shape = info.type.tensor_type, value.shape or ()
        if old is not None and value.shape is None:
            if declared.elem_type:
                declared.elem_type = CODES[value.dtype]
            return
        if not declared.elem_type or (declared.HasField("shape") and len(declared.shape.dim) != len(shape)):
            info.type.CopyFrom(self._inferred(value))
            return
        declared.elem_type = CODES[value.dtype]
        for dim, size in zip(declared.shape.dim, shape, strict=False):
            if isinstance(size, int) and dim.WhichOneof("value"):
                dim.dim_value = size
            elif not (dim.dim_param and self._keeps_names) or self._sizes.setdefault(dim.dim_param, size) != size:
                dim.ClearField("value")

    def describe_interface(
        self, info: pb.ValueInfoProto, name: str, value: Value, old: pb.ValueInfoProto | None
    ) -> None:
        """For an input or output of the model, whose declaration changes only where it says nothing or is wrong."""
        if old is None:
            self.describe(info, name, value, old)
        else:
            info.CopyFrom(old)
            info.name = name
            if value.dtype in CODES and value.producer.edited and isinstance(value.producer, Input):
                info.type.tensor_type.elem_type = CODES[value.dtype]
            if sizes := old.type.tensor_type.shape.dim:
                del info.type.tensor_type.shape.dim[:]
                info.type.tensor_type.shape.dim.extend(self._model.redeclared(name, sizes, type(sizes[0])()))
        if value.shape is None or not info.type.HasField("tensor_type"):
            return
        declared = info.type.tensor_type.shape
        if len(declared.dim) != len(value.shape) or not value.shape:
            declared.Clear()
            declared.dim.extend(pb.TensorShapeProto.Dimension() for _ in value.shape)
        for dim, size in zip(declared.dim, value.shape, strict=True):
            if isinstance(size, int):
                if self._is_specialized or not dim.dim_param:
                    dim.dim_value = size
            elif size.label and (isinstance(value.producer, Input) or not dim.dim_param):
                dim.dim_param = size.label

    def _inferred(self, value: Value) -> pb.TypeProto:
        assert value.dtype is not None
        key = value.dtype, value.shape
        if key not in self._types:
            self._types[key] = pb.TypeProto(tensor_type={"elem_type": CODES[value.dtype]})
            if value.shape is not None:
                dims = [{"dim_value": size} if isinstance(size, int) else {} for size in value.shape]
                self._types[key].tensor_type.shape.CopyFrom(pb.TensorShapeProto(dim=dims))
        return self._types[key]


def _is_specialized(model: Model) -> bool:
    """Whether the user has bound an input or fixed a size. Only then does a number take the place of a name."""
    source = model.source.graph
    inputs = {model.old_names.get(value.name or "", value.name): value for value in model.graph.inputs}
    constants = {tensor.name for tensor in source.initializer}
    for info in source.input:
        if info.name in inputs:
            fixed = sum(isinstance(size, int) for size in inputs[info.name].shape or ())
            if fixed > sum(dim.HasField("dim_value") and dim.dim_value >= 0 for dim in info.type.tensor_type.shape.dim):
                return True
        elif info.name not in constants:
            return True
    return False
