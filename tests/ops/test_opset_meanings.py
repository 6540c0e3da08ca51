"""Ops that mean something else in an old or a new opset, and an average whose window overhangs."""

import numpy as np
import onnx
import onnx.reference
import pytest

import graphfold
from graphfold.errors import OptionError
from support.onnx import assert_stays, check, ops, parse, session, weights


@pytest.mark.parametrize("op", ["Sum", "Mean", "Max", "Min"])
def test_operands_broadcast_only_from_opset_8(op):
    text = f"g (float[3] x, float[1,3] z) => (float[1,3] y) {{ r = Unsqueeze <axes = [0]> (x)  y = {op}(r, z) }}"
    assert_stays(parse(text, opset=7))
    assert ops(check(parse(text, opset=8))) == ops(check(parse(text, opset=7), opset=8)) == op


def test_transposes_pass_an_old_sum():
    text = """g (float[2,3] x, float[2,3] z) => (float[2,3] y) {
        a = Transpose(x)  b = Transpose(z)  s = Sum(a, b)  y = Transpose(s) }"""
    assert ops(check(parse(text, opset=7))) == "Sum"


def assert_same_results(before, after, x):
    """The checker knows none of the experimental ops."""
    np.testing.assert_allclose(*(session(model).run(None, {"x": x}) for model in (after, before)), atol=1e-5)


@pytest.mark.parametrize("settings", ["", "<across_channels = 1>"])
@pytest.mark.parametrize("opset", [None, 9, 13])
def test_the_first_mean_variance_normalization(settings, opset):
    text = f"""g (float[2,2,3,4] x) => (float[2,2,3,4] y) {{ a = Transpose <perm = [0, 3, 1, 2]> (x)
        b = MeanVarianceNormalization {settings} (a)  y = Transpose <perm = [0, 2, 3, 1]> (b) }}"""
    model = parse(text, opset=8)
    assert_same_results(model, graphfold.optimize(model, opset=opset), weights(2, 2, 3, 4))


def test_an_experimental_op_is_raised_or_refused():
    sliced = parse("g (float[4] x) => (float[2] y) { y = DynamicSlice(x, a, b) }", opset=9, a=[1], b=[3])
    assert_same_results(sliced, graphfold.optimize(sliced, opset=10), weights(4))
    with pytest.raises(OptionError, match="experimental"):
        graphfold.optimize(parse("g (float[4] x) => (float[4] y) { y = Affine(x) }", opset=9), opset=10)


def test_a_dropout_mask_that_would_change_is_refused():
    with pytest.raises(OptionError, match="its mask"):
        graphfold.optimize(parse("g (float[4] x) => (bool[4] y) { d, y = Dropout(x) }", opset=10), opset=12)


@pytest.mark.parametrize("limit", ["min", "max"])
def test_a_raised_float16_clip_still_lets_infinity_through(limit):
    model = parse(f"g (float16[3] x) => (float16[3] y) {{ y = Clip <{limit} = 0.0> (x) }}", opset=10)
    check(model, feeds=[{"x": [np.inf, -np.inf, 1]}], opset=13)


@pytest.mark.parametrize(("shape", "flag"), [((4,), 0), ((4,), 1), ((3, 4), 0), ((2, 3, 4), 0), ((2, 4, 3), 1)])
def test_the_newest_gemm_takes_any_rank(shape, flag):
    """ONNX Runtime does not have that opset yet."""
    result_shape = ",".join("?" * len(shape))
    text = f"""g (float{list(shape)} x) => (int64[?] s, float[{result_shape}] y) {{
        p = Gemm <transA = {flag}> (x, w)  s = Shape(p)  y = Mul(p, k) }}"""
    model = parse(text, opset=29, w=weights(4, 5), k=weights(5))
    result = graphfold.optimize(model)
    assert ops(result) == ("Gemm" if len(shape) == 2 else "Gemm Mul")
    found, expected = (onnx.reference.ReferenceEvaluator(m).run(None, {"x": weights(*shape)}) for m in (result, model))
    for got, want in zip(found, expected, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-5)


@pytest.mark.parametrize(("size", "left"), [(2, "AveragePool Pad"), ("N", "AveragePool Pad"), (3, "AveragePool")])
def test_a_pad_joins_an_average_only_if_the_window_fits(size, left):
    text = f"""g (float[1,1,{size}] x) => (float[1,1,?] y) {{
        wide = Pad(x, pads)  y = AveragePool <kernel_shape = [5], strides = [2]> (wide) }}"""
    assert ops(check(parse(text, opset=11, pads=[0, 0, 1, 0, 0, 1]), sizes=[{"N": 2}, {"N": 6}])) == left
