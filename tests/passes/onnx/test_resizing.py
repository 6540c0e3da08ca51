import numpy as np
import pytest

from support.onnx import check, ops, parse

MEASURED = "s = Shape (x)  lead = Slice (s, zero, two)  image = Slice (s, two, four)  real = Cast <to = 1> (image)"
SIZES = "  sizes = Concat <axis = 0> (lead, new)  y = Resize <{}> (x, none, none, sizes)"
SCALES = "  scales = Concat <axis = 0> (ones, ratio)  y = Resize <{}> (x, none, scales)"
ODD = [{"N": 1, "H": 3, "W": 5}, {"N": 2, "H": 41, "W": 2}]


def resize(body, mode='mode = "linear"', shape="N,2,H,W", opset=13):
    result = ",".join("?" for _ in shape.split(","))
    text = f"g (float[{shape}] x) => (float[{result}] y) {{ {MEASURED} {body.format(mode)} }}"
    ints = {"zero": [0], "two": [2], "four": [4], "times": [2, 3], "fixed": [4, 9]}
    return parse(text, opset, none=np.float32([]), ones=[1.0, 1.0], twice=2.0, partly=1.5, **ints)


@pytest.mark.parametrize("opset", [11, 19])
@pytest.mark.parametrize(
    "mode",
    ['mode = "nearest"', 'mode = "cubic"', 'mode = "linear", coordinate_transformation_mode = "align_corners"'],
)
@pytest.mark.parametrize(
    "body",
    [
        "new = Mul (image, times)" + SIZES,
        "m = Mul (real, twice)  f = Floor (m)  new = Cast <to = 7> (f)" + SIZES,
        "m = Mul (image, times)  f = Cast <to = 1> (m)  ratio = Div (f, real)" + SCALES,
    ],
)
def test_a_multiple_of_the_shape_is_a_scale(body, mode, opset):
    assert ops(check(resize(body, mode, opset=opset), sizes=ODD)) == "Resize"


@pytest.mark.parametrize(("shape", "is_scaled"), [("N,2,8,6", True), ("N,2,3,6", False)])
def test_fixed_sizes_need_a_ratio_that_floats_hold(shape, is_scaled):
    assert (ops(check(resize("new = Identity (fixed)" + SIZES, shape=shape))) == "Resize") == is_scaled


@pytest.mark.parametrize(
    "model",
    [
        resize("new = Add (image, times)" + SIZES),
        resize("new = Div (image, two)" + SIZES),
        resize("m = Mul (real, partly)  new = Cast <to = 7> (m)" + SIZES),
        resize("m = Add (real, twice)  ratio = Div (m, real)" + SCALES),
        resize("new = Mul (image, two)" + SIZES, shape="N,2,H"),
        resize("new = Mul (image, times)" + SIZES, 'keep_aspect_ratio_policy = "not_smaller"', opset=19),
    ],
)
def test_other_targets_stay(model):
    assert "Shape" in ops(check(model, sizes=ODD))
