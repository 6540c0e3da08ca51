"""Shapes and kernels of the ops that resize, index, contract and quantize, against ONNX Runtime."""

import numpy as np
import pytest

from support.onnx import check, ops, parse, weights

BYTES = np.arange(24, dtype=np.uint8)
SCALING = {"s": np.float32(0.5), "z": np.uint8(1)}

FOLDED = [
    ("GatherElements <axis=-1> (x, i)", 2, {"x": weights(2, 3), "i": [[-1, 0], [1, 1]]}),
    ("GatherND <batch_dims=1> (x, i)", 3, {"x": weights(2, 3, 4), "i": [[[2], [0]], [[1], [1]]]}),
    ("ScatterElements <axis=1> (x, i, u)", 2, {"x": weights(2, 3), "i": [[2], [0]], "u": weights(2, 1)}),
    ('ScatterND <reduction="add"> (x, i, u)', 2, {"x": weights(2, 3), "i": [[1], [1]], "u": weights(2, 3, seed=1)}),
    ("ScatterND (x, i, u)", 2, {"x": weights(2, 3), "i": [[1, 2], [0, -3]], "u": weights(2)}),
    ('Einsum <equation="...ij,jk"> (x, w)', 3, {"x": weights(2, 3, 4), "w": weights(4, 5)}),
]
MEASURED = [
    ('Resize (x, "", s)', {"x": weights(1, 2, 5, 7), "s": [1.0, 1.0, 0.6, 1.5]}),
    ('Resize <axes=[1,0], keep_aspect_ratio_policy="not_larger"> (x, "", "", s)', {"x": weights(4, 6), "s": [9, 9]}),
    ("DepthToSpace <blocksize=2> (x)", {"x": weights(1, 8, 2, 3)}),
    ("SpaceToDepth <blocksize=2> (x)", {"x": weights(1, 3, 2, 4)}),
    ("MatMulInteger (x, w)", {"x": BYTES.reshape(2, 3, 4), "w": BYTES.reshape(4, 6)}),
    ("ConvInteger <strides=[2]> (x, w)", {"x": BYTES.reshape(1, 2, 12), "w": BYTES.reshape(4, 2, 3)}),
    ("QLinearMatMul (x, s, z, w, s, z, s, z)", {"x": BYTES.reshape(6, 4), "w": BYTES[:4, None], **SCALING}),
]  # fmt: skip


@pytest.mark.parametrize(("call", "rank", "constants"), FOLDED)
def test_on_constants_it_folds(call, rank, constants):
    assert ops(check(parse(f"g () => (float[{','.join('?' * rank)}] y) {{ y = {call} }}", **constants))) == ""


@pytest.mark.parametrize(("call", "operands"), [(call, given) for call, _, given in FOLDED] + MEASURED)
def test_its_shape_is_derived(call, operands):
    x, constants = operands["x"], {name: content for name, content in operands.items() if name != "x"}
    declared = f"{'uint8' if x.dtype == np.uint8 else 'float'}{list(x.shape)}"
    assert ops(check(parse(f"g ({declared} x) => (int64[?] y) {{ r = {call}  y = Shape (r) }}", **constants))) == ""


@pytest.mark.parametrize("scale", [2.0, 0.5, 1.5, 0.7])
def test_a_resize_of_a_dynamic_axis_has_the_right_size(scale):
    text = 'g (float[2,N] x) => (int64[2] y) { r = Resize (x, "", s)  y = Shape (r) }'
    check(parse(text, s=[1.0, scale]), sizes=[{"N": size} for size in (2, 3, 10)])
