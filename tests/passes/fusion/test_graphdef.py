import numpy as np
import pytest

import graphfold
from support.graphdef import FLAG, assert_stays, build, check, counts, floats, raw, run, tf, weights

IMAGE = floats(None, 5, 5, 4)
SPECIAL = [{}, {"x": np.array([np.nan, np.inf, -np.inf, -0.0, 0.0, 7.0, -2.0] * 5, np.float32)}]

LAYERS = {
    "Conv2D": lambda x: tf.nn.conv2d(x, weights(3, 3, 4, 8), 1, "SAME"),
    "DepthwiseConv2dNative": lambda x: tf.nn.depthwise_conv2d(x, weights(3, 3, 4, 2), [1, 1, 1, 1], "VALID"),
    "Conv2DBackpropInput": lambda x: tf.nn.conv2d_transpose(x, weights(2, 2, 8, 4), [2, 10, 10, 8], 2),
}


def fused(x, count=8):
    vectors = [weights(count, seed=seed) for seed in range(4)]
    return tf.nn.fused_batch_norm(x, *vectors[:3], vectors[3] ** 2, is_training=False)[0]


def spelt_out(x):
    vectors = [tf.constant(weights(8, seed=seed)) for seed in range(4)]
    return tf.nn.batch_normalization(x, vectors[0], vectors[1] ** 2, *vectors[2:], 1e-3)


def left(result):
    found = counts(result)
    del found["Identity"]
    return " ".join(sorted(found.elements()))


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("norm", [fused, spelt_out])
def test_a_batch_norm_goes_into_the_filter_and_the_bias(layer, norm):
    result = check(lambda x=floats(2, 5, 5, 4): norm(tf.nn.bias_add(LAYERS[layer](x), weights(8))))
    assert left(result) == f"BiasAdd {layer}"


def test_a_batch_norm_leaves_a_bias_where_there_was_none():
    assert left(check(lambda x=IMAGE: fused(LAYERS["Conv2D"](x)))) == "BiasAdd Conv2D"


def test_a_batch_norm_in_front_of_a_depthwise_filter_and_its_bias():
    def graph(x=IMAGE):
        return tf.nn.bias_add(LAYERS["DepthwiseConv2dNative"](fused(x, 4)), weights(8))

    assert left(check(graph)) == "BiasAdd DepthwiseConv2dNative"


def test_a_transposed_matrix_takes_its_scale():
    result = check(lambda x=floats(None, 4): spelt_out(tf.matmul(x * weights(4), weights(8, 4), transpose_b=True)))
    assert left(result) == "BiasAdd MatMul"


def test_a_fold_stays_in_its_branch():
    def graph(x=IMAGE, p=FLAG):
        shared = LAYERS["Conv2D"](x)
        return tf.cond(p, lambda: fused(tf.nn.conv2d(-x, weights(1, 1, 4, 8), 1, "SAME") * 2.0), lambda: shared * 3.0)

    assert "FusedBatchNormV3" not in counts(check(graph))


def test_padding_that_is_the_same_as_tensorflows_goes():
    def graph(x=IMAGE):
        return tf.nn.conv2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), weights(3, 3, 4, 2), 1, "VALID")

    assert left(check(graph)) == "Conv2D"


@pytest.mark.parametrize(
    ("function", "op"),
    [
        (lambda x: tf.minimum(tf.nn.relu(x), 6.0), "Relu6"),
        (lambda x: tf.maximum(tf.minimum(tf.nn.relu(x), 6.0), 0.0), "Relu6"),
        (lambda x: tf.minimum(tf.maximum(x, 0.0), 6.0), "Relu6"),
        (lambda x: tf.minimum(tf.nn.relu(x), 2.0), "Minimum Relu"),  # Its Relu clears a -0, and its clip does not.
        (lambda x: tf.maximum(tf.minimum(x, 2.0), -1.0), "ClipByValue"),
        (lambda x: tf.where_v2(x > 0, x, x * 3.0), "LeakyRelu"),
        (lambda x: tf.maximum(0.2 * x, x), "LeakyRelu"),
        (lambda x: 1 / tf.sqrt(x), "Rsqrt"),
        (lambda x: tf.square(x - 2.0), "SquaredDifference"),
        (lambda x: raw.Div(x=x, y=1 + abs(x)), "Softsign"),
    ],
)
def test_two_ops_are_one(function, op):
    graph = build(lambda x=floats(None): function(x))
    result = check(graph, feeds=SPECIAL)
    assert left(result) == op
    before, after = (run(each, ["y"], SPECIAL[1:])[0][0] for each in (graph, result))
    np.testing.assert_array_equal(np.signbit(after[before == 0]), np.signbit(before[before == 0]))


def test_a_maximum_with_zero_first_is_no_relu():
    assert_stays(lambda x=floats(35): raw.Maximum(x=0.0, y=tf.nn.relu6(x)), feeds=SPECIAL)


def test_a_value_with_another_reader_keeps_its_batch_norm():
    def graph(x=IMAGE):
        shared = LAYERS["Conv2D"](x)
        return fused(shared), shared

    assert_stays(graph)


def test_sibling_products_are_one():
    def graph(x=floats(None, 256)):
        return [tf.tanh(tf.nn.bias_add(tf.matmul(x, weights(256, size)), weights(size))) for size in (2, 3, 3)]

    assert left(check(graph)).replace("SplitV", "Split") == "BiasAdd MatMul Split Tanh"


def test_a_layer_behind_an_unknown_op_takes_its_batch_norm():
    graph = build(lambda x=IMAGE: fused(LAYERS["Conv2D"](tf.tanh(x))))
    next(node for node in graph.node if node.op == "Tanh").op = "Unheard"
    assert left(graphfold.optimize(graph, outputs=["y"])) == "BiasAdd Conv2D Unheard"
