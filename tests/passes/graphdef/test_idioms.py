import numpy as np
import pytest

import graphfold
from support.compare import assert_same
from support.graphdef import FLAG, assert_stays, build, check, counts, floats, ints, ops, raw, run, tf, weights

ONES = [1, 1, 1, 1]


def has(result, names):
    return [name for name in names.split() if counts(result)[name]]


# Biases


def test_a_constant_after_a_layer_is_a_bias():
    assert ops(check(lambda x=floats(None, 5, 5, 2): weights(1, 1, 4) + conv(x))) == "BiasAdd Conv2D"
    assert_stays(lambda x=floats(None, 6, 6, 2): (conv(x) + weights(4, 1), x[0, 0] @ weights(2, 3) + weights(1, 1, 3)))


def test_batch_norm_folds_past_a_channels_first_bias():
    def model(x=floats(2, 2, 5, 5)):
        y = tf.nn.conv2d(x, weights(3, 3, 2, 4), ONES, "SAME", data_format="NCHW")
        y = tf.nn.bias_add(y, weights(4), "NCHW")
        y = tf.nn.fused_batch_norm(y, *np.abs(weights(4, 4)), is_training=False, data_format="NCHW")[0]
        return tf.transpose(y, [0, 2, 3, 1])

    def reference(x=floats(2, 2, 5, 5)):
        y = tf.nn.bias_add(conv(tf.transpose(x, [0, 2, 3, 1]), padding="SAME"), weights(4))
        return tf.nn.fused_batch_norm(y, *np.abs(weights(4, 4)), is_training=False)[0]

    # A CPU runs no NCHW convolution, so the layout pass has to turn it.
    graph = build(lambda x=floats(2, 5, 5, 2): model(tf.transpose(x, [0, 3, 1, 2])))
    expected = build(lambda x=floats(2, 5, 5, 2): reference(tf.transpose(x, [0, 3, 1, 2])))
    assert not has(graphfold.optimize(build(model), outputs=["y"], skip=["layout"]), "FusedBatchNormV3")
    result, feeds = graphfold.optimize(graph, outputs=["y"]), [{"x": weights(2, 5, 5, 2)}]
    assert ops(result) == "BiasAdd Conv2D"
    assert_same(run(expected, ["y"], feeds), run(result, ["y"], feeds))


@pytest.mark.parametrize("scales", [False, True])
def test_global_batch_norm(scales):
    def model(x=floats(None, 5, 5, 2)):
        return tf.nn.fused_batch_norm(conv(x), *np.abs(weights(4, 4)), is_training=False, name="norm")[0]

    graph = build(model)  # Today's TensorFlow still runs the op, but no longer writes it.
    graph.versions.producer = 0
    (norm,) = (node for node in graph.node if node.name == "norm")
    norm.op = "BatchNormWithGlobalNormalization"
    norm.attr["variance_epsilon"].f, norm.attr["scale_after_normalization"].b = 0.01, scales
    assert ops(check(graph)) == "BiasAdd Conv2D"


def cell(x, bias, *, axis=1, shift=1.0):
    gate, forget = tf.split(tf.nn.bias_add(tf.exp(x), bias), 2, axis)
    return tf.tanh(gate) * tf.sigmoid(forget + shift), forget


def test_forget_bias():
    def model(x=floats(None, 600), z=floats(None, 600)):
        bias = tf.constant(weights(600))
        return cell(x, bias)[0], cell(z, bias)[0]

    result = check(model)
    assert not has(result, "Add AddV2")
    assert len({node.input[1] for node in result.node if node.op == "BiasAdd"}) == 1


def test_other_shifts_of_a_part_stay():
    assert_stays(lambda x=floats(4, 4): cell(x, weights(4)))
    assert_stays(lambda x=floats(4, 4): cell(x, weights(4), axis=0)[0], skip=["fusion"])
    assert_stays(lambda x=floats(4, 4): cell(x, weights(4), shift=1e6)[0], skip=["fusion"])


# Dilation


def spread_out(x, convolve, cropped=((0, 0), (0, 2))):
    return tf.batch_to_space_nd(convolve(tf.space_to_batch_nd(x, (2, 3), ((2, 2), (3, 5)))), (2, 3), cropped)


def conv(x, strides=ONES, padding="VALID"):
    return tf.nn.conv2d(x, weights(3, 3, 2, 4), strides, padding)


def depthwise(x):
    return tf.nn.depthwise_conv2d(x, weights(3, 3, 2, 2), ONES, "VALID")


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("size", [9, None])
def test_dilated_convolution(padding, size):
    def model(x=floats(None, size, size, 2)):
        return tf.nn.convolution(x, weights(3, 2, 2, 4), padding, dilation_rate=[2, 3])

    assert "SpaceToBatchND" in counts(build(model))
    assert ops(check(model, sizes=(7, 8))) == "Conv2D"


