import itertools

import numpy as np
import onnx
import pytest

import graphfold
from graphfold.errors import OptionError
from graphfold.ops.onnx.dialect import NEWEST_OPSET, OLDEST_OPSET
from graphfold.passes.onnx import lowering, raising
from support.command import refusal
from support.formulas import SIZES, model_of
from support.onnx import check, counts, ops, parse, session, weights
from support.onnx_forms import history
from support.published import minilm, sentences

X, IMAGE = "x[B, 3, 4]", "x[1, 4, 6, 8]"
CORNER = "coordinate_transformation_mode='asymmetric'"


def lowered(model, version, **options):
    result = check(model, opset=version, sizes=[SIZES], **options)
    onnx.checker.check_model(result, full_check=True)
    assert result.opset_import[0].version == version
    return result


def test_every_version_that_is_converted_on_the_way_up_is_on_the_way_down():
    steps = {(new.name, new.since_version) for chain in history().values() for _, new in itertools.pairwise(chain)}
    # What is left out only lost something, or gained what the schemas show.
    shown = {("BatchNormalization", 9), ("BatchNormalization", 14), ("Erf", 13), ("Scatter", 11), ("Upsample", 10)}
    shown |= {("ReduceLogSum", 28), ("ReduceLogSumExp", 28)}
    assert raising.CONVERSIONS.keys() - shown <= lowering.CONVERSIONS.keys()
    assert lowering.CONVERSIONS.keys() - steps == {("Resize", 10), ("ScatterElements", 11)}
    assert all(OLDEST_OPSET < version <= NEWEST_OPSET for _, version in lowering.CONVERSIONS)


@pytest.mark.parametrize(
    ("formula", "version", "left"),
    [
        (f"ReduceMean({X}, [-1, 1])", 7, "ReduceMean"),
        (f"ReduceSum({X}, [-2], keepdims=0, noop_with_empty_axes=1)", 10, "ReduceSum"),
        ("Squeeze(x[B, 1, N, 1], [-1, 1])", 7, "Squeeze"),
        ("Unsqueeze(x[B, N], [-1, 0])", 7, "Unsqueeze"),
        (f"Split({X}, [1, 3], axis=-1, outputs=2)", 7, "Split"),
        ("Split(x[B, 7], axis=1, num_outputs=3, outputs=3)", 13, "Split"),
        (f"Softmax({X})", 7, "Softmax"),
        (f"Softmax({X}, axis=1)", 12, "Softmax Transpose Transpose"),
        (f"Hardmax({X}, axis=1)", 11, "Hardmax Transpose Transpose"),
        (f"Clip({X}, -0.5, 0.25)", 7, "Clip"),
        (f"Clip({X}, 0.5, 0.25)", 7, None),
        (f"Clip({X}, None, 0.25)", 10, "Clip"),
        (f"Clip({X}, y[()], 2.5)", 10, "Max Min"),
        ("Min(i[5], j[5])", 11, "Less Where"),
        (f"GreaterOrEqual({X}, 0.5)", 11, "Equal Less Or"),
        (f"Pad({X}, [1, 2], 0.5, [-1])", 7, "Pad"),
        (f"Slice({X}, [1], [3], [-1])", 7, "Slice"),
        (f"TopK({X}, [2], outputs=2)", 7, "TopK"),
        ("Gemm(x[3, 4], w[5, 4], transB=1)", 9, None),
        (f"Pow({X}, 4)", 11, "Pow"),
        (f"Resize({IMAGE}, None, [2.0, 1.5], axes=[2, 3], mode='linear')", 11, "Resize"),
        (f"Resize({IMAGE}, None, None, [1, 4, 12, 8], nearest_mode='floor', {CORNER})", 7, "Upsample"),
        (f"Resize({IMAGE}, None, [1.0, 1, 0.6, 2], mode='linear', {CORNER})", 10, "Resize"),
        (f"22: MaxPool({IMAGE}, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)", 10, "MaxPool"),
        (f"20: GridSample({IMAGE}, y[1, 2, 2, 2], mode='cubic')", 16, "GridSample"),
        ("20: DFT(x[1, 4, 6, 1])", 17, "DFT"),
        (f"ScatterElements({IMAGE}, [[[[1]]]], w[1, 1, 1, 1], axis=-1)", 9, "Scatter"),
        ("Shape(x[B, N, N], start=1)", 13, None),
        ("Trilu(x[N, N], 1)", 11, None),
        (f"HardSwish({X})", 13, "HardSigmoid Mul"),
        (f"20: Gelu({X})", 13, "Add Div Erf Mul Mul"),
        (f"LayerNormalization({X}, w[4], w[4])", 9, None),
        (f"21: GroupNormalization({IMAGE}, w[4], w[4], num_groups=2)", 18, None),
        (f"Reshape({X}, [-1, 12], allowzero=1)", 13, None),
        (f"21: DequantizeLinear(QuantizeLinear({X}, 0.1, np.int8(3), saturate=1), 0.1, np.int8(3), axis=0)", 10, None),
    ],
)
def test_the_meaning_stays(formula, version, left):
    result = lowered(model_of(formula), version)
    assert left in (None, ops(result))


