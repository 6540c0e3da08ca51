"""Which variables become constants, and what becomes of the others."""

import numpy as np
import pytest

import graphfold
from support.savedmodel import (
    assert_alike,
    check,
    export,
    floats,
    in_python,
    in_session,
    module,
    ops,
    stored,
    tf,
    weights,
)

X = weights(2, 160, seed=1)
ONCE = [("serving_default", {"x": X})]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "model"


def normalized(m, x):
    return tf.nn.batch_normalization(x @ m.w, m.mean, m.variance, None, None, 1e-3)


@pytest.fixture
def m():
    return module(w=weights(160, 160), mean=weights(160), variance=weights(160) ** 2 + 1, total=1.0)


def test_a_batch_norm_folds_and_only_large_weights_are_variables_again(folder, m):
    m.slot = tf.Variable(weights(300, 300))
    result = check(export(folder, m, serving_default=lambda x=floats(None, 160): {"y": normalized(m, x)}), ONCE)
    assert not {"Mul", "Rsqrt", "StatefulPartitionedCall"} & ops(result).keys()
    assert stored(result) == [[160, 160]]


def test_reads_and_writes_keep_their_order(folder, m):
    def step(x=floats(None, 160)):
        before = m.total.read_value()
        m.total.assign(before * 2)
        between = m.total + 0
        m.total.assign_add(tf.reduce_mean(x))
        return {"before": before, "between": between}

    export(folder, m, step=step, serving_default=lambda x=floats(None, 160): {"y": x * m.total})
    assert stored(check(folder, [("step", {"x": X}), *ONCE] * 2, verify=True)) == [[]]


def test_a_write_happens_though_no_output_depends_on_it(folder, m):
    def constant():
        m.total.assign_add(1.0)
        return {"status": tf.constant(0), "table": tf.constant(weights(200, 200))}

    def echo(x=floats(None, 160)):
        m.w.scatter_nd_update([[0]], x[:1])
        return {"x": x}

    export(
        folder, m, constant=constant, echo=echo, serving_default=lambda x=floats(None, 160): {"y": x @ m.w * m.total}
    )
    check(folder, [("constant", {}), *ONCE, ("echo", {"x": X}), *ONCE])


@pytest.mark.parametrize("way", ["batched", "stopped", "mapped"])
def test_a_variable_stays_if_its_handle_cannot_be_followed(folder, m, way):
    def serve(x=floats(None, 160)):
        if way == "batched":
            return {"y": tf.nondifferentiable_batch_function(1, 2, 1)(lambda rows: rows * m.mean)(x)}
        if way == "stopped":
            return {"y": x * tf.raw_ops.ReadVariableOp(resource=tf.stop_gradient(m.mean.handle), dtype=tf.float32)}
        return {"y": tf.data.Dataset.from_tensors(x).map(lambda rows: rows * m.mean).get_single_element()}

    assert stored(check(export(folder, m, serving_default=serve), ONCE)) == [[160]]


def test_a_variable_that_only_a_dropped_signature_assigns_is_a_constant(folder, m):
    export(
        folder,
        m,
        reset=lambda: {"total": m.total.assign(0)},
        serving_default=lambda x=floats(2, 160): {"y": x + m.total},
    )
    report = graphfold.optimize_file(folder, result := folder.with_name("out"), signature="serving_default")
    assert "VarHandleOp" not in ops(result)
    assert "signature reset" in str(report)
    assert_alike(in_session(folder, ONCE), in_session(result, ONCE))


def test_a_variable_that_only_a_decided_branch_assigns_is_a_constant(folder, m):
    def serve(x=floats(None, 160), training=tf.TensorSpec([], tf.bool)):
        def update():
            m.mean.assign(tf.reduce_mean(x, 0))
            return x

        return {"y": tf.cond(training, update, lambda: normalized(m, x))}

    export(folder, m, serving_default=serve)
    graphfold.optimize_file(folder, result := folder.with_name("out"), bind={"training": False}, verify=True)
    assert stored(result) == [[160, 160]]
    assert_alike(in_session(folder, [("serving_default", {"x": X, "training": False})]), in_python(result, ONCE))


def test_variables_freeze_inside_loops_branches_and_compiled_calls(folder, m):
    compiled = tf.function(lambda x: x + m.mean, jit_compile=True, autograph=False)

    def serve(x=floats(None, 160)):
        def body(i, y):
            m.total.assign_add(1.0)
            return i + 1, tf.cond(i > 0, lambda: tf.tanh(y @ m.w), lambda: y + tf.gather(m.w, i))

        y = tf.while_loop(lambda i, _: i < tf.shape(x)[0] + 1, body, (0, x))[1]
        y = tf.switch_case(tf.shape(x)[0] % 2, [lambda: y * m.variance, lambda: y])
        return {
            "y": compiled(y) * m.total,
            "picked": m.w.gather_nd([[1, 2]]),
            "shape": tf.raw_ops.VariableShape(input=m.w.handle),
        }

    result = check(export(folder, m, serving_default=serve), ONCE * 2)
    assert not {"ResourceGather", "ResourceGatherNd", "VariableShape"} & ops(result).keys()
    assert stored(result) == [[], [160, 160]]