def test_dilated_convolution_with_quantized_weights():
    def model(x=floats(None, 8, 8, 2)):
        stored = tf.constant(np.arange(72).reshape(3, 3, 2, 4), tf.quint8)
        return tf.nn.convolution(x, tf.dequantize(stored, -1.0, 1.0), "SAME", dilation_rate=[2, 2])

    assert ops(check(model)) == "Conv2D Dequantize"


def test_dilated_convolution_in_one_dimension():
    def model(x=floats(None, None, 2)):
        return tf.nn.convolution(tf.pad(x, [[0, 0], [8, 0], [0, 0]]), weights(3, 2, 4), "VALID", dilation_rate=[4])

    assert ops(check(model)) == "Conv2D ExpandDims Squeeze"


@pytest.mark.parametrize(
    ("amounts", "options", "padding", "pads"),
    [
        ([[0, 0], [2, 0], [0, 0]], {}, "VALID", 0),
        ([[0, 0], [2, 0], [0, 0]], {}, "SAME", 1),
        ([[0, 0], [2, 0], [0, 0]], {"constant_values": 1.0}, "VALID", 1),
        ([[0, 0], [2, 0], [0, 0]], {"mode": "REFLECT"}, "VALID", 1),
        ([[1, 0], [2, 0], [0, 0]], {}, "VALID", 1),
    ],
)
def test_causal_padding(amounts, options, padding, pads):
    result = check(
        lambda x=floats(None, 7, 2): tf.nn.conv1d(tf.pad(x, amounts, **options), weights(3, 2, 4), 2, padding)
    )
    assert len(has(result, "Pad PadV2 MirrorPad")) == pads


@pytest.mark.parametrize(
    "model",
    [
        lambda x=floats(1, 8, 7, 2): spread_out(x, lambda y: conv(y, padding="SAME")),
        lambda x=floats(1, 8, 7, 2): spread_out(x, lambda y: conv(y, strides=[1, 2, 2, 1])),
        lambda x=floats(1, 8, 7, 2): spread_out(x, conv, cropped=((3, 0), (0, 0))),
        lambda x=floats(1, 8, 7, 2): spread_out(x, depthwise),
    ],
    ids=["padded", "strided", "cropped", "depthwise"],
)
def test_other_ops_between_the_shuffles_stay(model):
    assert_stays(model)


def test_batch_norm_folds_through_batch_to_space():
    def model(x=floats(None, 8, 7, 2)):
        return tf.nn.fused_batch_norm(spread_out(x, depthwise), *np.abs(weights(4, 4)), is_training=False)[0]

    assert not has(check(model), "FusedBatchNormV3 Mul")


def test_a_scale_for_each_position_stays_behind_batch_to_space():
    assert_stays(lambda x=floats(1, 8, 7, 2): spread_out(x, depthwise) * weights(7, 1))


# Fills


@pytest.mark.parametrize(
    "mask", [lambda noise, keep: tf.floor(keep + noise), lambda noise, keep: tf.cast(noise >= 1 - keep, tf.float32)]
)
def test_dropout_goes_only_if_it_keeps_everything(mask):
    def model(x=floats(None, 4), keep=floats()):
        return tf.exp(x * mask(tf.random.uniform(tf.shape(x), 0.0, 1.0), keep))

    assert not has(check(model, bind={"keep": 1.0}), "RandomUniform Mul")
    assert has(check(model, bind={"keep": 0.0}), "RandomUniform")


def test_what_is_computed_only_for_its_shape_goes():
    result = check(lambda x=floats(None, 3): tf.zeros_like(tf.tanh(x @ weights(3, 5) + 1)))
    assert has(result, "MatMul Tanh Fill") == ["Fill"]


def test_a_mask_of_ones_goes():
    assert ops(check(lambda x=floats(None, 3): tf.exp(x * raw.OnesLike(x=x)))) == "Exp"


def test_zeros_like_is_shorter_than_a_fill():
    assert_stays(lambda x=floats(None, 3): raw.ZerosLike(x=x @ weights(3, 5)))


# Lists


def summed(x, *, rows=lambda x, array: array.unstack(x), extra=0, **options):
    array = rows(x, tf.TensorArray(x.dtype, tf.shape(x)[0] + extra, element_shape=[3], **options))

    def step(i, total):
        return i + 1, tf.tanh(total) + array.read(i)

    return tf.while_loop(lambda i, _: i < array.size(), step, (0, tf.zeros(3)))[1]


@pytest.mark.parametrize("length", [4, None])
def test_rows_are_read_from_the_tensor(length):
    assert not any(op.startswith("TensorArray") for op in counts(check(lambda x=floats(length, 3): summed(x))))


@pytest.mark.parametrize(
    "options",
    [
        {"extra": 1},
        {"extra": 1, "rows": lambda x, array: array.unstack(x).write(4, x[0])},
        {"rows": lambda x, array: array.scatter([1, 0, 3, 2], x)},
        {"dynamic_size": True, "extra": -1},
    ],
    ids=["unwritten", "written-again", "shuffled", "growing"],
)
def test_other_arrays_stay(options):
    assert has(check(lambda x=floats(4, 3): summed(x, **options)), "TensorArrayReadV3")


