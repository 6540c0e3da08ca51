import numpy as np
import pytest

import graphfold
from support import graphdef
from support.graphdef import floats, tf
from support.onnx import assert_stays, check, counts, ops, parse, weights

WIDE = "p = Conv <pads = [1,1,1,1]> (x, k3, b)"
CONSTANTS = {
    "k3": weights(4, 4, 3, 3),
    "k1": weights(4, 4, 1, 1),
    "row": weights(4, 4, 1, 3),
    "column": weights(4, 4, 3, 1),
    "halves": weights(4, 2, 3, 3),
    "single": weights(4, 1, 3, 3),
    "b": weights(4),
    "c": weights(4, seed=1),
    "v": np.abs(weights(4, seed=2)),
    "s": weights(4, 1, 1),
}


def image(body, size="H,W", **constants):
    used = {
        name: array for name, array in (CONSTANTS | constants).items() if f" {name}," in body or f" {name})" in body
    }
    return parse(f"g (float[N,4,{size}] x) => (float[N,?,?,?] y) {{ {body} }}", **used)


@pytest.mark.parametrize(
    "body",
    [
        f"{WIDE}  q = Conv(x, k1, c)  y = Add(p, q)",
        f"{WIDE}  q = Conv(x, k1, c)  y = Sub(q, p)",
        f"{WIDE}  y = Add(x, p)",
        f"{WIDE}  q = Conv(x, k1)  n = BatchNormalization(x, b, c, b, v)  t = Add(q, p)  y = Add(t, n)",
        f"{WIDE}  q = Conv(x, k1)  y = Sum(q, x, p)",
        f"{WIDE}  q = Conv <pads = [0,1,0,1]> (x, row)  r = Conv <pads = [1,0,1,0]> (x, column) "
        "t = Add(q, r)  y = Add(t, p)",
        f"{WIDE}  q = Conv <pads = [1,1,1,1], group = 2> (x, halves)  y = Add(q, p)",
        f"{WIDE}  q = AveragePool <kernel_shape = [3,3], pads = [1,1,1,1], count_include_pad = 1> (x)  y = Add(q, p)",
        f"{WIDE}  q = Conv(x, k1)  r = Conv <pads = [1,1,1,1], group = 4> (q, single, c)  y = Add(r, p)",
        "p = Conv <pads = [1,1,1,1], group = 4> (x, single)  q = Mul(x, s)  y = Add(q, p)",
        "p = Conv <pads = [2,2,2,2], dilations = [2,2], group = 2> (x, halves)  y = Sub(p, x)",
        "p = Conv <pads = [1,1,1,1], strides = [2,2]> (x, k3)  q = Conv <strides = [2,2]> (x, k1)  y = Add(q, p)",
    ],
)
def test_branches_within_one_window_become_one_convolution(body):
    assert ops(check(image(body), sizes=[{"H": 5, "W": 4}, {"N": 1, "H": 1, "W": 1}])) == "Conv"


def test_other_terms_of_the_sum_stay():
    body = f"{WIDE}  r = Relu(x)  q = Conv(x, k1)  t = Add(r, q)  y = Add(t, p)"
    assert ops(check(image(body))) == "Add Conv Relu"


@pytest.mark.parametrize(
    ("body", "constants"),
    [
        ("q = Conv <pads = [0,1,0,1]> (x, row)  r = Conv <pads = [1,0,1,0]> (x, column)  y = Add(q, r)", {}),
        ("p = Conv <pads = [1,1,1,1], group = 4> (x, single)  q = Conv(x, k1)  y = Add(q, p)", {}),
        (f"{WIDE}  q = Conv <pads = [2,0,0,2]> (x, k3)  y = Add(q, p)", {}),
        (f"{WIDE}  q = Conv <pads = [2,2,2,2], dilations = [2,2]> (x, k3)  y = Add(q, p)", {}),
        (f"{WIDE}  q = AveragePool <kernel_shape = [3,3], pads = [1,1,1,1]> (x)  y = Add(q, p)", {}),
        (f"{WIDE}  q = Conv(x, k1, c)  r = Conv <pads = [1,1,1,1], group = 4> (q, single)  y = Add(r, p)", {}),
        (f"{WIDE}  t = Add(x, p)  y = Mul(t, p)", {}),
        (f"{WIDE}  t = Add(x, p)  y = Floor(t)", {}),
        (f"{WIDE}  y = Add(x, p)", {"k3": weights(4, 4, 3, 3) * np.float32(1e30)}),
        (f"{WIDE}  q = Conv(x, k1, c)  y = Add(p, q)", {"c": weights(4) * np.float32(1e-9)}),
        ("p = Conv(x, k1)  y = Add(x, p)", {"k1": weights(1, 4, 1, 1)}),
        ("p = Conv(x, k1)  q = Mul(x, s)  y = Add(q, p)", {"s": weights(5)}),
    ],
)
def test_branches_that_read_other_elements_stay(body, constants):
    assert_stays(image(body, "5,5", **constants))


