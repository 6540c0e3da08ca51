"""Tiny ONNX models written as one Python expression: `Pad(Relu(x[1, 3, N, N]), [0, 0, 1, 1] * 2, mode="edge")`.

x[1, 3], y[...], z[...]   inputs of floats; with the same letter, the same input
i[1, 3], j[...]           inputs of integers from 0 to 2
B, N                      dynamic sizes, run as 1 and as 6
w[3, 4], p[3, 4]          random weights, and positive ones
flags[3, 4]               a random constant of bools
1, 0.5, [1, 2], None      constants of int64 and float32, and an input that is left out
outputs=2                 makes an op give a tuple
axes=[1], split=[2, 2]    an attribute or an input, as the opset has it
13: ...                   the opset, which is otherwise 18
"""

import re
from functools import partial

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from support.onnx import weights

SIZES = {"B": 1, "N": 6}


class _Subscripted:
    def __init__(self, function):
        self.function = function

    def __getitem__(self, shape):
        return self.function(shape if isinstance(shape, tuple) else (shape,))


class _Names(dict):
    def __init__(self, opset):
        super().__init__({name: name for name in SIZES}, np=np)
        self.opset = opset
        self.inputs, self.nodes, self.constants = {}, [], []
        self |= {name: TensorProto.DataType.Value(name) for name in ("FLOAT", "DOUBLE", "INT32", "INT64", "BOOL")}
        self |= {name: _Subscripted(partial(self.input, name)) for name in "xyzij"}
        self["w"] = _Subscripted(self.random)
        self["p"] = _Subscripted(lambda shape: np.abs(self.random(shape)) + np.float32(0.5))
        self["flags"] = _Subscripted(lambda shape: self.random(shape) > 0)

    def __missing__(self, op_type):
        return partial(self.node, op_type)

    def random(self, shape):
        return weights(*shape, seed=len(self.constants))

    def input(self, name, shape):
        kind = TensorProto.INT64 if name in "ij" else TensorProto.FLOAT
        return self.inputs.setdefault(name, helper.make_tensor_value_info(name, kind, shape)).name

    def operand(self, given):
        if given is None or isinstance(given, str):
            return given or ""
        array = np.asarray(given)
        is_plain_float = array.dtype == np.float64 and not isinstance(given, np.ndarray | np.generic)
        name = f"k{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array.astype(np.float32) if is_plain_float else array, name))
        return name

    def node(self, op_type, *operands, outputs=0, **attrs):
        slots = [slot.name for slot in onnx.defs.get_schema(op_type, self.opset).inputs]
        operands += tuple(attrs.pop(name) for name in slots[1:2] if name in attrs)
        names = [f"v{len(self.nodes)}_{index}" for index in range(outputs or 1)]
        attrs = {key: numpy_helper.from_array(a) if isinstance(a, np.ndarray) else a for key, a in attrs.items()}
        self.nodes.append(helper.make_node(op_type, list(map(self.operand, operands)), names, **attrs))
        return tuple(names) if outputs else names[0]


def model_of(formula):
    opset, expression = re.fullmatch(r"(?:(\d+): )?(.*)", formula, re.DOTALL).groups("18")
    names = _Names(int(opset))
    results = eval(expression, {}, names)
    outputs = [onnx.ValueInfoProto(name=name) for name in ([results] if isinstance(results, str) else results)]
    graph = helper.make_graph(names.nodes, "g", list(names.inputs.values()), outputs, names.constants)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", int(opset))])
    model = onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True)
    del model.graph.value_info[:]
    for dim in (dim for info in model.graph.output for dim in info.type.tensor_type.shape.dim):
        if dim.HasField("dim_param") and dim.dim_param not in SIZES:
            dim.ClearField("dim_param")
    return model


def behind_layers(model):
    """The model with a batch norm on each input of floats, from which a consumer can tell the axis of the batch."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    for info in model.graph.input:
        declared, name = info.type.tensor_type, info.name
        channels = declared.shape.dim[1].dim_value if len(declared.shape.dim) > 1 else 0
        if channels and declared.elem_type == TensorProto.FLOAT:
            parameters = {f"{name}_{part}": np.full(channels, 0.25 * part, np.float32) for part in range(1, 5)}
            model.graph.initializer.extend(numpy_helper.from_array(a, key) for key, a in parameters.items())
            info.name = f"{name}_given"
            model.graph.node.insert(0, helper.make_node("BatchNormalization", [info.name, *parameters], [name]))
    return model
