"""Results run in ONNX's reference runtime, since ONNX Runtime hands float16 on as float32 between most ops."""

import tracemalloc

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import graphfold
from graphfold.errors import VerificationError
from graphfold.extend import Limit, Target
from support.command import call
from support.formulas import SIZES, model_of
from support.onnx import counts, make_feed, nodes, parse, session, weights
from support.published import minilm, sentences

X, PRODUCT = "x[3, 8]", "MatMul(x[3, 8], w[8, 8])"


def in_half(model):
    """The op types that give float16, but for Cast."""
    graphs, halves = [onnx.shape_inference.infer_shapes(model, strict_mode=True).graph], set()
    for graph in graphs:
        graphs += [attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g")]
        infos = (*graph.value_info, *graph.output)
        halves |= {info.name for info in infos if info.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16}
    return {node.op_type for node in nodes(model) if node.output[0] in halves} - {"Cast"}


def halved(model, feeds=({},), **options):
    result = graphfold.optimize(model, float16=True, **options)
    onnx.checker.check_model(result, full_check=True)
    assert (result.graph.input, result.graph.output) == (model.graph.input, model.graph.output)
    for given in feeds:
        feed = make_feed(model, SIZES, given, 2)
        for runtime in session(result), ReferenceEvaluator(result):
            for want, got in zip(session(model).run(None, feed), runtime.run(None, feed), strict=True):
                np.testing.assert_allclose(got, want, 0.01, 0.01 * np.abs(want).max(), strict=True)
    return result


def test_what_lies_between_products_needs_no_cast():
    result = halved(model_of(f"Tanh(MatMul(Softmax(Transpose(Relu(Add({PRODUCT}, y[3, 8])))), w[3, 3]))"))
    assert in_half(result) >= {"Relu", "Softmax", "Tanh"}
    assert counts(result)["Cast"] == 3


def test_a_fill_is_written_with_its_new_type():
    model = parse(
        """g (float[N, 8] x) => (float[N, 8] y) {
            s = Shape(x)  ones = ConstantOfShape <value = float[1] {1}> (s)  m = MatMul(ones, w)  y = Add(m, x) }""",
        w=weights(8, 8),
    )
    assert "ConstantOfShape" in in_half(halved(model))


def test_inputs_are_cast_once_they_are_joined():
    assert counts(halved(model_of(f"MatMul(Mul(Add({X}, y[3, 8]), z[3, 8]), w[8, 8])")))["Cast"] == 2


@pytest.mark.parametrize(
    ("formula", "given", "full"),
    [
        (f"Softmax(Add({PRODUCT}, Mul(Sub(1.0, Cast(i[3, 8], to=FLOAT)), -3e38)))", {"i": np.eye(3, 8, -1)}, "Add"),
        (f"Softmax(Add({PRODUCT}, Mul(Cast(Less(y[3, 1], 9.0), to=FLOAT), -1e4)))", {}, "Add Softmax"),
        (f"Softmax(Where(Less(y[3, 8], 0.5), -1e9, {PRODUCT}))", {"y": np.eye(3, 8, -1)}, "Where"),
        (f"Div(v := {PRODUCT}, Sqrt(Add(ReduceMean(Mul(v, v), [1]), 1e-12)))", {"x": 300 * np.eye(3, 8, -1)}, "Div"),
        (f"Mul(v := {PRODUCT}, Pow(Add(ReduceSumSquare(v, [1]), 1e-12), -0.5))", {"x": np.eye(3, 8, -1)}, "Mul Pow"),
        ("ReduceSum(Relu(MatMul(x[9000, 8], p[8, 8])), [0])", {"x": np.full((9000, 8), 2)}, "ReduceSum"),
        (f"Div(e := Exp({PRODUCT}), Add(ReduceMax(e, [1]), y[3, 1]))", {"x": 9 * np.eye(3, 8)}, "Exp Add"),
        (f"Log(Add(Sub(1.0, Sigmoid({PRODUCT})), 1e-9))", {"x": 4 * np.eye(3, 8)}, "Sigmoid Sub"),
        (f"Log(Add(Abs(MatMul(Transpose({PRODUCT}), w[3, 5])), 1e-6))", {}, "MatMul Transpose"),
        ("AveragePool(Conv(x[1, 1, 9, 9], w[1, 1, 1, 1]), kernel_shape=[9, 9])", {}, "AveragePool"),
        (f"MatMul(Floor(Mul({X}, 3.0)), w[8, 8])", {"x": np.full((3, 8), 0.99999)}, "Mul Floor"),
        (f"MatMul(Sin(Mul({X}, p[8])), w[8, 8])", {"x": np.full((3, 8), 999.9)}, "Mul Sin"),
        (f"MatMul(Relu(Sub({X}, 1000.0)), w[8, 8])", {"x": np.full((3, 8), 1000.2)}, "Sub"),
        ("MatMul(Tanh(Div(Cast(i[3, 8], to=FLOAT), 1e5)), w[8, 8])", {"i": np.full((3, 8), 70000)}, "Div"),
        (f"Mul(Relu(Mul(Tanh({PRODUCT}), 1e-9)), y[3, 8])", {}, "Mul Relu"),
        (f"Mul(Tanh(Div(Tanh({PRODUCT}), [1.0] * 7 + [1e-9])), y[3, 8])", {}, "Div"),
        ("CumSum(Relu(MatMul(x[9000, 8], p[8, 8])), 0)", {"x": np.full((9000, 8), 2)}, "CumSum"),
    ],
)
def test_what_would_overflow_or_vanish_stays_float32(formula, given, full):
    assert in_half(halved(model_of(formula), [given], skip="fusion")).isdisjoint(full.split())


def test_a_mask_does_not_spread_past_its_softmax():
    formula = f"MatMul(Relu(Softmax(Where(flags[3, 8], {PRODUCT}, -1e30))), w[8, 8])"
    result = halved(model_of(formula))
    assert (in_half(result) - {"Relu"}, counts(result)["Cast"]) == ({"MatMul"}, 4)


def test_parameters_keep_the_types_that_the_schema_gives_them():
    result = halved(model_of("Conv(Resize(Conv(x[1, 2, 4, 4], w[2, 2, 3, 3]), None, [1.0, 1, 2, 2]), w[2, 2, 3, 3])"))
    assert in_half(result) == {"Conv", "Resize"}


def test_a_weight_is_stored_in_half_even_for_a_product_in_float32():
    model = model_of("MatMul(Mul(x[3, 200], x[3, 200]), w[200, 200])")
    result = halved(model, [{"x": np.full((3, 200), 300)}])
    assert (in_half(result), result.ByteSize() < 0.51 * model.ByteSize()) == (set(), True)


def test_a_weight_in_front_of_a_step_keeps_its_digits():
    model = model_of("Floor(MatMul(x[3, 200], w[200, 200]))")
    assert halved(model).graph.initializer == model.graph.initializer


def test_branches_give_half_precision():
    text = """g (float[3,8] x, bool c) => (float[3,8] y) {
        a = MatMul(x, w)
        b = If(c) <then_branch = t () => (float[3,8] r) { r = MatMul(a, w) },
                   else_branch = e () => (float[3,8] s) { s = Tanh(a) }>
        y = MatMul(b, w) }"""
    result = halved(parse(text, w=weights(8, 8)), [{"c": True}, {"c": False}])
    assert (in_half(result), counts(result)["Cast"]) == ({"If", "MatMul", "Tanh"}, 2)


@pytest.mark.parametrize(("skip", "halves"), [("fusion", {"MatMul"}), (None, set())])
def test_a_loop_adds_up_in_float32(skip, halves):
    """Also where the sum is the bias of a Gemm."""
    text = """g (float[3,8] x, int64 n) => (float[3,8] y) {
        y = Loop(n, go, x) <body = b (int64 i, bool c, float[3,8] sum) => (bool d, float[3,8] more) {
            d = Identity(c)  t = Tanh(sum)  m = MatMul(t, w)  more = Add(sum, m) }> }"""
    model = parse(text, w=np.full((8, 8), 0.01, np.float32), go=True)
    result = halved(model, [{"n": 99, "x": np.full((3, 8), 300)}], skip=skip)
    assert in_half(result) == halves


def test_functions_are_inlined_for_their_types():
    text = """<ir_version: 10, opset_import: ["": 18, "f": 1]>
    g (float[3,8] x) => (float[3,8] y) { a = f.Layer(x, w)  y = f.Layer(a, w) }
    <domain: "f", opset_import: ["": 18]>
    Layer (x, w) => (y) { a = MatMul(x, w)  b = Tanh(a)  c = MatMul(b, w)  d = Sigmoid(c)  y = Mul(d, b) }"""
    result = halved(parse(text, w=weights(8, 8) / 4))
    assert (counts(result)["Cast"], len(result.functions)) == (2, 0)


def test_kept_nodes_and_what_a_named_target_lacks_stay():
    model = model_of(f"MatMul(Tanh(MatMul(Relu({PRODUCT}), w[8, 8])), w[8, 8])")
    limit = Limit("half", "Tanh", "has it for float32 only", lambda node: node.x.dtype.bits == 16)
    assert in_half(halved(model, keep="v1_0", target="mine", extensions=[Target("mine", [limit])])) == {"MatMul"}


def test_weights_in_a_file_are_converted_a_piece_at_a_time(tmp_path):
    onnx.save(model_of("MatMul(x[1, 2048], w[2048, 4096])"), source := tmp_path / "in.onnx", save_as_external_data=True)
    tracemalloc.start()
    try:
        graphfold.optimize_file(source, tmp_path / "out.onnx", float16=True)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < (tmp_path / "out.onnx.data").stat().st_size == 2 * 2048 * 4096


def test_verification_notices_an_overflow_that_the_runtime_would_hide(tmp_path):
    np.savez(data := tmp_path / "large.npz", x=np.full((3, 8), 3e4, np.float32))
    model = model_of(f"MatMul(Softsign(MatMul({X}, p[8, 8])), w[8, 8])")
    graphfold.optimize(model, float16=True, verify=True)
    with pytest.raises(VerificationError, match=r"nan for .* step float16 caused it"):
        graphfold.optimize(model, float16=True, verify_data=data)


def test_verifying_two_files_needs_the_option_again(tmp_path):
    onnx.save(model_of(f"ArgMax({PRODUCT}, axis=1), {PRODUCT}"), source := tmp_path / "in.onnx")
    assert call("optimize", source, result := tmp_path / "out.onnx", "--float16").status == 0
    assert [call("verify", source, result, *flags).status for flags in ([], ["--float16"])] == [1, 0]


def test_an_exported_encoder_halves(tmp_path):
    graphfold.optimize_file(minilm(), result := tmp_path / "half.onnx", float16=True, opset=10)
    assert result.stat().st_size < 0.505 * minilm().stat().st_size
    feed = sentences(3, 12)
    (want,), (got,) = session(minilm()).run(None, feed), session(result).run(None, feed)
    np.testing.assert_allclose(got, want, atol=0.005 * np.abs(want).max(), strict=True)
