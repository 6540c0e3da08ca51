import numpy as np
import onnx
import pytest

import graphfold
from graphfold import OptionError
from support.onnx import check, ops, parse, session, weights

SIZES = "g (float[n, 3] x, float[m, 3] z) => (int64[2] y, float[?, 3] w) { y = Shape(x) w = Relu(z) }"
DEFAULT = "g (float[2] x, float[2] k) => (float[2] y) <float[2] k = {1, 2}> { n = Neg(k) y = Add(x, n) }"


def bound(declared, content):
    """What a model that returns its input gives once that is bound."""
    result = graphfold.optimize(parse(f"g ({declared} x) => ({declared} y) {{ y = Identity(x) }}"), bind={"x": content})
    assert not result.graph.input
    return session(result).run(None, {})[0]


def dims(info):
    return [dim.dim_param or dim.dim_value for dim in info.type.tensor_type.shape.dim]


@pytest.mark.parametrize(
    ("declared", "content", "expected"),
    [
        ("int64", 2**63 - 1, np.int64(2**63 - 1)),
        ("int32", 2.0, np.int32(2)),
        ("bool", 1, np.True_),
        ("float", 0.709, np.float32(0.709)),
        ("float", -np.inf, np.float32(-np.inf)),
        ("float[1, 1]", 3, np.float32([[3]])),
        ("int64", [5], np.int64(5)),
        ("uint8[n]", [0, 255], np.uint8([0, 255])),
        ("int64[n]", [], np.int64([])),
        ("string[2]", ["a", "é"], np.array(["a", "é"], object)),
    ],
)
def test_a_bound_value_takes_the_type_of_its_input(declared, content, expected):
    np.testing.assert_array_equal(bound(declared, content), expected, strict=True)


@pytest.mark.parametrize(
    ("declared", "content", "complaint"),
    [
        ("int64", 1.5, "can't hold 1.5"),
        ("int64", 2**63, "can't hold"),
        ("int64", 10**30, "can't hold"),
        ("int32", np.nan, "can't hold nan"),
        ("uint8[2]", [1, -1], "can't hold -1"),
        ("bool", 2, "can't hold 2"),
        ("bool", "no", "can't hold 'no'"),
        ("float16", 1e6, "can't hold"),
        ("float", 1e-60, "can't hold"),
        ("float", 1j, "can't hold"),
        ("float", None, "can't hold None"),
        ("string", 3, "expected text"),
        ("float[2]", 1, r"its shape is \[2\], not \[\]"),
        ("float[n, 2]", [[1, 2, 3]], r"its shape is \[n, 2\], not \[1, 3\]"),
        ("float[2, 2]", [[1, 2], [3]], "differ in length"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(declared, content, complaint):
    with pytest.raises(OptionError, match=complaint):
        bound(declared, content)


def test_binding_a_file(tmp_path):
    np.save(tmp_path / "x.npy", weights(2, 3))
    np.testing.assert_array_equal(bound("float[2, 3]", tmp_path / "x.npy"), weights(2, 3))
    np.save(tmp_path / "pickled.npy", np.array([{}], object))
    with pytest.raises(OptionError, match=r"not a \.npy file of plain values"):
        bound("float", tmp_path / "pickled.npy")


def test_a_fixed_shape_is_declared_and_folded():
    result = check(SIZES, sizes=[{"n": 5}], input_shape="x=5,?")
    assert (ops(result), dims(result.graph.input[0]), dims(result.graph.input[1])) == ("Relu", [5, 3], ["m", 3])


def test_dims_are_equal_only_where_the_user_names_them_alike():
    text = """g (float[n] a, float[n] b) => (bool[1] y) { p = Shape(a) q = Shape(b) y = Equal(p, q) }"""
    assert ops(check(text)) == "Equal Shape Shape"
    result = check(text, input_shape=["a=k", "b=k"])
    assert (ops(result), dims(result.graph.input[1])) == ("", ["k"])


def test_the_only_input_needs_no_name():
    model = parse("g (float[n] x) => (float[n] y) { y = Relu(x) }")
    assert dims(graphfold.optimize(model, input_shape="7").graph.output[0]) == [7]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"input_shape": "x=1"}, r"has the shape \[n, 3\]"),
        ({"input_shape": "x=1,4"}, "dim 1 of input 'x' is fixed at 3"),
        ({"input_shape": "x=1,C"}, "fixed at 3"),
        ({"input_shape": "1,3"}, r"which of \['x', 'z'\] is meant"),
        ({"input_shape": "xx=1,3"}, "no input 'xx'; did you mean 'x'"),
        ({"bind": "zz=1"}, "did you mean 'z'"),
        ({"keep": "ww"}, "no node 'ww'; did you mean 'w'"),
        ({"outputs": "yy"}, "did you mean 'y'"),
        ({"skip": "fold-constant"}, "did you mean 'fold-constants'"),
        ({"only": "foldin"}, "did you mean 'folding'"),
        ({"external_data": True}, "optimize_file"),
    ],
)
def test_an_option_that_does_not_fit_the_model_is_refused(options, complaint):
    with pytest.raises(OptionError, match=complaint):
        graphfold.optimize(parse(SIZES), **options)


def test_defaults_are_constants_only_once_frozen():
    assert len(check(DEFAULT).graph.input) == 2
    result = check(DEFAULT, freeze_defaults=True)
    assert ([info.name for info in result.graph.input], len(result.graph.node)) == (["x"], 1)


def test_a_bound_value_wins_over_a_default():
    result = graphfold.optimize(parse(DEFAULT), bind={"k": [5, 6]}, freeze_defaults=True)
    assert session(result).run(None, {"x": np.zeros(2, np.float32)})[0].tolist() == [-5, -6]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "Mul"),
        ({"keep": "n"}, "Mul Sqrt"),
        ({"skip": "folding"}, "Mul Sqrt"),
        ({"skip": "fold_constants"}, "Mul Sqrt"),
        ({"only": "folding"}, "Identity Mul"),
        ({"only": "folding,identity", "skip": "folding"}, "Mul Sqrt"),
        ({"only": []}, "Identity Mul Sqrt"),
    ],
)
def test_choosing_what_is_rewritten(options, expected):
    model = parse("g (float[2] x) => (float[2] y) { n = Sqrt(k) i = Identity(x) y = Mul(i, n) }", k=[4.0, 9.0])
    assert ops(check(model, **options)) == expected


def test_the_growth_budget():
    model = parse("g () => (int64[1000] y) { y = Range(a, b, c) }", a=0, b=1000, c=1)
    assert [ops(check(model, max_growth=size)) for size in (None, "7kB", "9kB", "unlimited")] == ["Range"] * 2 + [
        ""
    ] * 2


def test_outputs_cut_a_model():
    model = parse("g (float[2] x) => (float[2] y) { a = Relu(x) y = Neg(a) }")
    result = graphfold.optimize(model, outputs="a")
    onnx.checker.check_model(result, full_check=True)
    assert (ops(result), result.graph.output[0].name) == ("Relu", "a")
