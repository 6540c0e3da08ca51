"""Writes one network in either format, with the detours that exporters and converters leave in it."""

import itertools

import numpy as np
import onnx
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.types_pb2 import DT_FLOAT, DT_INT32

TO_NCHW, TO_NHWC = [0, 3, 1, 2], [0, 2, 3, 1]


class Builder:
    """Values are names. The only input is `x` and the only output is `y`."""

    def __init__(self):
        self.names = (f"n{number}" for number in itertools.count())
        self.random = np.random.default_rng(0)

    def weight(self, *shape):
        return self.constant((self.random.random(shape, np.float32) - 0.5) / np.float32(np.sqrt(max(shape))))

    def positive(self, *shape):
        return self.constant(self.random.random(shape, np.float32) + 0.5)

    def ints(self, content):
        return self.constant(np.array(content, self.index_type))

    def batch_norm(self, x, channels):
        operands = self.positive(channels), self.weight(channels), self.weight(channels), self.positive(channels)
        return self.normalize(x, *operands)


class OnnxBuilder(Builder):
    suffix = ".onnx"
    index_type = np.int64
    channel_axis, to_native, from_native = 3, TO_NCHW, TO_NHWC
    """As converted from a framework that has its channels last."""

    def __init__(self):
        super().__init__()
        self.model = onnx.ModelProto(ir_version=8, opset_import=[{"version": 17}], graph={"name": "benchmark"})

    def input(self, *shape):
        self.model.graph.input.append(onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape))
        return "x"

    def constant(self, array):
        self.model.graph.initializer.append(onnx.numpy_helper.from_array(array, name := next(self.names)))
        return name

    def op(self, op_type, *inputs, name=None, **attrs):
        name = name or next(self.names)
        self.model.graph.node.append(onnx.helper.make_node(op_type, inputs, [name], name, **attrs))
        return name

    def transpose(self, x, perm):
        return self.op("Transpose", x, perm=perm)

    def reshape_like(self, x, like, tail):
        """To the first two dims of `like`, asked for at run time, and then `tail`."""
        sizes = [self.op("Gather", self.op("Shape", like), self.ints(axis)) for axis in (0, 1)]
        parts = [self.op("Unsqueeze", size, self.ints([0])) for size in sizes]
        return self.op("Reshape", x, self.op("Concat", *parts, self.ints(tail), axis=0))

    def matmul(self, a, b):
        return self.op("MatMul", a, b)

    def mean(self, x):
        return self.op("ReduceMean", x, axes=[-1])

    def conv(self, x, channels):
        return self.op("Conv", x, self.weight(channels, channels, 3, 3), pads=[1] * 4)

    def normalize(self, *operands):
        return self.op("BatchNormalization", *operands)

    def finish(self, y):
        self.op("Identity", y, name="y")
        self.model.graph.output.add(name="y").type.CopyFrom(self.model.graph.input[0].type)
        return self.model


class GraphDefBuilder(Builder):
    suffix = ".pb"
    index_type = np.int32
    channel_axis, to_native, from_native = 1, TO_NHWC, TO_NCHW
    """As converted from a framework that has its channels first."""

    def __init__(self):
        super().__init__()
        self.graph = GraphDef(versions={"producer": 1395})

    def input(self, *shape):
        dims = [{"size": size if isinstance(size, int) else -1} for size in shape]
        return self._node("Placeholder", name="x", dtype={"type": DT_FLOAT}, shape={"shape": {"dim": dims}})

    def constant(self, array):
        dtype = DT_FLOAT if array.dtype == np.float32 else DT_INT32
        shape = {"dim": [{"size": size} for size in array.shape]}
        tensor = {"dtype": dtype, "tensor_shape": shape, "tensor_content": array.tobytes()}
        return self._node("Const", dtype={"type": dtype}, value={"tensor": tensor})

    def op(self, op_type, *inputs, dtype=DT_FLOAT, **attrs):
        return self._node({"Add": "AddV2", "Div": "RealDiv"}.get(op_type, op_type), *inputs, T={"type": dtype}, **attrs)

    def _node(self, op_type, *inputs, name=None, **attrs):
        return self.graph.node.add(name=name or next(self.names), op=op_type, input=inputs, attr=attrs).name

    def transpose(self, x, perm):
        return self.op("Transpose", x, self.ints(perm))

    def reshape_like(self, x, like, tail):
        attrs = {"dtype": DT_INT32, "Index": {"type": DT_INT32}, "shrink_axis_mask": {"i": 1}}
        cuts = [[self.ints([bound]) for bound in (axis, axis + 1, 1)] for axis in (0, 1)]
        sizes = [self.op("StridedSlice", self.op("Shape", like), *cut, **attrs) for cut in cuts]
        return self.op(
            "Reshape", x, self.op("Pack", *sizes, *map(self.ints, tail), dtype=DT_INT32, N={"i": 2 + len(tail)})
        )

    def matmul(self, a, b):
        return self.op("BatchMatMulV2", a, b)

    def mean(self, x):
        return self.op("Mean", x, self.ints([-1]), keep_dims={"b": True})

    def conv(self, x, channels):
        filters = self.weight(3, 3, channels, channels)
        return self.op("Conv2D", x, filters, strides={"list": {"i": [1] * 4}}, padding={"s": b"SAME"})

    def normalize(self, *operands):
        return self.op("FusedBatchNormV3", *operands, U={"type": DT_FLOAT}, is_training={"b": False})

    def finish(self, y):
        self.op("Identity", y, name="y")
        return self.graph
