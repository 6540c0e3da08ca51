"""TensorFlow graphs from functions, optimized and run before and after in TensorFlow with its optimizers off.

A test describes a graph as a function. Each parameter's default declares an input, and what the
function returns becomes the outputs `y`, `y1`, ...:

    check(lambda x=floats(None, 3), p=FLAG: tf.cond(p, lambda: -x, lambda: x))
"""

import inspect
import itertools
import os
from collections import Counter
from copy import deepcopy

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import numpy as np
import tensorflow.compat.v1 as tf

import graphfold
from support.compare import assert_same, keeps_zero_signs, random_array

raw = tf.raw_ops
FLAG = tf.TensorSpec([], tf.bool)
_BOOKKEEPING = ("Const", "Placeholder")


def floats(*shape):
    return tf.TensorSpec(shape, tf.float32)


def ints(*shape):
    return tf.TensorSpec(shape, tf.int32)


def weights(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def build(function, *, functional=False):
    """Conditionals and loops become Switch and Merge nodes, or with `functional` If and While nodes."""
    (tf.enable_control_flow_v2 if functional else tf.disable_control_flow_v2)()
    try:
        with tf.Graph().as_default() as graph:
            specs = {name: parameter.default for name, parameter in inspect.signature(function).parameters.items()}
            results = function(*(tf.placeholder(spec.dtype, spec.shape, name) for name, spec in specs.items()))
            for index, result in enumerate(tf.nest.flatten(results)):
                tf.identity(result, f"y{index or ''}")
    finally:
        tf.enable_control_flow_v2()
    return graph.as_graph_def()


def outputs_of(graph):
    return [node.name for node in graph.node if node.name.rstrip("0123456789") == "y"]


def run(graph, outputs, feeds):
    """The outputs for each feed."""
    config = tf.ConfigProto(operation_timeout_in_ms=3_000, intra_op_parallelism_threads=1)
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    fetches = [name if ":" in name else f"{name}:0" for name in outputs]
    with tf.Graph().as_default(), tf.Session(config=config) as session:
        tf.import_graph_def(deepcopy(graph), name="")  # It fills in the attributes' defaults.
        return [session.run(fetches, {f"{name}:0": array for name, array in feed.items()}) for feed in feeds]


def nodes(graph):
    """Every node but the constants and placeholders, those of functions too."""
    inner = (node for function in graph.library.function for node in function.node_def)
    return [node for node in (*graph.node, *inner) if node.op not in _BOOKKEEPING]


def ops(graph):
    """The sorted op types, as in "Add Relu Relu"."""
    return " ".join(sorted(node.op for node in nodes(graph)))


def counts(graph):
    return Counter(node.op for node in nodes(graph))


def make_feeds(graph, given, size):
    """`given`, filled up with random inputs, once for each setting of the flags."""
    rng, choices = np.random.default_rng(0), {name: [content] for name, content in given.items()}
    for node in graph.node:
        if node.op == "Placeholder" and node.name not in given:
            dtype = tf.as_dtype(node.attr["dtype"].type).as_numpy_dtype
            shape = [size if dim.size < 0 else dim.size for dim in node.attr["shape"].shape.dim]
            is_flag = np.dtype(dtype) == bool and not shape
            choices[node.name] = [False, True] if is_flag else [random_array(rng, dtype, shape)]
    return [dict(zip(choices, picked, strict=True)) for picked in itertools.product(*choices.values())]


def check(graph, *, feeds=({},), sizes=(3, 1), **options):
    """Optimize the graph or function, and return the result once it has proved equal and settled.

    Both run on each of `feeds`, with every dynamic dim at each of `sizes`.
    """
    graph = build(graph) if callable(graph) else graph
    outputs, bound = options.setdefault("outputs", outputs_of(graph)), options.get("bind", {})
    options.setdefault("target", "tensorflow")
    result = graphfold.optimize(graph, **options)
    is_dynamic = any(
        dim.size < 0 for node in graph.node if "shape" in node.attr for dim in node.attr["shape"].shape.dim
    )
    sizes = sizes if is_dynamic else sizes[:1]
    full = [feed for size in sizes for given in feeds for feed in make_feeds(graph, given | bound, size)]
    left = {node.name for node in result.node if node.op.startswith("Placeholder")}
    found = run(result, outputs, [{name: feed[name] for name in feed if name in left} for feed in full])
    for expected, actual in zip(run(graph, outputs, full), found, strict=True):
        for name, want, got in zip(outputs, expected, actual, strict=True):
            assert_same(want, got, name, zero_signs=keeps_zero_signs(node.op for node in graph.node))
    options.pop("bind", None)
    assert graphfold.optimize(result, **options) == result, "a second run found more to do"
    return result


def assert_stays(graph, **arguments):
    """A guard holds: the ops are those that there were, but for the copies that name the outputs."""
    graph = build(graph) if callable(graph) else graph
    after, before = counts(check(graph, **arguments)), counts(graph)
    del after["Identity"], before["Identity"]
    assert after == before
