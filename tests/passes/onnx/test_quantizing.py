import numpy as np
import onnx
import pytest

import graphfold
from support.onnx import assert_stays, check, counts, ops, parse, session, weights

STEPS = {"s": 0.05, "z": np.uint8(120), "t": 0.06, "o": np.uint8(121), "i": np.int8(120)}
STEPS |= {"ss": [0.05, 0.1, 0.2], "zs": np.uint8([120, 3, 250]), "tiny": np.float32(1e-42)}


def twice(first, second):
    return parse(
        f"""g (float[N,3,3] x) => (float[N,3,3] y) {{
            q = QuantizeLinear {first.format("x")}  d = DequantizeLinear {first.format("q")}
            r = QuantizeLinear {second.format("d")}  y = DequantizeLinear {second.format("r")} }}""",
        **STEPS,
    )


@pytest.mark.parametrize("steps", ["({}, s, z)", "({}, s)", "<axis = -1> ({}, ss, zs)"])
def test_a_repeated_pair_goes(steps):
    assert ops(check(twice(steps, steps))) == "DequantizeLinear QuantizeLinear"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("({}, s, z)", "({}, t, z)"),
        ("({}, s, z)", "({}, s, o)"),
        ("({}, s, z)", "({}, s, i)"),
        ("({}, ss, zs)", "<axis = 2> ({}, ss, zs)"),
        ("({}, tiny, z)", "({}, tiny, z)"),
    ],
)
def test_a_pair_with_other_steps_stays(first, second):
    assert_stays(twice(first, second))


@pytest.mark.parametrize("rows", [8, 300])
@pytest.mark.parametrize(
    ("scale", "zero"),
    [(0.25, np.int8(-3)), (0.25, np.uint8(7)), (0.003, np.int16(9)), ([0.01, 0.5] * 50, np.arange(100, dtype=np.int8))],
)
def test_weights_are_stored_as_integers(rows, scale, zero):
    w = weights(rows, 100)
    w[0, :7] = 0.125, 0.375, -0.625, 1e9, -np.inf, np.inf, np.nan
    text = f"""g (float[{rows},100] x) => (float[{rows},100] y) {{
        q = QuantizeLinear (w, s, z)  d = DequantizeLinear (q, s, z)  y = Add (x, d) }}"""
    result = check(parse(text, opset=21, w=w, s=scale, z=zero), skip=["fold-in-runtime"])
    assert ops(result) == "Add DequantizeLinear"
    assert result.ByteSize() < w.size * zero.itemsize + 1000


@pytest.mark.parametrize("rows", [4, 300])
@pytest.mark.parametrize(
    ("again", "left"),
    [
        ("q = QuantizeLinear (m, t, o)  d = DequantizeLinear (q, t, o)", "DequantizeLinear MatMul"),
        ("q = QuantizeLinear (m, k, o)  d = DequantizeLinear (q, k, o)", "DequantizeLinear " * 2 + "MatMul Q"),
        ("d = Relu (m)", "DequantizeLinear Gemm Relu"),
    ],
)
def test_stored_integers_are_only_decoded_to_be_quantized_again(rows, again, left):
    text = f"""g (float[N,100] x, float k) => (float[N,{rows}] y) {{
        r = DequantizeLinear (w, s, z)  m = Transpose (r)  {again}  y = MatMul (x, d) }}"""
    stored = (weights(rows, 100) * 30 + 120).clip(0, 255).astype(np.uint8)
    assert ops(check(parse(text, w=stored, **STEPS), feeds=[{"k": 0.1}])).startswith(left)


@pytest.mark.parametrize("on_weights", [False, True])
def test_the_runtime_still_fuses_each_group(tmp_path, on_weights):
    onnxruntime, quantization = map(pytest.importorskip, ("onnxruntime", "onnxruntime.quantization"))

    class Samples(quantization.CalibrationDataReader):
        feeds = iter([{"x": weights(1, 8, 8, 4)}])

        def get_next(self):
            return next(self.feeds, None)

    def fused(model):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(tmp_path / "fused.onnx")
        onnxruntime.InferenceSession(model.SerializeToString(), options)
        return {op: n for op, n in counts(onnx.load(tmp_path / "fused.onnx")).items() if op.startswith(("QL", "QG"))}

    text = """g (float[1,8,8,4] x) => (float[1,5] y) {
        t = Transpose <perm = [0,3,1,2]> (x)  c = Conv <pads = [1,1,1,1]> (t, w, b)  r = Relu (c)  i = Identity (r)
        d = Conv (i, v)  s = Add (d, r)  m = MaxPool <kernel_shape = [2,2]> (s)  p = GlobalAveragePool (m)
        f = Flatten (p)  y = MatMul (f, u) }"""
    model = parse(text, w=weights(16, 4, 3, 3), b=weights(16), v=weights(16, 16, 1, 1), u=weights(16, 5))
    settings = {"activation_type": quantization.QuantType.QUInt8, "extra_options": {"AddQDQPairToWeight": on_weights}}
    quantization.quantize_static(model, tmp_path / "q.onnx", Samples(), per_channel=True, **settings)
    quantized = onnx.load(tmp_path / "q.onnx")
    result = graphfold.optimize(quantized)
    assert fused(result) == fused(quantized)
    assert fused(result)["QLinearConv"] == 2
    assert result.ByteSize() < quantized.ByteSize() - 2000 * on_weights
    feed = {"x": weights(1, 8, 8, 4, seed=1)}
    assert np.array_equal(session(result).run(None, feed), session(quantized).run(None, feed))
