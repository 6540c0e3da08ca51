"""Commands for the optimizers that have none: python peers.py onnxruntime|grappler IN OUT"""

import sys
from pathlib import Path


def end_nodes(graph):
    read = {name.lstrip("^").partition(":")[0] for node in graph.node for name in node.input}
    return [node.name for node in graph.node if node.name not in read and node.op not in ("Const", "NoOp")]


def onnxruntime(source, target):
    import onnxruntime as ort

    settings = ort.SessionOptions()
    settings.optimized_model_filepath = target
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC  # The last portable level.
    settings.add_session_config_entry("session.disable_prepacking", "1")  # Only running the model would need it.
    ort.InferenceSession(source, settings, providers=["CPUExecutionProvider"])


def grappler(source, target):
    import tensorflow.compat.v1 as tf
    from tensorflow.python.grappler.tf_optimizer import OptimizeGraph

    portable = ["pruning", "constfold", "shape", "arithmetic", "dependency", "loop", "common_subgraph_elimination"]
    rewriting = {"optimizers": portable, "min_graph_nodes": -1, "meta_optimizer_iterations": "TWO"}
    model = tf.MetaGraphDef()
    model.graph_def.ParseFromString(Path(source).read_bytes())
    model.collection_def["train_op"].node_list.value.extend(end_nodes(model.graph_def))  # Grappler's outputs.
    result = OptimizeGraph(tf.ConfigProto(graph_options={"rewrite_options": rewriting}), model)
    Path(target).write_bytes(result.SerializeToString())


if __name__ == "__main__":
    tool, *files = sys.argv[1:]
    {"onnxruntime": onnxruntime, "grappler": grappler}[tool](*files)
