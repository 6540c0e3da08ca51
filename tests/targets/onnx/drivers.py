"""How each consumer of ONNX is given a model. This file runs in the consumers' environment."""

import subprocess
import sys
from pathlib import Path

import numpy as np


def _in_32_bits(array):
    return np.array(array, np.float32 if array.dtype.kind == "f" else np.int32, order="C")


def opencv5():
    import cv2

    cv2.setNumThreads(1)

    def run(path, feed, outputs):
        net = cv2.dnn.readNetFromONNX(str(path))
        for name, array in feed.items():
            net.setInput(array, name)
        return net.forward(outputs)

    return run


def opencv4():
    sys.path.insert(0, str(Path(sys.prefix, "opencv4")))
    return opencv5()


def openvino():
    import openvino

    core = openvino.Core()
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}

    def run(path, feed, outputs):
        return core.compile_model(path, "CPU", settings)(feed).to_tuple()

    return run


def mnn():
    import _tools  # The converter itself. MNN.tools wraps it in code that reports usage.
    from MNN import expr, nn

    def variable(array):
        kind = expr.float if array.dtype.kind == "f" else expr.int
        return expr.const(_in_32_bits(array), list(array.shape), expr.NCHW, kind)

    def run(path, feed, outputs):
        converted = path.with_suffix(".mnn")
        _tools.mnnconvert(["", "-f", "ONNX", "--modelFile", str(path), "--MNNModel", str(converted), "--bizCode", "t"])
        if not converted.exists():
            raise RuntimeError("not converted")
        runtime = nn.create_runtime_manager(({"backend": 0, "numThread": 1, "precision": "high"},))
        module = nn.load_module_from_file(str(converted), list(feed), outputs, runtime_manager=runtime)
        results = [expr.convert(result, expr.NCHW) for result in module.forward(list(map(variable, feed.values())))]
        return [np.array(result.read()) for result in results]

    return run


def tract():
    import tract

    def run(path, feed, outputs):
        runnable = tract.onnx().load(str(path)).into_model().into_runnable()
        return [result.to_numpy() for result in runnable.run(list(feed.values()))]

    return run


def ncnn():
    """pnnx converts for one shape of each input, whose first axis is a batch of 1 that ncnn leaves out."""
    import ncnn

    pnnx = Path(ncnn.__file__).parents[1] / "pnnx" / "pnnx"

    def described(array):
        return str(list(array.shape)).replace(" ", "") + ("f32" if array.dtype.kind == "f" else "i64")

    def run(path, feed, outputs):
        subprocess.run([pnnx, path, "fp16=0", "inputshape=" + ",".join(map(described, feed.values()))], check=True)
        net = ncnn.Net()
        net.opt.num_threads = 1
        for shortcut in ("fp16_storage", "fp16_packed", "fp16_arithmetic", "bf16_storage"):
            setattr(net.opt, f"use_{shortcut}", False)
        if net.load_param(f"{path.stem}.ncnn.param") or net.load_model(f"{path.stem}.ncnn.bin"):
            raise RuntimeError("converted, but not loaded")
        extractor, arrays = net.create_extractor(), [_in_32_bits(array[0]) for array in feed.values()]
        for index, array in enumerate(arrays):
            extractor.input(f"in{index}", ncnn.Mat(array).clone())
        return [np.array(extractor.extract(f"out{index}")[1]) for index in range(len(outputs))]

    return run
