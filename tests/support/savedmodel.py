"""SavedModels made by TensorFlow, optimized, and served before and after in a session and in Python."""

import shutil
from collections import Counter
from contextlib import contextmanager

import numpy as np

import graphfold
from support.graphdef import floats, weights
from support.graphdef import tf as v1

# isort: split
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

__all__ = ["floats", "tf", "v1", "weights"]


def export(folder, module=None, /, **signatures):
    """Each signature is a function whose parameters' defaults are their specs."""
    traced = {}
    for key, function in signatures.items():
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
        specs = [
            tf.TensorSpec.from_spec(spec, name) for name, spec in zip(names, function.__defaults__ or (), strict=True)
        ]
        traced[key] = tf.function(function, autograph=False).get_concrete_function(*specs)
    tf.saved_model.save(module or tf.Module(), str(folder), traced)
    return folder


def module(**members):
    holder = tf.Module()
    for name, member in members.items():
        setattr(holder, name, tf.Variable(member) if isinstance(member, (np.ndarray, float, int)) else member)
    return holder


@contextmanager
def first_generation():
    """A graph and a session as TensorFlow 1 had them, with Switch and Merge for control flow."""
    v1.disable_control_flow_v2()
    try:
        with v1.Graph().as_default(), v1.Session() as session:
            yield session
    finally:
        v1.enable_control_flow_v2()


def signature(inputs, outputs, method="tensorflow/serving/predict"):
    sides = (
        {key: v1.saved_model.build_tensor_info(tensor) for key, tensor in side.items()} for side in (inputs, outputs)
    )
    return v1.saved_model.build_signature_def(*sides, method)


def save(session, folder, signatures, **settings):
    session.run(v1.global_variables_initializer())
    builder = v1.saved_model.Builder(str(folder))
    builder.add_meta_graph_and_variables(session, ["serve"], signatures, **settings)
    builder.save()
    return folder


def meta_graphs(folder):
    return SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs


def ops(folder):
    graph = meta_graphs(folder)[0].graph_def
    return Counter(node.op for nodes in (graph.node, *(f.node_def for f in graph.library.function)) for node in nodes)


def stored(folder):
    """The shapes of the tensors in its checkpoint."""
    prefix = folder / "variables/variables"
    return sorted(shape for _, shape in tf.train.list_variables(str(prefix))) if any(prefix.parent.iterdir()) else []


def interface(folder):
    def side(infos):
        return {key: (info.dtype, tf.TensorShape(info.tensor_shape)) for key, info in infos.items()}

    return {
        (*sorted(meta.meta_info_def.tags), key): (item.method_name, side(item.inputs), side(item.outputs))
        for meta in meta_graphs(folder)
        for key, item in meta.signature_def.items()
        if not key.startswith("__")
    }


def in_session(folder, calls, tags=("serve",)):
    with v1.Graph().as_default(), v1.Session() as session:
        signatures = v1.saved_model.load(session, tags, str(folder)).signature_def
        return [
            session.run(
                {name: info.name for name, info in signatures[key].outputs.items()},
                {signatures[key].inputs[name].name: content for name, content in feed.items()},
            )
            for key, feed in calls
        ]


def in_python(folder, calls, tags=("serve",)):
    model = tf.saved_model.load(str(folder), list(tags))
    answers = [model.signatures[key](**{name: tf.constant(x) for name, x in feed.items()}) for key, feed in calls]
    return [{name: value.numpy() for name, value in answer.items()} for answer in answers]


def assert_alike(expected, found):
    for want, got in zip(expected, found, strict=True):
        assert want.keys() == got.keys()
        for name in want:
            if np.asarray(want[name]).dtype.kind == "f":
                np.testing.assert_allclose(got[name], want[name], rtol=1e-4, atol=1e-4, strict=True)
            else:
                np.testing.assert_array_equal(got[name], want[name], strict=True)


def check(source, calls, loaders=(in_session, in_python), **options):
    """The result has the same interface and answers, with the original gone. So has the result of a second run."""
    expected, promised = [serve(source, calls) for serve in loaders], interface(source)
    result, again = source.with_name("result"), source.with_name("again")
    graphfold.optimize_file(source, result, **options)
    shutil.rmtree(source)
    assert interface(result) == promised
    for serve, answers in zip(loaders, expected, strict=True):
        assert_alike(answers, serve(result, calls))
    graphfold.optimize_file(result, again)
    assert_alike(expected[0], loaders[0](again, calls))
    assert ops(again).total() <= ops(result).total()
    return result
