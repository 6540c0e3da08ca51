import numpy as np
import pytest

import graphfold
from graphfold.ir import comparing
from graphfold.passes.simplify import cleanup
from support.onnx import assert_stays, check, ops, parse, weights


def test_dead_code_goes_and_unused_inputs_stay():
    result = check("g (float[2] x, float[2] unused) => (float[2] y) { dead = Sin(unused) y = Cos(x) }")
    assert (ops(result), [info.name for info in result.graph.input]) == ("Cos", ["x", "unused"])


def test_identities_go_and_the_output_keeps_its_name():
    assert ops(check("g (float[2] x) => (float[2] y) { a = Identity(x) b = Sin(a) y = Identity(b) }")) == "Sin"


def test_an_output_that_copies_an_input_or_an_output_needs_its_identity():
    assert_stays(
        "g (float[2] x) => (float[2] a, float[2] b, float[2] c) { a = Identity(x) b = Sin(x) c = Identity(b) }"
    )


def test_two_outputs_may_be_one_constant():
    assert ops(check(parse("g () => (float[1] a, float[1] b) { a = Identity(c) b = Identity(c) }", c=[1.0]))) == ""


def test_inference_dropout_goes():
    assert ops(check("g (float[2] x) => (float[2] y) { d = Dropout(x) y = Sin(d) }")) == "Sin"


def test_a_dropout_that_drops_nothing_goes():
    text = "g (float[2] x) => (float[2] y) { d = Dropout(x, r, t) y = Sin(d) }"
    assert ops(check(parse(text, r=0.0, t=True))) == "Sin"


def test_dropout_stays_for_its_mask():
    assert_stays("g (float[2] x) => (bool[2] mask) { d, mask = Dropout(x) }")


def test_training_dropout_stays():
    model = parse("g (float[2] x) => (float[2] y) { d = Dropout(x, r, t) y = Sin(d) }", r=0.5, t=True)
    assert ops(graphfold.optimize(model)) == "Dropout Sin"


def test_equal_nodes_are_shared_whatever_the_operand_order():
    text = (
        "g (float[2] x, float[2] z) => (float[2] y) { a = Mul(x, z) b = Mul(z, x) c = Sin(a) d = Sin(b) y = Sub(c, d) }"
    )
    assert ops(check(text)) == "Mul Sin Sub"


def test_nodes_with_other_attributes_or_output_counts_differ():
    assert_stays("""g (float[6] x) => (float[6] a, float[6] b, float[3] c, float[2] d) {
        a = Elu<alpha=0.5>(x) b = Elu<alpha=0.25>(x)
        c, c1 = Split<num_outputs=2>(x) d, d1, d2 = Split<num_outputs=3>(x) }""")


def test_random_twins_stay_apart():
    model = parse("g (float[2] x) => (float[2] y) { a = RandomNormalLike(x) b = RandomNormalLike(x) y = Sub(a, b) }")
    assert ops(graphfold.optimize(model)) == ops(model)


def test_equal_weights_are_stored_once_and_nearly_equal_ones_twice():
    text = """g (float[N,200] x) => (float[N,200] y) {
        p = MatMul(x, a) s = Sin(p) q = MatMul(s, b) t = Sin(q) y = MatMul(t, c) }"""
    same = weights(200, 200) / 16
    other = same.copy()
    other[-1, -1] += 1
    assert len(check(parse(text, a=same, b=same.copy(), c=other)).graph.initializer) == 2


def test_zeros_of_either_sign_are_different_constants():
    text = "g (float[1] x) => (float[1] y, float[1] z) { y = Div(x, a) z = Div(x, b) }"
    assert_stays(parse(text, a=np.float32([0.0]), b=np.float32([-0.0])))


@pytest.mark.parametrize("size", [100, 20_000])
def test_constants_that_start_alike_are_told_apart_without_comparing_each_pair(size, monkeypatch):
    compared = []
    monkeypatch.setattr(cleanup, "same_elements", lambda a, b: compared.append(a) or comparing.same_elements(a, b))
    masks = {f"m{i}": np.eye(1, size, size - 1, np.float32)[0] * (1 + i % 60) for i in range(120)}
    model = parse(f"g (float[{size}] x) => (float[{size}] y) {{ y = Sum(x, {', '.join(masks)}) }}", **masks)
    assert len(graphfold.optimize(model).graph.initializer) == 60
    assert len(compared) < 12 * len(masks)
    check(model)
