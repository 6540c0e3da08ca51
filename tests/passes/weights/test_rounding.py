"""Rounding is not amplified, and what only passes it on does not stand in the way."""

import numpy as np
import pytest

import graphfold
from graphfold.passes.analysis import rounding
from support.onnx import assert_stays, check, counts, ops, parse, session, weights

NUMBERS = {"one": 1.0, "zero": 0.0, "a": 61.0, "b": 183.0, "three": 3.0, "guard": 1e-9, "low": -1e7, "bias": 0.22}
ROUNDED = "p = Div(x, a)  q = Mul(p, b)"
"""Gathered, this is x * 3. As it stands it gives a little less for x = 1."""
ONE = [{"x": [1.0]}]


def vector(body, result="float", **numbers):
    return parse(f"g (float[1] x, bool c) => ({result}[?] y) {{ {body} }}", **NUMBERS | numbers)


@pytest.mark.parametrize(
    ("rest", "result"),
    [
        ("y = Floor(q)", "float"),
        ("y = Less(q, three)", "bool"),
        ("y = Cast<to=7>(q)", "int64"),
        ("y = Mod<fmod=1>(q, three)", "float"),
        ("d = Sub(q, x)  e = Sub(d, x)  f = Sub(e, x)  y = Sign(f)", "float"),
        ("r = Concat<axis=0>(q, x)  m = ReduceMean(r)  y = Floor(m)", "float"),
        ("r = Relu(q)  y = Log(r)", "float"),
        ("r = Relu(q)  s = Add(r, guard)  y = Sqrt(s)", "float"),
        ("y = Pow(q, bias)", "float"),
        ("y = Div(x, q)", "float"),
        ("y = Acos(q)", "float"),
        ("r0 = Abs(q)  " + "  ".join(f"r{i + 1} = Add(r{i}, x)" for i in range(20)) + "  y = Floor(r20)", "float"),
    ],
)
def test_steps_stay_in_front_of_a_step_or_an_edge(rest, result):
    assert_stays(vector(f"{ROUNDED}  {rest}", result), feeds=ONE)


@pytest.mark.parametrize(
    ("rest", "result"),
    [
        ("y = Div(q, x)", "float"),
        ("y = Pow(q, three)", "float"),
        ("y = IsNaN(q)", "bool"),
        ("y = Sin(q)", "float"),
        ("y = ArgMax(q)", "int64"),
        ("y = Cast<to=10>(q)", "float16"),
        ("r = Abs(q)  s = Add(r, one)  y = Log(s)", "float"),
        ("r = Tanh(q)  y = Less(r, three)", "bool"),
    ],
)
def test_steps_gather_where_nothing_amplifies_them(rest, result):
    model = vector(f"{ROUNDED}  {rest}", result)
    assert counts(check(model)).total() == counts(model).total() - 1


@pytest.mark.parametrize(
    "body",
    [
        f"r = If(c) <then_branch = t () => (float[1] q) {{ {ROUNDED} }},"
        " else_branch = e () => (float[1] n) { n = Neg(x) }>  y = Floor(r)",
        f"{ROUNDED}  y = Loop(trips, c, q) <body = l (int64 i, bool go, float[1] s) => (bool on, float[1] t)"
        " { on = Identity(go)  f = Floor(s)  t = Add(f, x) }>",
        "y = Loop(trips, c, x) <body = l (int64 i, bool go, float[1] s) => (bool on, float[1] q)"
        " { on = Identity(go)  f = Floor(s)  p = Div(f, a)  q = Mul(p, b) }>",
    ],
)
def test_a_step_is_seen_across_the_border_of_a_body(body):
    assert counts(check(vector(body, trips=5), feeds=[{"x": [1.0], "c": True}]))["Div"] == 1


def test_a_value_that_gains_a_sensitive_reader_keeps_its_rounding():
    """The survey is taken for the first pair of steps, before the two Abs become one."""
    body = """u = Mul(x, a)  v = Mul(u, a)  p = Div(x, a)  p2 = Div(x, a)  q = Mul(p, b)  q2 = Mul(p2, b)
        m = Abs(q)  m2 = Abs(q2)  f = Floor(m2)  y = Concat<axis=0>(v, m, f)"""
    model = vector(body)
    assert session(check(model)).run(None, {"x": np.ones(1, np.float32), "c": np.array(True)})[0][2] == 2


