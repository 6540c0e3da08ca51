import numpy as np
import pytest
from onnx import TensorProto as T

import graphfold
from graphfold.errors import ModelError
from support.onnx import assert_stays, check, ops, parse

NAMES = {T.FLOAT: "float", T.DOUBLE: "double", T.FLOAT16: "float16", T.BOOL: "bool"}
NAMES |= {T.INT8: "int8", T.UINT8: "uint8", T.INT32: "int32", T.INT64: "int64"}


def casts(source, middle, target, op="Cast"):
    body = f"m = {op}<to={middle}>(x) c = {op}<to={target}>(m) y = Concat<axis=0>(c, c)"
    return parse(
        f"g ({NAMES[source]}[4] x) => ({NAMES[target]}[8] y) {{ {body} }}", opset=26 if op == "BitCast" else 18
    )


@pytest.mark.parametrize(
    ("source", "middle", "target", "left"),
    [
        (T.FLOAT, T.FLOAT, T.FLOAT, 0),
        (T.FLOAT, T.DOUBLE, T.FLOAT, 0),
        (T.BOOL, T.FLOAT, T.BOOL, 0),
        (T.INT32, T.INT64, T.INT32, 0),
        (T.INT32, T.INT64, T.FLOAT, 1),
        (T.INT64, T.INT32, T.INT8, 1),
        (T.FLOAT, T.FLOAT16, T.FLOAT, 2),
        (T.FLOAT, T.INT32, T.FLOAT, 2),
        (T.INT32, T.BOOL, T.INT32, 2),
        (T.INT64, T.DOUBLE, T.INT64, 2),
        (T.INT32, T.UINT8, T.INT64, 2),
        (T.INT32, T.DOUBLE, T.INT8, 2),
    ],
)
def test_casts_collapse_only_where_no_value_changes(source, middle, target, left):
    assert ops(check(casts(source, middle, target), feeds=[{"x": [-2.7, 0, 0.1, 100]}])).count("Cast") == left


def test_cast_like_lets_go_of_its_model():
    text = "g (float[2] x, double[2] z) => (double[2] y) { s = Sin(z) y = CastLike(x, s) }"
    assert ops(check(text)) == "Cast"


def test_gather_takes_narrow_indices():
    assert ops(check("g (float[3] x, int32[N] i) => (float[N] y) { w = Cast<to=7>(i) y = Gather(x, w) }")) == "Gather"


def test_indices_made_from_floats_keep_their_cast():
    text = "g (float[3] x, float[2] i) => (float[2] y) { w = Cast<to=7>(i) y = Gather(x, w) }"
    assert_stays(text, feeds=[{"i": [0.5, 2]}])


def test_a_bitcast_round_trip_goes():
    assert ops(check(casts(T.FLOAT, T.INT32, T.FLOAT, "BitCast"), feeds=[{"x": [-0.0, np.nan, 1e-40, 1]}])) == "Concat"


def test_two_bitcasts_are_one():
    assert ops(check(casts(T.FLOAT, T.UINT32, T.INT32, "BitCast"))) == "BitCast Concat"


def test_a_bitcast_of_a_constant_folds_bit_for_bit():
    assert ops(check(parse("g () => (int32[2] y) { y = BitCast<to=6>(c) }", opset=26, c=[-0.0, 1.5]))) == ""


@pytest.mark.parametrize(("attribute", "cause"), [("", "missing or undefined"), ("<to=11>", "last axis of 2")])
def test_an_invalid_bitcast_is_named(attribute, cause):
    model = parse(f"g (float[3] x) => (double[1] y) {{ [bits] y = BitCast{attribute}(x) }}", opset=26)
    with pytest.raises(ModelError, match=f"'bits'.*{cause}"):
        graphfold.optimize(model)
