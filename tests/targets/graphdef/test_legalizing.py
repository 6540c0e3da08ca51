"""A named target gets other forms for those that it lacks. The probes of the tables cover more of them."""

import numpy as np
import pytest
from targets.graphdef.probes import IMAGE, MATRIX, ROWS, conv, counted, functional, on, on_image, recurrent

from support.graphdef import assert_stays, build, check, counts, floats, ints, raw, tf, weights

LACKED = {
    ("opencv4", "Neg"): on_image(lambda x: -tf.tanh(x)),
    ("opencv4", "Rsqrt"): on_image(lambda x: tf.rsqrt(tf.sigmoid(x))),
    ("opencv4", "Inv"): on_image(lambda x: raw.Inv(x=tf.sigmoid(x))),
    ("opencv4", "RealDiv"): on_image(lambda x: 1.0 / tf.sigmoid(x)),
    ("opencv4", "Pow"): on_image(lambda x: x**3.0),
    ("opencv4", "Maximum"): on_image(lambda x: tf.maximum(x, 0.25)),
    ("opencv4", "Minimum"): on_image(lambda x: tf.minimum(0.25, x)),
    ("opencv4", "SplitV"): on_image(lambda x: tf.concat(tf.split(x, [1, 3], 3)[::-1], 3)),
    ("opencv4", "Unpack"): on(ROWS, lambda x: tf.subtract(*tf.unstack(x))),
    ("opencv4", "BatchMatMulV2"): on(ROWS, lambda x: raw.BatchMatMulV2(x=x, y=weights(4, 3)) + weights(3)),
    ("opencv4", "Erfc"): on(MATRIX, lambda x: 0.5 * x * tf.erfc(-x * 0.5**0.5)),
    ("opencv4", "Enter"): on(MATRIX, counted),
    ("opencv4", "StatelessWhile"): functional(MATRIX, counted),
    ("opencv4", "TensorListGetItem"): functional(ROWS, lambda x: recurrent(x, lists=True, last_step=True)),
    ("tf2onnx", "Erfc"): on(MATRIX, tf.erfc),
    ("tf2onnx", "TensorListSetItem"): on(ROWS, lambda x: recurrent(x, lists=True)),
    ("tflite", "TensorArrayV3"): on(ROWS, lambda x: recurrent(x, lists=False)),
    ("tflite", "ShapeN"): on(floats(None, 4), lambda x: tf.add(*tf.shape_n([tf.boolean_mask(x, x > 0), x[0]]))),
}


@pytest.mark.parametrize(("name", "op"), LACKED)
def test_an_op_that_the_target_lacks_goes(name, op):
    trial = LACKED[name, op]()
    result = check(trial.graph, target=name)
    assert (op in counts(trial.graph), op in counts(result), trial.fault(name, result)) == (True, False, "")


@pytest.mark.parametrize(("size", "padding"), [((7, 9), "SAME"), ((8, 11), "VALID")])
def test_a_dilation_is_spelt_out_at_any_size(size, padding):
    trial = on(floats(1, *size, 4), lambda x: conv(x, 3, padding=padding, dilations=[1, 2, 3, 1]))()
    assert trial.fault("opencv4", check(trial.graph, target="opencv4")) == ""


def test_a_fold_does_not_undo_a_decomposition_beside_an_op_that_stays_refused():
    def model(x=floats(None, 4)):
        return raw.BatchMatMulV2(x=tf.reshape(tf.tanh(x) + weights(4), [-1, 2, 4]), y=weights(4, 3))

    assert counts(check(model, sizes=(2, 4), target="opencv4"))["Mul"] == 1


def test_erfc_stays_where_its_small_results_matter():
    assert_stays(lambda x=MATRIX: tf.log(tf.erfc(x * x + 4.0)), target="tf2onnx")


@pytest.mark.parametrize("is_functional", [False, True])
def test_a_loop_stays_if_its_trips_are_unknown_or_too_many(is_functional):
    def loop(x, trips):
        return tf.while_loop(lambda n, _: n < trips, lambda n, x: (n + 1, tf.tanh(x)), [0, x])[1]

    for model in (lambda x=MATRIX, n=ints(): loop(x, n), lambda x=MATRIX: loop(x, 5000)):
        assert counts(check(build(model, functional=is_functional), target="opencv4"))["Tanh"] == 1


@pytest.mark.parametrize("is_functional", [False, True])
def test_a_long_loop_is_no_cycle_of_rules(is_functional):
    def model(x=MATRIX):
        return tf.while_loop(lambda n, _: n < 300, lambda n, x: (n + 1, tf.sin(x)), [0, x])[1]

    assert counts(check(build(model, functional=is_functional), target="opencv4")) == {"Sin": 300}


def test_a_loop_that_the_target_takes_stays():
    assert "LoopCond" in counts(check(lambda x=MATRIX: counted(x), target="tflite"))


def test_an_array_that_is_read_elsewhere_keeps_its_writes():
    def model(x=MATRIX, n=ints()):
        array = tf.TensorArray(tf.float32, 2, clear_after_read=False).write(0, x).write(1, -x)
        return array.read(0), array.read(n)

    result = counts(check(model, feeds=[{"n": np.int32(1)}]))
    assert (result["TensorArrayWriteV3"], result["TensorArrayReadV3"]) == (2, 1)


def test_the_last_write_to_a_place_in_a_list_counts():
    def model(x=MATRIX):
        typed = {"element_shape": [2, 4], "element_dtype": tf.float32}
        items = raw.TensorListReserve(num_elements=2, **typed)
        for index, item in [(0, x), (1, tf.sin(x)), (0, tf.cos(x))]:
            items = raw.TensorListSetItem(input_handle=items, index=index, item=item)
        return raw.TensorListStack(input_handle=items, **typed)

    assert counts(check(model)) == {"Sin": 1, "Cos": 1, "Pack": 1}


def test_an_input_keeps_any_rank_if_something_else_reads_it():
    def model(x=tf.TensorSpec(None)):
        return conv(x), tf.tanh(x)

    result = check(model, feeds=[{"x": weights(*IMAGE.shape)}], target="tf2onnx")
    assert result.node[0].attr["shape"].shape.unknown_rank
