import numpy as np

from support.onnx import assert_stays, check, counts, ops, parse, weights


def graph(nodes, outputs="float[?,?] y"):
    text = f"g (float[64,1] x) => ({outputs}) {{ wide = Mul (column, row) {nodes} }}"
    return parse(text, column=weights(64, 1), row=weights(1, 64), axes=np.array([1]))


def test_a_large_middle_value_is_folded_away():
    assert ops(check(graph("a = Sin (wide) b = ReduceMax (a, axes) y = Sub (x, b)"))) == "Sub"


def test_the_runtime_computes_what_no_kernel_does():
    assert ops(check(graph("a = Trilu (wide) b = Det (a) y = Sub (x, b)"))) == "Sub"


def test_a_large_result_stays_computed():
    assert_stays(graph("a = Sin (wide) y = Sub (x, a)"))


def test_a_middle_value_with_another_reader_is_not_stored():
    result = check(graph("b = ReduceMax (wide, axes) y = Sub (x, b) z = Sub (x, wide)", "float[?,?] y, float[?,?] z"))
    assert counts(result)["Mul"] == 1
    assert result.ByteSize() < 2000


def test_a_region_inside_a_loop_that_has_just_been_folded():
    loop = """top = ReduceMax <keepdims = 0> (wide)  go = Greater(top, zero)
        total = Loop <body = b (int64 i, bool c, float s) => (bool on, float t) {
            own = MatMul(column, row)  half = Trilu(own)  a = ReduceMax <keepdims = 0> (half)
            t = Add(s, a)  on = Identity(c)
        }> (trips, go, top)
        y = Sub(x, total)"""
    constants = "zero = Constant <value_float = 0.0> ()  trips = Constant <value_int = 2> ()"
    assert ops(check(graph(f"{constants} {loop}"))) == "Sub"
