"""By default, what a consumer took it still takes, and what it recognized it still recognizes."""

import numpy as np
import pytest
import tensorflow as tf2
from targets.graphdef import probes
from targets.graphdef.probes import AROUND, IMAGE, MATRIX, ROWS, conv, functional, on, on_image
from targets.graphdef.trying import DRIVERS, Trial

import graphfold
from graphfold import targets
from support.consumers import consumer
from support.graphdef import check, counts, floats, raw, tf, weights
from support.savedmodel import export

ANY_IMAGE = floats(None, None, None, 4)


def between_layers(activation):
    return on_image(lambda x: conv(activation(tf.nn.bias_add(x, weights(4)))))


def dilated(x):
    return tf.nn.bias_add(tf.nn.atrous_conv2d(x, weights(3, 3, 4, 4), 2, "SAME"), weights(4))


def upsampled(x):
    return raw.ResizeNearestNeighbor(images=x, size=tf.shape(x)[1:3] * [2, 3])


def deconvolved(x, n):
    shape = tf.shape(x)
    return tf.nn.conv2d_transpose(x, weights(n, n, 4, 4), tf.stack([shape[0], shape[1] * n, shape[2] * n, 4]), n)


def prelu(x):
    return tf.nn.relu(x) + weights(4) * tf.nn.relu(-x)


def spelt_norm(x):
    mean, offset, gamma, variance = np.abs(weights(4, 4))
    factor = tf.rsqrt(raw.Add(x=variance, y=1e-3)) * gamma
    return raw.Add(x=x * factor, y=offset - mean * factor)


def nested(x):
    return tf.while_loop(lambda n, _: n < 2, lambda n, x: (n + 1, probes.counted(x * 2.0) + 3.0), [0, x])[1]


def decoded(x):
    return tf.nn.conv2d(raw.ResizeNearestNeighbor(images=x, size=[16, 12]), weights(3, 3, 32, 16), 1, "SAME")


TEMPTATIONS = {
    **{(name, "repeated pixels"): on(floats(1, 8, 6, 32), decoded) for name in probes.PROBES},
    ("tflite", "Gelu"): between_layers(probes.gelu),
    ("tflite", "hard-swish"): between_layers(lambda x: x * (tf.nn.relu6(x + 3.0) / 6.0)),
    ("tflite", "L2 normalization"): between_layers(lambda x: tf.nn.l2_normalize(x, 3)),
    ("tflite", "clip"): on(MATRIX, lambda x: tf.clip_by_value(x, -0.5, 1.0)),
    ("tflite", "padded pool"): on(IMAGE, lambda x: tf.nn.max_pool(tf.pad(tf.nn.relu(x), AROUND), 3, 2, "VALID")),
    ("tflite", "dilation"): on(IMAGE, dilated),
    ("tflite", "loop"): on(MATRIX, probes.counted),
    ("tflite", "nested loops"): on(MATRIX, nested),
    ("tflite", "loop with lists"): on(ROWS, lambda x: probes.recurrent(x, lists=True)),
    ("tflite", "While"): functional(ROWS, lambda x: probes.recurrent(x, lists=True, last_step=True)),
    ("tf2onnx", "last step"): functional(ROWS, lambda x: probes.recurrent(x, lists=True, last_step=True)),
    ("tf2onnx", "two lists"): functional(ROWS, probes.two_loops),
    ("tf2onnx", "loop"): on(MATRIX, probes.counted),
    ("opencv4", "clip"): on_image(lambda x: tf.nn.relu(tf.clip_by_value(x, -0.5, 1.0))),
    ("opencv4", "L2 normalization"): between_layers(lambda x: tf.nn.l2_normalize(x, 3)),
    ("opencv4", "leaky Relu"): between_layers(lambda x: tf.maximum(0.2 * x, x)),
    ("opencv4", "PRelu"): between_layers(lambda x: prelu(conv(prelu(x)))),
    ("opencv4", "upsampling"): on(ANY_IMAGE, lambda x: upsampled(conv(upsampled(conv(x))))),
    ("opencv4", "transposed convolution"): on(ANY_IMAGE, lambda x: deconvolved(conv(deconvolved(conv(x), 2)), 3)),
    ("opencv4", "dilation"): on(IMAGE, dilated),
    ("opencv4", "equal slices"): on_image(lambda x: x[:, :, :, :2] * x[:, :, :, 2:]),
    ("opencv4", "square"): on_image(lambda x: tf.square(x - tf.tanh(x))),
    ("opencv4", "uniform bias"): on_image(lambda x: tf.nn.bias_add(x, np.ones(4, np.float32)) * 2.0),
    ("opencv4", "shift"): on_image(lambda x: tf.nn.max_pool(x, 2, 2, "VALID") * np.abs(weights(4)) + weights(4)),
    ("opencv4", "batch norm"): on_image(
        lambda x: spelt_norm(tf.squeeze(conv(tf.reduce_mean(x, [1, 2], True)), [1, 2]))
    ),
    ("opencv4", "copy"): on(MATRIX, lambda x: tf.reshape(x, [2, 4])),
}


