"""Prints what ops cost in ONNX Runtime with their channels first and last, in nanoseconds per byte.

These are the figures behind `graphfold/passes/layout/charges.py`: python -m benchmarks.layout_rates
"""

import time

import numpy as np
import onnx.parser
import onnxruntime

IMAGES = [(3, 256), (16, 128), (96, 56)]
"""Channels, and pixels on a side."""
REPEATS = 15


def rate(body, shape, **constants):
    header = '<ir_version: 10, opset_import: ["": 20]>'
    model = onnx.parser.parse_model(f"{header} g (float{list(shape)} x) => (float[?] y) {{ {body} }}")
    model.graph.output[0].type.tensor_type.ClearField("shape")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items())
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    x, times = np.random.default_rng(0).random(shape, np.float32), []
    for _ in range(REPEATS):
        start = time.thread_time_ns()
        (y,) = session.run(None, {"x": x})
        times.append(time.thread_time_ns() - start)
    return min(times) / max(x.nbytes, y.nbytes)


def layer_norm(ones, shape, axis):
    """The op itself works only on the last axis. On another it has to be spelt out."""
    if axis == 3:
        return "y = LayerNormalization (x, k, k)", {"k": ones}
    body = """m = ReduceMean (x, a)  d = Sub (x, m)  q = Mul (d, d)  v = ReduceMean (q, a)  w = Add (v, e)
        s = Sqrt (w)  n = Div (d, s)  p = Mul (n, k)  y = Add (p, k)"""
    return body, {"a": [axis], "e": np.float32(1e-5), "k": ones.reshape(shape)}


def rates(channels, side, axis):
    """With the channels on this axis."""
    space = [other for other in (1, 2, 3) if other != axis]

    def per_axis(on_batch, on_channels, on_space):
        return [on_batch, *(on_channels if other == axis else on_space for other in (1, 2, 3))]

    shape, ones = per_axis(1, channels, side), np.ones(channels, np.float32)
    calls = {
        "Transpose, one axis": (f"y = Transpose <perm={[0, 2, 3, 1] if axis == 1 else [0, 3, 1, 2]}> (x)", {}),
        "Transpose, scattering": ("y = Transpose <perm=[0,3,2,1]> (x)", {}),
        "Add per channel": ("y = Add (x, k)", {"k": ones.reshape(per_axis(1, channels, 1))}),
        "Softmax of channels": (f"y = Softmax <axis={axis}> (x)", {}),
        "ReduceMean of channels": ("y = ReduceMean (x, k)", {"k": [axis]}),
        "ReduceMean of pixels": ("y = ReduceMean (x, k)", {"k": space}),
        "Concat of channels": (f"y = Concat <axis={axis}> (x, x)", {}),
        "Pad of channels": ("y = Pad (x, k)", {"k": per_axis(0, 1, 0) * 2}),
        "Gather of channels": (f"y = Gather <axis={axis}> (x, k)", {"k": np.arange(channels)}),
        "Quantize per channel": (f"q = QuantizeLinear <axis={axis}> (x, k)  y = Cast <to=1> (q)", {"k": ones}),
        "Resize, linear": ('y = Resize <mode="linear"> (x, "", k)', {"k": np.float32(per_axis(1, 1, 2))}),
        "LayerNorm of channels": layer_norm(ones, per_axis(1, channels, 1), axis),
    }
    return {name: rate(body, shape, **constants) for name, (body, constants) in calls.items()}


def main():
    columns = {
        f"{channels} {'first' if axis == 1 else 'last'}": rates(channels, side, axis)
        for channels, side in IMAGES
        for axis in (1, 3)
    }
    print(f"{'channels':24}", *(f"{title:>9}" for title in columns))
    for name in next(iter(columns.values())):
        print(f"{name:24}", *(f"{column[name]:9.2f}" for column in columns.values()))


if __name__ == "__main__":
    main()
