"""The messages of a SavedModel. TensorBoard has most, and the few that it lacks are declared here."""

from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from graphfold.formats.graphdef.schema import GraphDef  # First, as it says which extra is missing.

# isort: split
from tensorboard.compat.proto import meta_graph_pb2, node_def_pb2, tensor_shape_pb2, variable_pb2

__all__ = ["AssetFileDef", "BundleEntry", "BundleHeader", "GraphDef", "NodeDef", "SavedModel", "VariableDef"]

_MESSAGES = {
    "SavedModel": ["int64 saved_model_schema_version", "tensorboard.MetaGraphDef[] meta_graphs"],
    "BundleHeader": ["int32 num_shards", "int32 endianness", "tensorboard.VersionDef version"],
    "BundleEntry": [
        *("int32 dtype", "tensorboard.TensorShapeProto shape"),
        *("int32 shard_id", "int64 offset", "int64 size", "fixed32 crc32c", "graphfold.Slice[] slices"),
    ],
    "Slice": ["graphfold.Extent[] extent"],
    "Extent": ["int64 start", "int64 length"],
}
"""Each one's fields, numbered from 1."""


def _declared() -> dict[str, Any]:
    file = FileDescriptorProto(name="graphfold/saved_model.proto", package="graphfold")
    file.dependency.extend(module.DESCRIPTOR.name for module in (meta_graph_pb2, tensor_shape_pb2))
    file.dependency.append(GraphDef().versions.DESCRIPTOR.file.name)
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, (kind, field_name) in enumerate(map(str.split, fields), start=1):
            label = Field.LABEL_REPEATED if kind.endswith("[]") else Field.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=number, label=label)
            if "." in kind:
                field.type, field.type_name = Field.TYPE_MESSAGE, f".{kind.removesuffix('[]')}"
            else:
                field.type = getattr(Field, f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([file], descriptor_pool.Default())


_CLASSES = _declared()
SavedModel: Any = _CLASSES["graphfold.SavedModel"]
BundleHeader: Any = _CLASSES["graphfold.BundleHeader"]
BundleEntry: Any = _CLASSES["graphfold.BundleEntry"]
AssetFileDef = meta_graph_pb2.AssetFileDef
NodeDef = node_def_pb2.NodeDef
VariableDef = variable_pb2.VariableDef