@pytest.mark.parametrize(("name", "case"), TEMPTATIONS)
def test_what_worked_still_works(name, case):
    trial = TEMPTATIONS[name, case]()
    assert (trial.fault(name), trial.fault(name, check(trial.graph, target="portable"))) == ("", "")


@pytest.mark.parametrize("name", probes.PROBES)
def test_each_pattern_is_tried(name):
    assert {(name, pattern.name) for pattern in targets.built_in("graphdef", name).patterns} <= set(TEMPTATIONS)


@pytest.mark.parametrize(
    ("fused", "activation"),
    [
        ("GELU", tf2.nn.gelu),
        ("GELU", lambda x: tf2.nn.gelu(x, approximate=True)),
        ("HARD_SWISH", lambda x: x * tf.nn.relu6(x + 3.0) * (1 / 6)),
        ("L2_NORMALIZATION", lambda x: tf.nn.l2_normalize(x, -1)),
    ],
)
def test_tensorflow_lite_still_has_one_op_for_a_formula(fused, activation):
    result = check(between_layers(activation)().graph, target="portable")
    assert fused in consumer(DRIVERS, "tflite").run("model.pb", result.SerializeToString(), {"x": None}, ["y"])


def test_the_loop_of_a_saved_model_converts_once_it_is_frozen(tmp_path):
    export(tmp_path / "model", serving_default=lambda x=ROWS: {"y": probes.recurrent(x, lists=True)})
    graphfold.optimize_file(tmp_path / "model", tmp_path / "frozen.pb")
    trial = Trial(tf.GraphDef.FromString((tmp_path / "frozen.pb").read_bytes()))
    assert (trial.fault("tflite"), trial.fault("tf2onnx")) == ("", "")


def test_a_shift_moves_to_the_layout_of_its_convolution():
    def model(x=IMAGE):
        return conv(tf.transpose(tf.nn.relu(tf.transpose(conv(x), [0, 3, 1, 2]) + weights(4, 1, 1)), [0, 2, 3, 1]))

    result = check(model, target="portable")
    assert ("Transpose" in counts(result), Trial(result).fault("opencv4")) == (False, "")


def test_a_bias_that_opencv_misreads_in_any_layout_keeps_no_transposes():
    def model(x=IMAGE):
        return tf.transpose(tf.nn.bias_add(tf.transpose(x, [0, 3, 1, 2]), weights(8)), [0, 2, 3, 1])

    assert counts(check(model, target="portable")) == {"Add": 1}


def test_a_consumer_that_can_never_take_the_model_sets_no_limits():
    def square(x):
        return tf.square(x - tf.tanh(x))

    assert "SquaredDifference" not in counts(check(lambda x=MATRIX: square(x), target="portable"))
    assert "SquaredDifference" in counts(check(lambda x=MATRIX: square(tf.cumsum(x)), target="portable"))


def test_constants_fold_whatever_form_their_reader_is_left_in():
    result = check(lambda x=IMAGE: tf.tanh(x) + tf.exp(weights(2, 6, 8, 4)), target="portable")
    assert "Exp" not in counts(result)