@pytest.mark.parametrize(
    ("formula", "version", "message"),
    [
        (f"GridSample({IMAGE}, y[1, 2, 2, 2])", 15, "GridSample node 'v0_0' to opset 15: there is no such op"),
        (f"ReduceSum({X}, Where(Less(i[1], 1), 1, 2))", 12, "`axes` must be a constant"),
        ("Split(x[N], num_outputs=2, outputs=2)", 17, "may be unequal"),
        ("Reshape(x[B, 6], i[2], allowzero=1)", 13, "may be 0"),
        (f"19: Pad({X}, [0, 0, 1, 0, 0, 1], mode='wrap')", 18, "can't be 'wrap'"),
        (f"ScatterND({X}, [[0]], w[1, 3, 4], reduction='max')", 17, "can't be 'max'"),
        (f"ScatterND({X}, [[0]], w[1, 3, 4], reduction='add')", 15, "no `reduction`"),
        (f"ArgMax({X}, select_last_index=1)", 11, "no `select_last_index`"),
        (f"Resize({IMAGE}, None, [1.0, 1, 2, 2], mode='linear')", 10, "at other places"),
        (f"Resize({IMAGE}, None, [1.0, 1, 0.5, 0.5], mode='linear', antialias=1)", 17, "no `antialias`"),
        (f"RoiAlign({IMAGE}, w[1, 4], [0])", 15, "half a pixel"),
        (f"22: MaxPool({IMAGE}, kernel_shape=[1, 1], strides=[2, 2], ceil_mode=1)", 21, "start in the padding"),
        (f"QuantizeLinear({X}, p[3])", 12, "one scale"),
        ("OneHot(i[3], 4, [0.0, 1.0])", 10, "negative index"),
        ("Max(Cast(i[3], to=13), Cast(j[3], to=13))", 11, "no uint64"),
        ("Relu(Cast(i[3], to=INT32))", 13, "no int32"),
        (f"Clip(Cast({X}, to=DOUBLE), np.float64(0.1))", 7, "must be a float32"),
        (f"Max({X}, y[4])", 7, "does not broadcast"),
        (f"Round(CumSum(CumSum({X}, 1), 2))", 10, r"CumSum node 'v0_0' and 1 more .*; nor Round node 'v2_0'"),
    ],
)
def test_what_would_mean_something_else_is_refused(formula, version, message):
    with pytest.raises(OptionError, match=message):
        graphfold.optimize(model_of(formula), opset=version)


def test_nothing_is_written_then(tmp_path):
    onnx.save(model_of(f"CumSum({X}, 1)"), source := tmp_path / "in.onnx")
    assert "CumSum node 'v0_0'" in refusal("optimize", source, tmp_path / "out.onnx", "--opset", 9)
    assert list(tmp_path.iterdir()) == [source]


def test_nothing_is_fused_only_to_be_taken_apart():
    model = model_of(f"20: Mul(Mul({X}, Add(Erf(Div({X}, 2**0.5)), 1.0)), 0.5)")
    assert "Gelu" in ops(graphfold.optimize(model, target="onnxruntime"))
    assert graphfold.optimize(model, opset=13, target="onnxruntime").graph.node == model.graph.node


def test_no_hint_asks_to_raise_it_again():
    assert not graphfold.inspect(model_of("20: Gelu(x[3])"), opset=13, target="onnxruntime").hints


def test_a_fused_op_on_float16_is_decomposed_in_float32():
    model = model_of("LayerNormalization(Cast(x[3, 4], to=10), np.ones(4, 'e'))")
    result = lowered(model, 13, feeds=[{"x": 900 * weights(3, 4)}])
    assert "LayerNormalization" not in ops(result)


FUNCTION = """<ir_version: 10, opset_import: ["": 18, "f": 1]>
g (float[2,3,4] x, bool c) => (float[2,3,4] y) {
    a = f.Layer(x)
    y = If(c) <then_branch = t () => (float[2,3,4] r) { r = f.Layer(a) },
               else_branch = e () => (float[2,3,4] s) { s = Mish(a) }> }
<domain: "f", opset_import: ["": 18]>
Layer (x) => (y) {
    last = Constant <value_ints = [2]> ()  two = Constant <value_float = 2.0> ()
    a = ReduceMax(x, last)  b = Sub(x, a)  c = %s(b)  d = Pow(c, two)  y = Tanh(d) }"""


@pytest.mark.parametrize(("op", "functions", "ir_version"), [("Exp", [11], 8), ("HardSwish", [], 6)])
def test_bodies_and_functions(op, functions, ir_version):
    """A function is inlined if one of its nodes can't be lowered without its types."""
    result = lowered(parse(FUNCTION % op), 11, feeds=[{"c": True}, {"c": False}])
    assert ([each.opset_import[0].version for each in result.functions], result.ir_version) == (functions, ir_version)


def test_a_sequence_does_not_pass_through_an_older_branch():
    text = """g (float[2] x, bool c, int64 i) => (float[2] y) {
        s = If(c) <then_branch = t () => (seq(float[2]) a) { a = SequenceConstruct(x) },
                   else_branch = e () => (seq(float[2]) b) { b = SequenceConstruct(x, x) }>
        y = SequenceAt(s, i) }"""
    with pytest.raises(OptionError, match="If node 's' to opset 12: it takes no sequence"):
        graphfold.optimize(parse(text), opset=12)


def test_an_exported_encoder_goes_up_and_down_again(tmp_path):
    newer, older = tmp_path / "20.onnx", tmp_path / "10.onnx"
    graphfold.optimize_file(minilm(), newer, opset=20)
    graphfold.optimize_file(newer, older, opset=10)
    assert counts(onnx.load(newer))["LayerNormalization"] == 13
    onnx.checker.check_model(older, full_check=True)
    feed = sentences(2, 9)
    np.testing.assert_allclose(session(older).run(None, feed), session(minilm()).run(None, feed), atol=1e-4)
