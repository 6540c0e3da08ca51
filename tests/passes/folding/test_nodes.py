import numpy as np
import onnx
import pytest

import graphfold
from support.onnx import assert_stays, check, ops, parse, weights


def test_a_chain_on_constants_is_one_constant():
    text = "g (float[N,3] x) => (float[N,3] y) { s = Sqrt(c) n = Neg(s) e = Exp(n) y = Max(x, e) }"
    assert ops(check(parse(text, c=[1.0, 4.0, 9.0]))) == "Max"


def test_only_the_outputs_in_use_are_kept():
    text = "g (float[2] x) => (float[2] y) { a, b = Split<num_outputs=2>(c) y = Max(x, b) }"
    result = check(parse(text, c=[1.0, 2.0, 3.0, 4.0]))
    assert [onnx.numpy_helper.to_array(tensor).tolist() for tensor in result.graph.initializer] == [[3.0, 4.0]]


def test_sizes_fold_while_others_stay_dynamic():
    text = """g (float[N,6] x) => (int64 y) <int64 one = {1}> { s = Shape(x) d = Gather(s, one) y = Mul(d, d) }"""
    assert ops(check(text)) == ""


def test_integer_division_rounds_toward_zero_and_is_exact():
    text = "g () => (int64[3] y) { y = Div(a, b) }"
    assert ops(check(parse(text, a=[-7, 7, 2**62 + 1], b=[2, -2, 1]))) == ""


def test_division_by_zero_is_left_to_fail_at_run_time():
    model = parse("g () => (int64[1] y) { y = Div(a, b) }", a=[1], b=[0])
    assert ops(graphfold.optimize(model, skip=["fold-in-runtime"])) == "Div"


def test_random_ops_do_not_fold():
    model = parse("g () => (float[2] y) { y = RandomUniformLike(c) }", c=[1.0, 2.0])
    assert ops(graphfold.optimize(model)) == "RandomUniformLike"


def test_an_input_with_a_default_is_not_a_constant():
    model = parse("g (float[2] x, float[2] gain) => (float[2] y) { g = Sqrt(gain) y = Mul(x, g) }", gain=[1.0, 1.0])
    assert_stays(model, feeds=[{}, {"gain": [4.0, 9.0]}])


def test_a_large_generated_constant_is_not_built():
    text = "g (float[1] x) => (float[?,?] y) { c = ConstantOfShape(s) y = Concat<axis=0>(c, c) }"
    result = graphfold.optimize(parse(text, s=[2**20, 2**18]))
    assert result.ByteSize() < 1000


def test_a_shared_weight_is_not_stored_twice():
    text = """g (int64[N] i, float[N,32] x) => (float[N,32] y, float[N,64] z) {
        y = Gather(w, i) n = Sin(w) t = Transpose(n) z = MatMul(x, t) }"""
    model = parse(text, w=weights(64, 32))
    assert check(model).ByteSize() < model.ByteSize() + 1024


def test_the_slices_of_a_weight_fold_together():
    text = """g (float[N,64] x) => (float[N,64] y) {
        a = Slice(w, zero, half) b = Slice(w, half, end) c = Concat<axis=0>(b, a) y = MatMul(x, c) }"""
    assert ops(check(parse(text, w=weights(64, 64), zero=[0], half=[32], end=[64]))) == "MatMul"


def test_a_large_weight_is_transposed_as_it_is_written(monkeypatch):
    monkeypatch.setattr("graphfold.ir.tensor.PIECE_BYTES", 4096)
    text = "g (float[N,300] x) => (float[N,200] y) { t = Transpose(w) n = Neg(t) y = MatMul(x, n) }"
    assert ops(check(parse(text, w=weights(200, 300)))) == "MatMul"


@pytest.mark.parametrize("by_mark", [False, True])
def test_a_kept_node_stays(by_mark):
    model = parse("g (float[1] x) => (float[1] y) { [root] s = Sqrt(c) y = Max(x, s) }", c=[4.0])
    if by_mark:
        model.graph.node[0].metadata_props.add(key="graphfold.keep", value="1")
    assert_stays(model, keep=[] if by_mark else ["root"])


def test_half_precision_constants_keep_their_rounding():
    text = "g () => (float[2] y) { h = Cast<to=10>(c) y = Cast<to=1>(h) }"
    result = check(parse(text, c=[0.1, 70000.0]))
    assert onnx.numpy_helper.to_array(result.graph.initializer[0]).tolist() == [np.float16(0.1), np.inf]


def test_pieces_of_a_large_weight_are_cut_and_joined_as_they_are_written(monkeypatch):
    monkeypatch.setattr("graphfold.ir.tensor.PIECE_BYTES", 4096)
    text = """g (float[N,199] x) => (float[N,300] y) {
        s = Slice(w, one, end) a, b = Split<axis=1>(s, sizes) c = Concat<axis=1>(b, a) y = MatMul(x, c) }"""
    assert ops(check(parse(text, w=weights(200, 300), one=[1], end=[999], sizes=[100, 200]))) == "MatMul"


def test_a_constant_loop_folds_after_work_has_moved_out_of_it():
    text = """g () => (float[2] y) {
        first = Elu(c)
        y = Loop(trips, go, first) <body = body (int64 i, bool on, float[2] state) => (bool more, float[2] next) {
            more = Identity(on) a = Selu(first) b = Elu(a) s = Sin(state) next = Add(s, b) }> }"""
    assert ops(check(parse(text, trips=3, go=True, c=[1.0, -2.0]))) == ""


def test_the_runtime_is_asked_again_once_a_shared_input_is_free():
    text = """g () => (float[?,?,?,?] y, float[?,?,?,?] z) {
        y = Pad <mode = "reflect"> (x, pads)  t = Transpose <perm = [0,3,1,2]> (x)  z = Conv(t, w) }"""
    model = parse(text, x=weights(2, 4, 2, 4), pads=[1, 1, 1, 0, 1, 1, 0, 0], w=weights(4, 4, 1, 1))
    assert ops(check(model)) == ""
