"""Calls one optimizer's Python interface, in a process of its own: `python calls.py cold|warm TOOL IN OUT`.

`cold` stands in for the command of a tool that has none. `warm` prints the seconds of a repeated call.
"""

import sys
import time
from pathlib import Path


def message(source):
    if source.endswith(".pb"):
        from tensorboard.compat.proto.graph_pb2 import GraphDef

        return GraphDef.FromString(Path(source).read_bytes())
    import onnx

    return onnx.load(source)


def optimize(source, target):
    import graphfold

    model = message(source)
    return lambda: graphfold.optimize(model)


def optimize_file(source, target):
    import graphfold

    return lambda: graphfold.optimize_file(source, target)


def onnxsim(source, target):
    from onnxsim import simplify

    model = message(source)
    return lambda: simplify(model)


def onnxslim(source, target):
    from onnxslim import slim

    copies = [message(source) for _ in range(2)]  # It may edit its argument.
    return lambda: slim(copies.pop())


def onnxruntime(source, target):
    import onnxruntime as ort

    settings = ort.SessionOptions()
    settings.optimized_model_filepath = target
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC  # The last portable level.
    settings.add_session_config_entry("session.disable_prepacking", "1")  # Only running the model would need it.
    return lambda: ort.InferenceSession(source, settings, providers=["CPUExecutionProvider"])


def grappler(source, target):
    import tensorflow.compat.v1 as tf
    from tensorflow.python.grappler.tf_optimizer import OptimizeGraph

    portable = ["pruning", "constfold", "shape", "arithmetic", "dependency", "loop", "common_subgraph_elimination"]
    rewriting = {"optimizers": portable, "min_graph_nodes": -1, "meta_optimizer_iterations": "TWO"}
    config = tf.ConfigProto(graph_options={"rewrite_options": rewriting})

    def call():
        model = tf.MetaGraphDef()
        model.graph_def.ParseFromString(Path(source).read_bytes())
        model.collection_def["train_op"].node_list.value.append("y")  # Where Grappler looks for the outputs.
        Path(target).write_bytes(OptimizeGraph(config, model).SerializeToString())

    return call


TOOLS = {tool.__name__: tool for tool in (optimize, optimize_file, onnxsim, onnxslim, onnxruntime, grappler)}

if __name__ == "__main__":
    mode, tool, *files = sys.argv[1:]
    call = TOOLS[tool](*files)
    call()
    if mode == "warm":
        start = time.perf_counter()
        call()
        print(time.perf_counter() - start)
