"""How each consumer of a GraphDef is run. These functions are called in the consumers' own environment."""

import os
import sys

import numpy as np

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"


def _node_names(outputs):
    return [name.removesuffix(":0") for name in outputs]


def _tensor_names(names):
    return [name if ":" in name else f"{name}:0" for name in names]


def tflite():
    from ai_edge_litert.interpreter import Interpreter
    from tensorflow.compat.v1 import lite

    def run(path, feed, outputs):
        """Without arrays to feed, it gives the ops that the converter wrote."""
        converted = lite.TFLiteConverter.from_frozen_graph(str(path), list(feed), _node_names(outputs)).convert()
        model = Interpreter(model_content=converted, num_threads=1)
        if all(array is None for array in feed.values()):
            return [details["op_name"] for details in model._get_ops_details()]
        slots = [details["index"] for details in model.get_input_details()]
        for slot, array in zip(slots, feed.values(), strict=True):
            model.resize_tensor_input(slot, array.shape)
        model.allocate_tensors()
        for slot, array in zip(slots, feed.values(), strict=True):
            model.set_tensor(slot, array)
        model.invoke()
        return [model.get_tensor(details["index"]) for details in model.get_output_details()]

    return run


def tf2onnx():
    import onnxruntime
    from tensorflow.compat.v1 import GraphDef
    from tf2onnx import convert

    def run(path, feed, outputs):
        inputs, outputs = _tensor_names(feed), _tensor_names(outputs)
        graph = GraphDef.FromString(path.read_bytes())
        model = convert.from_graph_def(graph, input_names=inputs, output_names=outputs, opset=17)[0]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        return session.run(outputs, dict(zip(inputs, feed.values(), strict=True)))

    return run


def opencv4():
    sys.path.insert(0, f"{sys.prefix}/opencv4")
    import cv2

    cv2.setNumThreads(1)

    def run(path, feed, outputs):
        """OpenCV holds every image with its channels first, and does not know the name of an Identity."""
        net = cv2.dnn.readNetFromTensorflow(str(path))
        for name, array in feed.items():
            net.setInput(np.ascontiguousarray(np.moveaxis(array, 3, 1) if array.ndim == 4 else array), name)
        found = net.forward(_node_names(outputs)) if len(outputs) > 1 else [net.forward()]
        return [np.moveaxis(array, 1, 3) if array.ndim == 4 else array for array in found]

    return run
