"""ONNX graphs in the text syntax, optimized and run before and after in ONNX Runtime."""

from collections import Counter

import numpy as np
import onnx
import onnx.parser

import graphfold
from support.compare import assert_same, keeps_zero_signs, random_array


def parse(text, opset=18, ir_version=10, **constants):
    """A model from `g (inputs) => (outputs) { nodes }`. Keywords add initializers; Python floats are float32."""
    header = "" if text.lstrip().startswith("<") else f'<ir_version: {ir_version}, opset_import: ["": {opset}]>'
    model = onnx.parser.parse_model(header + text)
    for name, content in constants.items():
        array = np.asarray(content)
        if array.dtype == np.float64 and not isinstance(content, np.ndarray | np.generic):
            array = array.astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def weights(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def session(model):
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def nodes(model):
    """Every node but the constants, those of subgraphs and functions too."""
    pending = [model.graph, *model.functions]
    for graph in pending:
        for node in graph.node:
            for attribute in node.attribute:
                pending += [attribute.g] if attribute.HasField("g") else attribute.graphs
            if node.op_type != "Constant":
                yield node


def ops(model):
    """The sorted op types, as in "Add Relu Relu"."""
    return " ".join(sorted(node.op_type for node in nodes(model)))


def counts(model):
    return Counter(node.op_type for node in nodes(model))


def make_feed(model, sizes, given, default_size):
    rng, feed = np.random.default_rng(0), {}
    defaults = {tensor.name for tensor in model.graph.initializer}
    for info in model.graph.input:
        declared = info.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
        if info.name in given:
            feed[info.name] = np.asarray(given[info.name], dtype)
        elif info.name not in defaults:
            shape = [
                dim.dim_value if dim.HasField("dim_value") else sizes.get(dim.dim_param, default_size)
                for dim in declared.shape.dim
            ]
            feed[info.name] = random_array(rng, dtype, shape)
    return feed


def check(model, *, sizes=None, feeds=({},), **options):
    """Optimize the model or text, and return the result once it has proved valid, equal and settled.

    Both run on each of `feeds`, filled up with random inputs, at each of `sizes` (by default with
    every dynamic dim 3, then 1).
    """
    model = parse(model) if isinstance(model, str) else model
    options.setdefault("target", "onnxruntime")
    result = graphfold.optimize(model, **options)
    onnx.checker.check_model(result)
    assert [info.name for info in result.graph.output] == [info.name for info in model.graph.output]
    before, after, bound = session(model), session(result), options.pop("bind", {})
    for named, default_size in [(named, 2) for named in sizes] if sizes else [({}, 3), ({}, 1)]:
        for given in feeds:
            feed = make_feed(model, named, given | bound, default_size)
            found = after.run(None, {name: array for name, array in feed.items() if name not in bound})
            for info, want, got in zip(model.graph.output, before.run(None, feed), found, strict=True):
                assert_same(want, got, info.name, zero_signs=keeps_zero_signs(counts(model)))
    assert graphfold.optimize(result, **options) == result, "a second run found more to do"
    return result


def assert_stays(model, **arguments):
    """A guard holds: the ops are those that there were."""
    model = parse(model) if isinstance(model, str) else model
    assert ops(check(model, **arguments)) == ops(model)
