import numpy as np
import pytest

from support.onnx import assert_stays, check, ops, parse

SPECIAL = [{"x": [[[-0.0, 0.0, np.nan, np.inf]]]}, {}]
END = 2**63 - 1


def graph(body, **constants):
    return parse(
        f"g (float[N,1,4] x) => (float[?] y) {{ {body} r = Reciprocal(v) y = Reshape(r, flat) }}",
        flat=[-1],
        **constants,
    )


@pytest.mark.parametrize(
    ("body", "constants"),
    [
        ("v = Reshape(x, c)", {"c": [0, 1, 4]}),
        ("s = Shape(x) v = Expand(x, s)", {}),
        ("v = Tile(x, c)", {"c": [1, 1, 1]}),
        ("v = Slice(x, a, b)", {"a": [0, 0], "b": [END, 5]}),
        ("v = Pad(x, c)", {"c": [0] * 6}),
        ("v = Gather<axis=2>(x, c)", {"c": [0, 1, -2, 3]}),
        ("v = Split<num_outputs=1>(x)", {}),
        ("e = Slice(x, a, a) v = Concat<axis=0>(e, x)", {"a": [0]}),
        ("v = ReduceMax(x, c)", {"c": [1]}),
        ("v = Mul(c, x)", {"c": [1.0] * 4}),
        ("v = Div(x, c)", {"c": 1.0}),
        ("v = Pow(x, c)", {"c": 1.0}),
        ("v = Sub(x, c)", {"c": 0.0}),
        ("v = Add(x, c)", {"c": -0.0}),
        ("v = Min(x, c)", {"c": np.inf}),
        ("n = Neg(x) v = Where(c, n, x)", {"c": False}),
    ],
)
def test_an_op_that_returns_its_input_goes(body, constants):
    assert (
        ops(check(graph(body, **constants), feeds=SPECIAL[:1] if "Reduce" not in body else [{}]))
        == "Reciprocal Reshape"
    )


@pytest.mark.parametrize(
    ("body", "constants"),
    [
        ("v = Slice(x, a, b, c, a)", {"a": [-1], "b": [-END], "c": [2]}),
        ("v = Slice(x, a, b)", {"a": [0], "b": [2]}),
        ("v = Pad(x, c)", {"c": [0, 0, 1, 0, 0, -1]}),
        ("v = Gather<axis=2>(x, c)", {"c": [0, 2, 1, 3]}),
        ("v = ReduceL2(x, c)", {"c": [1]}),
        ("v = Add(x, c)", {"c": 0.0}),
        ("v = Sub(x, c)", {"c": -0.0}),
        ("v = Mul(x, c)", {"c": 1.0000001}),
        ("v = Mul(x, c)", {"c": [[1.0], [1.0]]}),
        ("v = Pow(c, x)", {"c": 1.0}),
    ],
)
def test_an_op_that_only_looks_idle_stays(body, constants):
    assert_stays(graph(body, **constants), feeds=SPECIAL)


def test_adding_an_integer_zero_goes():
    assert ops(check(parse("g (int64[N] x) => (int64[N] y) { v = Add(x, c) y = Abs(v) }", c=0))) == "Abs"


def test_a_decided_where_that_broadcasts_stays():
    assert_stays(parse("g (float[1] x, float[4] z) => (float[4] y) { y = Where(c, x, z) }", c=True))
