import numpy as np
import pytest

from support.onnx import assert_stays, check, counts, ops, parse

SPECIAL = [{"x": [-0.0, np.nan, -np.inf, 2]}]


@pytest.mark.parametrize(
    ("body", "left"),
    [
        ("a = Neg(x) v = Neg(a)", "Sin"),
        ("a = Abs(x) v = Abs(a)", "Abs Sin"),
        ("a = Floor(x) v = Ceil(a)", "Ceil Floor Sin"),
        ("v = Max(x, x)", "Sin"),
        ("v = Sub(x, x)", "Sin Sub"),
    ],
)
def test_repeated_ops(body, left):
    assert ops(check(f"g (float[4] x) => (float[4] y) {{ {body} y = Sin(v) }}", feeds=SPECIAL)) == left


def test_a_negated_comparison_is_its_opposite_on_integers_only():
    text = "g ({0}[4] x, {0}[4] z) => (bool[4] y) {{ c = Less(x, z) y = Not(c) }}"
    assert ops(check(text.format("int64"))) == "GreaterOrEqual"
    assert_stays(text.format("float"), feeds=SPECIAL)


def test_a_negated_condition_swaps_the_sides():
    assert (
        ops(check("g (bool[4] c, int64[4] a, int64[4] b) => (int64[4] y) { n = Not(c) y = Where(n, a, b) }")) == "Where"
    )


def test_sides_that_may_hold_a_negative_zero_are_not_swapped():
    assert_stays("g (bool[4] c, float[4] x, float[4] b) => (float[4] y) { n = Not(c) y = Where(n, x, b) }")


@pytest.mark.parametrize("condition", ["c", "n"])
def test_a_where_inside_one_on_the_same_condition_is_decided(condition):
    text = f"""g (bool[4] c, float[4] a, float[4] b, float[4] d) => (float[4] y) {{
        n = Not(c) i = Where({condition}, a, b) y = Where(c, d, i) }}"""
    assert ops(check(text)) == "Where"


def test_an_inner_where_that_decides_the_shape_stays():
    assert_stays("""g (bool[1] c, float[4] a, float[1] b, float[1] d) => (float[4] y) {
        i = Where(c, a, b) y = Where(c, d, i) }""")


@pytest.mark.parametrize(("number", "left"), [(1, "And"), (0, "And Not"), (2, "And Cast Equal")])
def test_a_flag_compared_as_a_number(number, left):
    text = "g (bool[4] c, bool[4] d) => (bool[4] y) { n = Cast<to=7>(c) e = Equal(n, k) y = And(e, d) }"
    assert ops(check(parse(text, k=number))) == left


@pytest.mark.parametrize(("second_factor", "negations"), [("s", 0), ("t", 2)])
def test_rotations_that_share_a_factor_negate_it_once(second_factor, negations):
    text = f"""g (float[N,4] q, float[N,4] k, float[N,4] s, float[N,4] t) => (float[N,4] y, float[N,4] z) {{
        q0, q1 = Split<axis=1, num_outputs=2>(q) qn = Neg(q1) qr = Concat<axis=1>(qn, q0) y = Mul(qr, s)
        k0, k1 = Split<axis=1, num_outputs=2>(k) kn = Neg(k1) kr = Concat<axis=1>(kn, k0)
        z = Mul({second_factor}, kr) }}"""
    assert counts(check(text))["Neg"] == negations