@pytest.mark.parametrize("functional", [False, True])
def test_a_map_over_a_batch_of_one_needs_no_list(functional):
    result = check(build(lambda x=floats(1, 4, 3): -tf.map_fn(tf.tanh, x), functional=functional))
    assert not any(op.startswith(("Tensor", "While", "Switch")) for op in counts(result))


@pytest.mark.parametrize("functional", [False, True])
def test_items_are_stacked_if_all_are_there(functional):
    def stacked(x, size):
        return tf.TensorArray(x.dtype, size, element_shape=[3]).write(1, x).write(0, -x).stack()

    assert ops(check(build(lambda x=floats(3): stacked(x, 2), functional=functional))) == "Neg Pack"
    assert not has(check(build(lambda x=floats(3): stacked(x, 3), functional=functional)), "Pack")


def test_an_array_in_a_branch_stays_there():
    def model(x=floats(3), p=FLAG):
        array = tf.TensorArray(x.dtype, 1).write(0, x)
        return tf.cond(p, array.stack, lambda: tf.zeros([1, 3]))

    check(model)
    check(lambda x=floats(4, 3), p=FLAG: tf.cond(p, lambda: summed(x), lambda: x[0]))


def test_list_of_rows():
    def model(x=floats(None, 3), i=ints()):
        rows = raw.TensorListFromTensor(tensor=x, element_shape=[3])
        item = raw.TensorListGetItem(input_handle=rows, index=i, element_shape=[3], element_dtype=x.dtype)
        return item, -raw.TensorListStack(input_handle=rows, element_shape=[3], element_dtype=x.dtype)

    assert ops(check(model, sizes=(3, 4))) == "GatherV2 Neg"


@pytest.mark.parametrize("functional", [False, True])
def test_stacks_have_their_element_shape(functional):
    def model(x=floats(None, 3)):
        y = tf.map_fn(tf.tanh, x)
        return tf.reshape(y, [-1, raw.Shape(input=y)[1], 1])

    assert not has(check(build(model, functional=functional)), "Pack")


# Subscripts and copies


def test_only_assertions_that_are_proved_go():
    def model(x, p, axis):
        def checked():
            with tf.control_dependencies([tf.assert_equal(raw.Shape(input=x)[axis], 3, data=[x])]):
                return tf.constant(1.0)

        return tf.cond(p, checked, lambda: 2.0)

    assert not has(check(lambda x=floats(None, 3), p=FLAG: model(x, p, axis=1)), "Assert Shape")
    unproved = build(lambda x=floats(None, 3), p=FLAG: model(x, p, axis=0))
    assert has(graphfold.optimize(unproved, outputs=["y"]), "Assert")


def test_subscripts_that_only_reshape():
    assert ops(check(lambda x=floats(None, 1, 3): tf.reshape(x[:, 0, :, None], [-1]))) == "Reshape"


def test_subscripts_that_select_stay():
    assert_stays(lambda x=floats(None, 2, 3): (x[:, 0], x[None, :, ::-1], x[0]))


def test_sibling_subscripts():
    assert ops(check(lambda x=floats(None, 3): x[:, 0] * x[..., 1] - x[:, -1])) == "Mul Sub Unpack"
    assert_stays(lambda x=floats(None, 3): x[:, 0] * x[:, 1] - x[0, 2])


def test_subscript_of_stack():
    assert ops(check(lambda a=floats(2, 3), b=floats(2, 3): a - tf.stack([a, b], -2)[:, -1])) == "Sub"
    assert_stays(lambda a=floats(2, 3), b=floats(2, 3): (tf.stack([a, b], 1)[1], tf.stack([a, b])[1, 1:]))


@pytest.mark.parametrize(
    ("copy", "other"),
    [
        (lambda x: tf.ensure_shape(x, [None, 1, 4, 3]), lambda x: tf.ensure_shape(x, [3, 1, 4, 3])),
        (lambda x: raw.ResizeBilinear(images=x, size=[1, 4]), lambda x: raw.ResizeBilinear(images=x, size=[4, 1])),
        (lambda x: tf.reverse(x, [1]), lambda x: tf.reverse(x, [0, 1])),
        (lambda x: raw.AddN(inputs=[x]), lambda x: raw.AddN(inputs=[x, x])),
        (lambda x: tf.where(False, -x, x), lambda x: tf.where([True, False, True], -x, x)),
    ],
)
def test_proved_copies(copy, other):
    assert ops(check(lambda x=floats(None, 1, 4, 3): tf.exp(copy(x)))) == "Exp"
    assert_stays(lambda x=floats(None, 1, 4, 3): other(x), sizes=(3,))


def test_a_division_of_integers_stays_behind_a_broadcast_to_nothing():
    def graph(x=ints(None), k=ints()):
        return raw.TruncateDiv(x=4, y=tf.broadcast_to(k, tf.shape(x)))

    check(graph, feeds=[{"k": np.int32(0)}], sizes=[0])
