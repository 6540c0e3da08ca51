"""The same options on frozen graphs and SavedModels."""

import numpy as np
import pytest

import graphfold
from graphfold import OptionError
from support import savedmodel
from support.command import call, refusal, saved
from support.graphdef import FLAG, build, floats, ops, run, tf, weights


def changed(graph, **options):
    graph = build(graph) if callable(graph) else graph
    result = graphfold.optimize(graph, verify=True, **options)
    assert graphfold.verify(graph, result, **options).outcome == "same"
    return result


def placeholders(graph):
    nodes = [node for node in graph.node if node.op == "Placeholder"]
    return {node.name: tf.TensorShape(node.attr["shape"].shape).as_list() for node in nodes}


def halves(x=floats(None, 4)):
    a, b = tf.split(tf.nn.relu(x, "hidden"), 2, axis=1, name="halves")
    return a - b


def test_a_graph_starts_at_inner_tensors(tmp_path):
    assert placeholders(changed(halves, inputs="hidden:0")) == {"hidden": [None, 4]}
    assert placeholders(changed(halves, inputs="halves:0,halves:1")) == {"halves": [None, 2], "halves_1": [None, 2]}
    assert placeholders(changed(halves, inputs="halves")) == {"halves": [None, 2], "x": [None, 4]}
    files = saved(build(halves), tmp_path / "in.pb"), tmp_path / "out.pb"
    options = "--inputs", "halves:1", "--outputs", "y:0", "--rename", "halves:1=right,y=out"
    assert call("optimize", *files, *options, "--verify").status == call("verify", *files, *options).status == 0
    assert placeholders(tf.GraphDef.FromString(files[1].read_bytes())) == {"right": [None, 2], "x": [None, 4]}


def test_a_queue_is_cut_off():
    def queued():
        return tf.nn.relu(tf.FIFOQueue(1, [tf.float32], [[3]]).dequeue("next"))

    result = graphfold.optimize(build(queued), inputs="next", input_shape="3", verify=True)
    assert (ops(result), placeholders(result)) == ("Relu", {"next": [3]})


def test_renaming():
    result = changed(halves, rename="x:0=hidden,y=x:0")
    assert run(result, ["x"], [{"hidden": np.float32([[3, 3, 1, -1]])}])[0][0].tolist() == [[2, 3]]


def branching(x=floats(1, 3), p=FLAG):
    return tf.cond(p, lambda: tf.negative(x, "inside"), lambda: x)


@pytest.mark.parametrize(
    ("function", "options", "complaint"),
    [
        (branching, {"inputs": "cond/inside"}, "inside a branch or a loop"),
        (branching, {"free_batch": True, "outputs": "y"}, r"\(Switch\) is not known to keep the rows"),
        (halves, {"inputs": "halves", "outputs": "y,halves:1"}, "'halves:1' is an output of the same node"),
        (halves, {"rename": "x=a b"}, "allows no node to be called 'a b'"),
        (halves, {"rename": "x=y"}, "can't be called 'y'"),
        (halves, {"rename": "y=hidden", "keep": "hidden"}, "can't be called 'hidden'"),
        (halves, {"dim": "batch=1"}, "no named dims; --input-shape"),
    ],
)
def test_refusals(function, options, complaint):
    with pytest.raises(OptionError, match=complaint):
        graphfold.optimize(build(function), **options)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.nn.bias_add(tf.reshape(x, [1, -1]) @ weights(32, 2), weights(2)),
        lambda x: tf.nn.conv2d_transpose(x, weights(2, 2, 3, 2), [1, 8, 8, 3], 2),
        lambda x: tf.raw_ops.BatchMatMul(x=x[..., 0], y=weights(1, 4, 2)),
        lambda x: tf.nn.bias_add(tf.reshape(x, [32, 1]), weights(1)),
        lambda x: tf.slice(x, [0, 1, 0, 0], [1, 2, 4, 1]),
        lambda x: x[:, 0, :, tf.newaxis],
        lambda x: tf.concat([tf.broadcast_to(x[..., :1], [1, 4, 4, 3]), tf.ones([1, 4, 4, 1])], 3),
        lambda x: tf.image.resize_bilinear(tf.nn.atrous_conv2d(x, weights(2, 2, 2, 2), 2, "SAME"), [5, 5]),
    ],
)
def test_a_freed_batch(function):
    graph = build(lambda x=floats(1, 4, 4, 2): function(x))
    result = changed(graph, free_batch=True)
    rows = weights(3, 4, 4, 2)
    alone = run(graph, ["y"], [{"x": row[None]} for row in rows])
    np.testing.assert_allclose(
        run(result, ["y"], [{"x": rows}])[0][0], np.concatenate([y for (y,) in alone]), atol=1e-5
    )


