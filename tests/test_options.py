from pathlib import Path

import numpy as np
import pytest

from graphfold import OptionError
from graphfold.errors import unknown_name
from graphfold.options import OPTIONS, Options, flag
from graphfold.options.forms import Growth
from support.command import ROOT, call


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("x=1,3,H,W", {"x": (1, 3, "H", "W")}),
        ("x:1,3,224,224", {"x": (1, 3, 224, 224)}),
        ("x=1x3x224x224", {"x": (1, 3, 224, 224)}),
        ("x=Nx3xHxW", {"x": ("N", 3, "H", "W")}),
        ("x=batchx3x?x-1", {"x": ("batch", 3, None, None)}),
        ("x=max_length", {"x": ("max_length",)}),
        ("x=[1, -1, None]", {"x": (1, None, None)}),
        ("x=(4,)", {"x": (4,)}),
        ("x=[]", {"x": ()}),
        ("net/in:0:1,3", {"net/in:0": (1, 3)}),
        ("onnx::Add_0=1,3", {"onnx::Add_0": (1, 3)}),
        ("1,3", {"": (1, 3)}),
        (["a=1", "b=2"], {"a": (1,), "b": (2,)}),
        ({"x": [np.int64(1), "n", None, -1], "y": "1x2"}, {"x": (1, "n", None, None), "y": (1, 2)}),
    ],
)
def test_shapes(given, expected):
    assert Options(input_shape=given).input_shape == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("false", False),
        ("True", True),
        ("24.0", 24.0),
        (".5", 0.5),
        ("1.", 1.0),
        ("-inf", -np.inf),
        ("[[1, 2], [3, 4]]", [[1, 2], [3, 4]]),
        ("1,2", [1, 2]),
        ("(True, False)", [True, False]),
        ('"True=1"', "True=1"),
        ("banana", "banana"),
        ("data/mask.NPY", Path("data/mask.NPY")),
    ],
)
def test_bound_values(text, expected):
    (found,) = Options(bind=f"a/b:0={text}").bind.items()
    assert found == ("a/b:0", expected)
    assert type(found[1]) is type(expected)


@pytest.mark.parametrize(
    ("keyword", "given", "expected"),
    [
        ("outputs", ["a:0, b", "c", "b"], ("a:0", "b", "c")),
        ("outputs", r"a\,b", ("a,b",)),
        ("only", [], ()),
        ("only", None, None),
        ("input_layout", "x:0=NHWC:NCHW", {"x:0": (0, 3, 1, 2)}),
        ("input_layout", "nchw->nhwc", {"": (0, 2, 3, 1)}),
        ("output_layout", "y=1,0", {"y": (1, 0)}),
        ("output_layout", {"y": [1, 0]}, {"y": (1, 0)}),
        ("max_growth", "10%", Growth(share=0.1)),
        ("max_growth", "1.5 MB", Growth(1_500_000)),
        ("max_growth", "2KiB", Growth(2048)),
        ("max_growth", 0, Growth(0)),
        ("layout", "nchw", "NCHW"),
        ("opset", "17", 17),
        ("report", Path("r.HTML"), (Path("r.HTML"),)),
    ],
)
def test_other_forms(keyword, given, expected):
    assert getattr(Options(**{keyword: given}), keyword) == expected


@pytest.mark.parametrize(
    ("keyword", "given"),
    [
        ("input_shape", "x="),
        ("input_shape", "x=1,,3"),
        ("input_shape", "x=1.5"),
        ("input_shape", "x=-2"),
        ("input_shape", "x=99999999999"),
        ("input_shape", ["x=1", "x=2"]),
        ("input_shape", {"x": 3}),
        ("input_shape", [1, 3]),
        ("bind", "x"),
        ("bind", "x="),
        ("bind", {0: 1}),
        ("outputs", ","),
        ("outputs", [1]),
        ("input_layout", "x=NHWC"),
        ("input_layout", "x=NHWC:NCHH"),
        ("input_layout", "x=0,2"),
        ("max_growth", 0.1),
        ("max_growth", "-5"),
        ("opset", "new"),
        ("layout", "CHWN"),
        ("rtol", "nan"),
        ("atol", -1),
        ("report", "r.txt"),
        ("verify", "no"),
        ("extensions", [len]),
    ],
)
def test_a_malformed_option_is_named(keyword, given):
    with pytest.raises(OptionError, match=f"^{flag(keyword)}: "):
        Options(**{keyword: given})


def test_a_misspelt_keyword_gets_the_nearest():
    with pytest.raises(OptionError, match="did you mean 'input_shape'"):
        Options(input_shapes={})


def test_replace_keeps_the_rest():
    options = Options(skip="a", opset=17, keep="n").replace(opset=None, keep="m")
    assert (options.skip, options.opset, options.keep) == (("a",), None, ("m",))


def test_every_option_is_in_the_help_and_the_manual():
    texts = call("optimize", "--help").out, (ROOT / "docs" / "usage.md").read_text()
    assert [keyword for keyword in OPTIONS if not all(flag(keyword) in text for text in texts)] == []


@pytest.mark.parametrize(
    ("name", "advice"),
    [("RELU_7", "'relu_7'?"), ("rleu_1234", "'relu_1234'?"), ("logits", "'model/head/dense_1/logits'?"), ("q", "'q'")],
)
def test_the_nearest_name_among_many(name, advice):
    known = [*(f"relu_{number}" for number in range(5000)), "model/head/dense_1/logits"]
    assert str(unknown_name("node", name, known)).endswith(advice)