LORA = """g (float[N,S,256] x) => (float[N,S,300] y) {
    p = MatMul(x, w)  q = Add(p, b)  l = MatMul(x, down)  m = MatMul(l, up)  n = Mul(m, s)  y = Add(q, n) }"""


def test_an_adapter_goes_into_the_weights(monkeypatch):
    monkeypatch.setattr("graphfold.ir.tensor.PIECE_BYTES", 1024)
    model = parse(LORA, w=weights(256, 300), b=weights(300), down=weights(256, 4), up=weights(4, 300), s=0.5)
    assert ops(check(model)) == "Add MatMul"


def test_tied_weights_are_not_copied_past_the_budget():
    text = "g (float[N,2,256] x) => (float[?,?,?] y) { p = MatMul(x, w)  q = Add(p, x)  r = Relu(q)  y = MatMul(r, w) }"
    assert_stays(parse(text, w=weights(256, 256)))


def test_half_precision_weights_are_not_added():
    text = "g (float16[N,4] x) => (float16[N,4] y) { p = MatMul(x, w)  y = Add(p, x) }"
    assert counts(graphfold.optimize(parse(text, w=weights(4, 4).astype(np.float16))))["Add"] == 1


@pytest.mark.parametrize(
    ("body", "left"),
    [
        (f"{WIDE}  y = Conv(p, k1, c)", "Conv"),
        ("p = Conv(x, k1)  y = Conv <pads = [1,1,1,1], strides = [2,2]> (p, k3, c)", "Conv"),
        ("p = Conv(x, k1, b)  y = Conv(p, k3, c)", "Conv"),
        ("p = Conv(x, k1, b)  y = Conv <pads = [1,1,1,1]> (p, k3, c)", "Conv Conv"),
        (f"{WIDE}  y = Conv(p, k3, c)", "Conv Conv"),
        ("p = Conv <group = 4> (x, single)  y = Conv(p, k1)", "Conv Conv"),
        (f"{WIDE}  q = Conv(p, k1, c)  y = Floor(q)", "Conv Conv Floor"),
    ],
)
def test_convolutions_in_a_row(body, left):
    assert ops(check(image(body, "5,5"))) == left


@pytest.mark.parametrize(("between", "left"), [(32, "Gemm"), (4, "Gemm"), (2, "Gemm Gemm")])
def test_products_in_a_row_merge_unless_that_is_more_work(between, left):
    text = "g (float[N,8] x) => (float[N,8] y) { p = Gemm <transB = 1> (x, u, b)  y = Gemm(p, w, c) }"
    model = parse(text, u=weights(between, 8), b=weights(between), w=weights(between, 8, seed=1), c=weights(8))
    assert ops(check(model)) == left


def test_branches_merge_in_a_graphdef():
    def dense(x=floats(None, None, None, 4)):
        wide = tf.nn.bias_add(tf.nn.conv2d(x, weights(3, 3, 4, 4), 1, "SAME"), weights(4))
        return wide + tf.nn.conv2d(x, weights(1, 1, 4, 4), 1, "SAME") + (x * weights(4, seed=1) + 1)

    def depthwise(x=floats(None, 6, 6, 4)):
        wide, narrow = (tf.nn.depthwise_conv2d(x, weights(k, k, 4, 2), [1, 2, 2, 1], "SAME") for k in (3, 1))
        return wide + narrow

    def adapted(x=floats(None, 8)):
        return tf.matmul(x, weights(6, 8), transpose_b=True) + x @ weights(8, 2) @ weights(2, 6)

    assert graphdef.ops(graphdef.check(dense)) == "BiasAdd Conv2D"
    assert graphdef.ops(graphdef.check(depthwise)) == "DepthwiseConv2dNative"
    assert graphdef.ops(graphdef.check(adapted)) == "MatMul"