def test_devices_are_cleared_in_functions_too():
    def placed(x=floats(3), p=FLAG):
        def negated():
            with tf.device("/gpu:1"):
                return -x

        with tf.device("/job:worker/gpu:0"):
            return tf.cond(p, negated, lambda: x * x)

    graph = build(placed, functional=True)
    assert b"GPU" in graphfold.optimize(graph).SerializeToString().upper()
    for options in ({}, {"only": []}):
        result = graphfold.optimize(graph, clear_devices=True, **options)
        assert b"GPU" not in result.SerializeToString().upper()
        assert run(result, ["y"], [{"x": np.ones(3), "p": True}])[0][0].tolist() == [-1] * 3


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """An embedding and an attention layer for one sentence, and a second signature with other keys."""
    layers = savedmodel.module(table=weights(9, 4), token=weights(1, 1, 4))

    def encode(ids=tf.TensorSpec([1, 5], tf.int64)):
        with tf.device("/cpu:0"):
            x = tf.concat([layers.token, tf.gather(layers.table, tf.reshape(ids[:, ::-1], [1, 5]))], 1)
        heads = tf.reshape(tf.transpose(tf.reshape(x, [1, 6, 2, 2]), [0, 2, 1, 3]), [2, 6, 2])
        return {"state": tf.reshape(tf.nn.softmax(tf.matmul(heads, heads, transpose_b=True)) @ heads, [1, 24])}

    def score(x=floats(1, 4)):
        return {"scores": tf.matmul(x, layers.table, transpose_b=True)}

    return savedmodel.export(tmp_path_factory.mktemp("model") / "in", layers, serving_default=encode, score=score)


def test_all_options_on_a_saved_model(exported, tmp_path):
    options = ["--free-batch", "--input-type", "ids=int32", "--rename", "ids=tokens,state=embedding", "--clear-devices"]
    assert call("optimize", exported, tmp_path / "out", *options, "--verify").status == 0
    assert call("verify", exported, tmp_path / "out", *options).status == 0
    assert "Cast" not in savedmodel.ops(tmp_path / "out")
    assert [b"CPU" in (x / "saved_model.pb").read_bytes() for x in (exported, tmp_path / "out")] == [True, False]
    _, inputs, outputs = savedmodel.interface(tmp_path / "out")["serve", "serving_default"]
    assert inputs == {"tokens": (tf.int32.as_datatype_enum, tf.TensorShape([None, 5]))}
    assert outputs == {"embedding": (tf.float32.as_datatype_enum, tf.TensorShape([None, 24]))}
    ids = np.arange(15).reshape(3, 5) % 9
    alone = savedmodel.in_session(exported, [("serving_default", {"ids": row[None]}) for row in ids])
    expected = [{"embedding": np.concatenate([answer["state"] for answer in alone])}]
    for serve in (savedmodel.in_session, savedmodel.in_python):
        savedmodel.assert_alike(expected, serve(tmp_path / "out", [("serving_default", {"tokens": np.int32(ids)})]))


def test_a_saved_model_is_frozen_under_the_new_names(exported, tmp_path):
    graphfold.optimize_file(exported, tmp_path / "out.pb", rename="ids=tokens", free_batch=True, verify=True)
    assert placeholders(tf.GraphDef.FromString((tmp_path / "out.pb").read_bytes())) == {"tokens": [None, 5]}


def test_a_signature_is_not_cut(exported, tmp_path):
    assert "as a .pb file, and cut that" in refusal("optimize", exported, tmp_path / "out", "--inputs", "ids")
