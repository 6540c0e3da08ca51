"""For ops that take only some orders of their axes: one that they take, and one for each reason to refuse."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import graphfold
from support.compare import assert_same
from support.onnx import check, counts, ops, parse, weights

CUBE = weights(3, 3, 3)
BYTES = np.random.default_rng(0).integers(0, 100, (3, 3, 3), np.uint8)
CONSTANTS = {
    "cube": CUBE,
    "square": CUBE[0],
    "row": CUBE[0, 0],
    "flat": CUBE[:1, 0],
    "update": CUBE[:, :1],
    "positions": [2, 0, 1],
    "classes": BYTES[0].astype(np.int64) % 3,
    "bytes": BYTES,
    "matrix": BYTES[0],
    "signed": BYTES[0].astype(np.int8),
    "large": np.tile(BYTES[0], 400),
    "points": BYTES[0, 0],
    "point": np.uint8(7),
    "other_point": np.uint8(20),
    "scale": 0.5,
    "fine": 0.01,
    "one": 1,
    "yes": True,
}
FIRST_TWO, LAST_TWO, ROTATED = [1, 0, 2], [0, 2, 1], [1, 2, 0]


def transposes_left(body, perm, *, given="float", opset=24, back=None):
    """`body` takes `t`, which is the input transposed, to `u`, which is transposed back. Sizes are 3 by default."""
    back = back or np.argsort(perm).tolist()
    text = f"""<ir_version: 11, opset_import: ["": {opset}, "com.microsoft": 1, "ai.onnx.ml": 3]>
        g ({given if "[" in given else given + str([3] * len(perm))} x) => (float[{",".join("?" * len(back))}] y) {{
            t = Transpose <perm={perm}> (x)  {body}  v = Transpose <perm={back}> (u)  y = Cast <to=1> (v) }}"""
    used = {name: content for name, content in CONSTANTS.items() if name in body}
    return counts(check(parse(text, **used), sizes=[{}]))["Transpose"]


@pytest.mark.parametrize(
    ("body", "perm", "left"),
    [
        ("u = LayerNormalization <axis=1> (t, square, square)", LAST_TWO, 0),
        ("a, m, d = LayerNormalization <axis=0> (t, cube)  u = Sum (a, m, d)", ROTATED, 0),
        ("u = RMSNormalization <axis=-2> (t, square)", LAST_TWO, 0),
        ("u = LayerNormalization <axis=1> (t, square)", FIRST_TWO, 2),
        ("u = LayerNormalization <axis=1> (t, square, row)", LAST_TWO, 2),
        ("u = LayerNormalization <axis=1> (t, flat)", LAST_TWO, 2),
        ("u = TensorScatter (t, update, positions)", LAST_TWO, 0),
        ("u = TensorScatter (t, update)", [2, 1, 0], 0),
        ("u = TensorScatter (t, update, positions)", [2, 1, 0], 2),
        ("u = TensorScatter (t, update)", FIRST_TWO, 2),
        ("u = Unique <axis=0> (t)", FIRST_TWO, 0),
        ("u = Unique <axis=-1> (t)", ROTATED, 0),
        ("u = Unique <axis=0> (t)", LAST_TWO, 2),
        ("u = EyeLike <k=1> (t)", [1, 0], 0),
        ("a, mask = Dropout (t)  u = Where (mask, a, cube)", ROTATED, 0),
        ("u = Dropout <seed=1> (t, scale, yes)", ROTATED, 2),
        ("l, u = SoftmaxCrossEntropyLoss (t, classes, row)", [2, 1, 0], 0),
        ("l, u = SoftmaxCrossEntropyLoss (t, classes)", LAST_TWO, 2),
        ("u = com.microsoft.QuickGelu (t)", ROTATED, 0),
        ("u = com.microsoft.FastGelu (t)", ROTATED, 0),
        ("u = com.microsoft.FastGelu (t, row)", ROTATED, 2),
        ("u = ai.onnx.ml.Binarizer (t)", ROTATED, 0),
    ],
)
def test_orders(body, perm, left):
    assert transposes_left(body, perm) == left


def test_the_samples_of_a_loss_come_in_any_order():
    body = 'u = NegativeLogLikelihoodLoss <reduction="none"> (t, classes)'
    assert transposes_left(body, [2, 1, 0], back=[1, 0]) == 0


def test_a_gate_moves_with_what_it_gates():
    """ONNX Runtime has no kernel for it, so the standard's own implementation runs it."""
    text = "g (float[3,3,3] x) => (float[3,3,3] y) { t = Transpose (x)  u = SwiGLU (t, cube)  y = Transpose (u) }"
    model = parse(text, opset=28, ir_version=13, cube=CUBE)
    result = graphfold.optimize(model)
    assert ops(result) == "SwiGLU"
    assert_same(*(ReferenceEvaluator(each).run(None, {"x": 1 - CUBE})[0] for each in (model, result)))


@pytest.mark.parametrize(
    ("op", "perm", "left"),
    [("Softmax", LAST_TWO, 0), ("LogSoftmax", LAST_TWO, 0), ("Softmax", FIRST_TWO, 2), ("Hardmax", LAST_TWO, 2)],
)
def test_axes_that_are_spanned_before_opset_13(op, perm, left):
    assert transposes_left(f"u = {op} (t)", perm, opset=11) == left


@pytest.mark.parametrize(
    ("call", "opset", "perm", "left"),
    [
        ("DFT (t)", 17, [0, 2, 1, 3], 0),
        ("DFT <axis=2, onesided=1> (t)", 17, [0, 2, 1, 3], 0),
        ("DFT (t)", 20, [0, 2, 1, 3], 0),
        ('DFT <inverse=1> (t, "", one)', 20, [0, 2, 1, 3], 0),
        ("DFT (t)", 17, [1, 0, 2, 3], 2),
    ],
)
def test_fourier_transforms(call, opset, perm, left):
    assert transposes_left(f"u = {call}", perm, given="float[2,4,6,1]", opset=opset) == left


@pytest.mark.parametrize(
    ("call", "perm", "left"),
    [
        ("MatMulInteger (t, matrix, point)", [1, 0], 0),
        ("MatMulInteger (t, bytes, point, other_point)", LAST_TWO, 0),
        ("MatMulInteger (t, matrix, point, points)", FIRST_TWO, 0),
        ("QLinearMatMul (t, scale, point, matrix, fine, other_point, scale, point)", [1, 0], 0),
        ("MatMulInteger (t, matrix)", LAST_TWO, 2),
        ("MatMulInteger (t, bytes)", FIRST_TWO, 2),
        ("MatMulInteger (t, matrix, point, points)", [1, 0], 2),
        ("MatMulInteger (t, signed)", [1, 0], 2),
        ("MatMulInteger (t, large)", [1, 0], 2),
    ],
)
def test_integer_products(call, perm, left):
    assert transposes_left(f"u = {call}", perm, given="uint8") == left
