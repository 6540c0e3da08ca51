"""TensorFlow's messages, from TensorBoard's copy of them: TensorFlow itself takes seconds to import."""

from typing import Any

from graphfold.errors import ModelError

try:
    from tensorboard.compat.proto import graph_pb2, tensor_pb2
except ImportError as error:
    raise ModelError("a TensorFlow graph needs an extra: pip install 'graphfold[graphdef]'") from error

type Proto = Any
"""One of those messages, which come without type annotations."""

GraphDef = graph_pb2.GraphDef
PAYLOAD_FIELDS = [tensor_pb2.TensorProto.DESCRIPTOR.fields_by_name["tensor_content"]]