def test_a_gather_keeps_its_batch_axes(folder, m):
    rows = tf.TensorSpec([160, 3], tf.int32)
    export(
        folder,
        m,
        serving_default=lambda i=rows: {
            "y": tf.raw_ops.ResourceGather(resource=m.w.handle, indices=i, dtype=tf.float32, batch_dims=1)
        },
    )
    check(folder, [("serving_default", {"i": np.arange(480, dtype=np.int32).reshape(160, 3) % 160})])


def test_a_random_generator_goes_on_from_its_state(folder):
    m = module(generator=tf.random.Generator.from_seed(5))
    m.generator.normal([7])
    export(folder, m, serving_default=lambda x=floats(2, 160): {"y": x + m.generator.normal([160])})
    check(folder, ONCE * 2, verify=True)


def test_signatures_that_fold_alike_share_the_folded_weight(folder, m):
    export(
        folder,
        m,
        serving_default=lambda x=floats(None, 160): {"y": tf.nn.softmax(normalized(m, x))},
        features=lambda x=floats(None, 160): {"y": tf.nn.relu(normalized(m, x))},
    )
    result = check(folder, [*ONCE, ("features", {"x": X})])
    assert (stored(result), ops(result)["Mul"]) == ([[160, 160]], 0)


@pytest.mark.parametrize("is_variable", [True, False])
@pytest.mark.parametrize("scale", [1.0, 3.0])
def test_a_shared_weight_is_not_copied_to_fold_it_in_two_ways(folder, m, scale, is_variable):
    w = m.w if is_variable else tf.constant(weights(160, 160))
    export(
        folder,
        m,
        serving_default=lambda x=floats(None, 160): {"y": x @ w * scale},
        half=lambda x=floats(None, 160): {"y": x @ w * 0.5},
    )
    assert stored(check(folder, [*ONCE, ("half", {"x": X})])) == [[160, 160]]


def test_holding_one_shared_weight_leaves_the_others_free_to_fold(folder, m):
    m.head = tf.Variable(weights(160, 200))
    export(
        folder,
        m,
        serving_default=lambda x=floats(None, 160): {"y": tf.nn.relu(normalized(m, x)) @ m.head},
        half=lambda x=floats(None, 160): {"y": tf.nn.relu(normalized(m, x)) @ m.head * 0.5},
    )
    result = check(folder, [*ONCE, ("half", {"x": X})])
    assert (stored(result), ops(result)["Mul"]) == ([[160, 160], [160, 200]], 1)


def test_a_loop_that_signatures_specialize_differently_exists_for_each(folder, m):
    @tf.function(autograph=False, input_signature=[floats(None, 160), tf.TensorSpec([], tf.float32)])
    def repeated(x, k):
        return tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, tf.tanh(y * k) + m.mean), (0, x))[1]

    export(
        folder,
        m,
        serving_default=lambda x=floats(None, 160): {"y": repeated(x, 2.0)},
        other=lambda x=floats(None, 160): {"y": repeated(x, -3.0)},
    )
    check(folder, [*ONCE, ("other", {"x": X})])


def test_a_keras_export_with_its_two_signatures_is_one_graph_that_converts(folder):
    layers = tf.keras.layers
    stack = [layers.Conv2D(64, 3), layers.BatchNormalization(), layers.Dropout(0.5), layers.Conv2D(64, 3)]
    model = tf.keras.Sequential([tf.keras.Input((8, 8, 3), name="x"), *stack])
    model.export(str(folder), verbose=False)
    result = check(folder, [(key, {"x": weights(2, 8, 8, 3)}) for key in ("serve", "serving_default")])
    assert (ops(result)["Conv2D"], ops(result)["Mul"]) == (2, 0)
    assert tf.lite.TFLiteConverter.from_saved_model(str(result)).convert()


def test_a_recurrent_layer_converts_and_keeps_its_large_weights_in_the_checkpoint(folder):
    model = tf.keras.Sequential([tf.keras.Input((3, 4), 1, name="x"), tf.keras.layers.LSTM(80)])
    model.export(str(folder), input_signature=[tf.TensorSpec([1, 3, 4], name="x")], verbose=False)
    result = check(folder, [(key, {"x": weights(1, 3, 4)}) for key in ("serve", "serving_default")])
    assert stored(result) == [[80, 320]]
    assert (result / "saved_model.pb").stat().st_size < 40_000
    assert tf.lite.TFLiteConverter.from_saved_model(str(result)).convert()


def test_the_result_can_be_part_of_a_new_model(folder, m):
    result = check(export(folder, m, serving_default=lambda x=floats(None, 160): {"y": x @ m.w}), ONCE)
    outer = module(inner=tf.saved_model.load(str(result)))
    export(folder, outer, serving_default=lambda x=floats(None, 160): outer.inner.signatures["serving_default"](x=-x))
    assert stored(check(folder, ONCE)) == [[160, 160]]
