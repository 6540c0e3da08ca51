import numpy as np

import graphfold
from support.graphdef import FLAG, build, check, counts, floats, nodes, raw, run, tf, weights


def to_last(x):
    return tf.transpose(x, [0, 2, 3, 1])


def to_first(x):
    return tf.transpose(x, [0, 3, 1, 2])


def test_a_channels_first_network_keeps_one_transpose():
    def network(x=floats(None, 3, 6, 6)):
        for seed in range(2):
            x = to_first(tf.nn.conv2d(to_last(x), weights(3, 3, 3, 3, seed=seed), padding="SAME", strides=1))
            x = tf.concat([tf.tanh(x + weights(3, 1, 1)), x], 2)
        return tf.reduce_mean(x, [2, 3])

    assert counts(check(network))["Transpose"] == 1


def test_data_formats_change_only_toward_the_preferred_one():
    def pooled(x=floats(2, 3, 6, 6)):
        return to_first(tf.nn.max_pool2d(to_last(x), 2, 2, "VALID"))

    assert counts(check(pooled))["Transpose"] == 2
    for_gpu = graphfold.optimize(build(pooled), outputs=["y"], layout="NCHW")
    assert [node.attr["data_format"].s for node in nodes(for_gpu) if node.op != "Identity"] == [b"NCHW"]


def test_a_channels_first_op_between_transposes_becomes_channels_last():
    def pooled(x=floats(2, 6, 6, 3)):
        return to_last(tf.nn.max_pool2d(to_first(x), [2, 3], [2, 1], "VALID", "NCHW"))

    def expected(x=floats(2, 6, 6, 3)):
        return tf.nn.max_pool2d(x, [2, 3], [2, 1], "VALID")

    result, feeds = graphfold.optimize(build(pooled), outputs=["y"]), [{"x": weights(2, 6, 6, 3)}]
    assert "Transpose" not in counts(result)
    np.testing.assert_array_equal(run(result, ["y"], feeds), run(build(expected), ["y"], feeds))


def test_products_take_flags():
    def product(a=floats(2, 4, 3), b=floats(2, 5, 4)):
        return tf.transpose(tf.matmul(tf.transpose(tf.sin(a), [0, 2, 1]), b, transpose_b=True), [0, 2, 1])

    assert "Transpose" not in counts(check(product))


def test_siblings_with_other_index_types_are_one():
    def both(x=floats(2, 3, 4)):
        return [
            raw.Softmax(logits=tf.transpose(x, np.array([2, 0, 1], kind)) * k) for k, kind in ((2, "i4"), (3, "i8"))
        ]

    assert counts(check(both))["Transpose"] == 1


def test_inside_a_branch_new_constants_stay_gated():
    def branches(x=floats(2, 3, 4, 5), flag=FLAG):
        return tf.cond(flag, lambda: to_first(tf.reduce_max(to_last(x) * weights(3), 1, True)), lambda: -x)

    assert "Transpose" not in counts(check(branches))


def test_control_edges_hold_a_node_in_place():
    def ordered(x=floats(2, 3, 4, 5)):
        with tf.control_dependencies([tf.debugging.Assert(tf.reduce_max(x) < 1e9, [x])]):
            inside = tf.sin(to_last(x), name="inside")
        return to_first(inside)

    assert any(name.startswith("^") for node in nodes(check(ordered)) for name in node.input)


def test_broadcasting_is_not_spread_over_more_axes_than_tensorflow_has_kernels_for():
    def scaled(x=floats(2, 2, 2, 2, 2, 2)):
        grouped = tf.transpose(x, [0, 2, 4, 1, 3, 5])
        return tf.transpose(grouped * weights(2, 2, 2), [0, 3, 1, 4, 2, 5])

    assert counts(check(scaled))["Transpose"] == 2
