import numpy as np
import pytest

pytest.importorskip("tensorflow")

from tensorflow.python.framework import kernels

import graphfold
from graphfold.passes.graphdef.halves import OPS
from support import savedmodel
from support.graphdef import FLAG, build, counts, floats, ints, make_feeds, nodes, outputs_of, run, tf, weights

HALF = tf.float16.as_datatype_enum
W = weights(128, 128) / 12


def in_half(graph):
    return {node.op for node in nodes(graph) if "T" in node.attr and node.attr["T"].type == HALF}


def halved(graph, given=None):
    outputs, feeds = outputs_of(graph), make_feeds(graph, given or {}, 3)
    result = graphfold.optimize(graph, float16=True, outputs=outputs)
    for expected, found in zip(run(graph, outputs, feeds), run(result, outputs, feeds), strict=True):
        for want, got in zip(expected, found, strict=True):
            np.testing.assert_allclose(got, want, 0.01, 0.01 * np.abs(want).max(), strict=True)
    return result


def test_each_listed_op_has_a_kernel():
    def takes_half(kernel):
        typed = [each for each in kernel.constraint if each.name in ("T", "Tparams")]
        return kernel.device_type == "CPU" and all(HALF in each.allowed_values.list.type for each in typed)

    assert [op for op in OPS if not any(map(takes_half, kernels.get_registered_kernels_for_op(op).kernel))] == []


def test_layers_and_their_parameters():
    def layers(x=floats(None, 8, 8, 4)):
        x = tf.nn.relu(tf.nn.conv2d(x, weights(3, 3, 4, 4), 1, "SAME"))
        x = tf.nn.fused_batch_norm(x, *np.abs(weights(4, 4)) + 0.5, is_training=False)[0]
        return tf.nn.conv2d(tf.image.resize_bilinear(tf.nn.relu(x), [9, 9]), weights(3, 3, 4, 4), 1, "SAME")

    assert in_half(halved(build(layers))) >= {"Conv2D", "Relu"}


def test_a_norm_of_zeros_stays_finite():
    def norm(x=floats(2, 128)):
        mean, variance = tf.nn.moments(h := x @ W, [1], keep_dims=True)
        return tf.nn.batch_normalization(h, mean, variance, W[0], W[1], 1e-12) @ W

    result = halved(build(norm), {"x": np.eye(2, 128, -1, np.float32) * 9000})
    assert "MatMul" in in_half(result)


@pytest.mark.parametrize("functional", [False, True])
def test_conditionals(functional):
    def branches(x=floats(None, 128), p=FLAG):
        h, w = x @ W, tf.constant(W.T)
        return tf.cond(p, lambda: tf.nn.relu(h @ w) * 3, lambda: tf.tanh(h)) @ W

    result = halved(build(branches, functional=functional))
    assert in_half(result) >= {"MatMul", "Relu", "Tanh"}
    assert counts(result)["Cast"] == 2


@pytest.mark.parametrize("functional", [False, True])
def test_a_loop_gets_its_weights_in_half_and_adds_up_in_float32(functional):
    def loop(x=floats(2, 128), n=ints()):
        w = tf.constant(W)
        return tf.while_loop(lambda i, _: i < n, lambda i, h: (i + 1, h + tf.tanh(h) @ w), [0, x])[1]

    graph = build(loop, functional=functional)
    result = halved(graph, {"n": 3})
    assert in_half(result) - {"Enter", "Identity"} == {"MatMul"}
    assert (counts(result)["Cast"], result.ByteSize() < 0.55 * graph.ByteSize()) == (2, True)


def test_signatures_share_one_half_weight(tmp_path):
    module = savedmodel.module(w=weights(512, 512) / 24)
    signatures = {
        "once": lambda x=floats(2, 512): x @ module.w,
        "twice": lambda x=floats(2, 512): x @ module.w @ module.w,
    }
    source, result = savedmodel.export(tmp_path / "in", module, **signatures), tmp_path / "out"
    report = graphfold.optimize_file(source, result, float16=True, verify=True)
    assert savedmodel.interface(result) == savedmodel.interface(source)
    assert report.written < 1.05 * 2 * 512 * 512
    calls = [(key, {"x": weights(2, 512)}) for key in signatures]
    for want, got in zip(*(savedmodel.in_python(folder, calls) for folder in (source, result)), strict=True):
        np.testing.assert_allclose(got["output_0"], want["output_0"], atol=0.05, strict=True)