def test_a_comparison_that_has_gone_holds_nothing_up():
    body = "m = MatMul(x, w)  q = Mul(m, a)  t = Greater(q, zero)  n = Mul(q, bias)  y = Where(t, q, n)"
    model = parse(f"g (float[N,4] x) => (float[N,4] y) {{ {body} }}", w=weights(4, 4), **NUMBERS)
    assert ops(check(model)) == "LeakyRelu MatMul"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("q = Sub(one, x)  y = Add(q, guard)", 1e-9),
        ("q = Sub(one, x)  m = Mul(q, low)  y = Add(m, bias)", 0.22),
        ("m = Reshape(x, square)  q = Gemm(m, w, ones)  g = Add(q, guard)  y = Reshape(g, flat)", 1e-9),
    ],
)
def test_an_addend_behind_a_cancellation_keeps_its_digits(body, expected):
    result = check(vector(body, w=[[-1.0]], ones=[1.0], square=[1, 1], flat=[1]))
    assert session(result).run(None, {"x": np.ones(1, np.float32), "c": np.array(True)})[0] == np.float32(expected)


def test_the_mean_of_ones_meets_its_threshold():
    text = "g (float[1,1,5,5] x) => (bool[1,1,1,1] y) { s = Conv(x, w)  m = Div(s, n)  y = GreaterOrEqual(m, one) }"
    model = parse(text, w=np.ones((1, 1, 5, 5), np.float32), n=25.0, one=1.0)
    assert_stays(model, feeds=[{"x": np.ones((1, 1, 5, 5))}])


@pytest.mark.parametrize(
    ("rest", "result"),
    [
        ("y = Relu(n)", "float"),
        ("s = Softmax(n)  y = Log(s)", "float"),
        ("y = ArgMax(n)", "int64"),
        ("y = LayerNormalization(n, g)", "float"),
        (
            "u = ReduceMean<axes=[3]>(n)  d = Sub(n, u)  q = Mul(d, d)  v = ReduceMean<axes=[3]>(q)"
            "  e = Add(v, guard)  r = Sqrt(e)  y = Div(d, r)",
            "float",
        ),
    ],
)
def test_a_batch_norm_still_folds(rest, result):
    """Even behind a bias that training has left next to 0."""
    body = f"c = Conv(x, w, tiny)  n = BatchNormalization(c, g, g, g, var)  {rest}"
    constants = {"w": weights(4, 4, 1, 1), "g": weights(4), "var": weights(4) ** 2, "tiny": weights(4) * 1e-8}
    model = parse(f"g (float[2,4,3,4] x) => ({result}[?,?,?,?] y) {{ {body} }}", opset=17, guard=1e-12, **constants)
    assert "BatchNormalization" not in ops(check(model))


def test_a_sum_of_sums_stays_in_front_of_a_step():
    text = "g (float[2,3,4] x) => (float[2,1,1] y) { r = ReduceSum(x, i)  s = ReduceSum(r, j)  y = Floor(s) }"
    assert_stays(parse(text, i=[1], j=[2]))


def test_the_analysis_takes_linear_work(monkeypatch):
    """Every pair of steps in the second half is gathered, and every one in the first is asked about."""
    visits, sources = [], rounding._Survey._sources
    monkeypatch.setattr(rounding._Survey, "_sources", lambda *call: visits.append(1) or sources(*call))
    links = (
        f"p{i} = Div(v{i}, a)  q{i} = Mul(p{i}, b)  v{i + 1} = {'Floor' if i == 99 else 'Sin'}(q{i})"
        for i in range(200)
    )
    result = graphfold.optimize(vector(f"v0 = Sin(x)  {'  '.join(links)}  y = Sin(v200)"))
    assert (counts(result)["Div"], len(visits) < 3000) == (100, True)
