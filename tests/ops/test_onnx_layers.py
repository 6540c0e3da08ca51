import numpy as np
import pytest

from support.onnx import check, counts, ops, parse, weights


@pytest.mark.parametrize(
    "layer",
    [
        "r = DeformConv(x, w, offsets)",
        "p, i = MaxPool <kernel_shape = [2,2], strides = [2,2]> (x)"
        "  r = MaxUnpool <kernel_shape = [2,2], strides = [2,2]> (p, i)",
        "r = MaxRoiPool <pooled_shape = [2,3]> (x, regions)",
        "r = AveragePool <kernel_shape = [2,3], strides = [2,2], ceil_mode = 1> (x)",
        "r = GlobalMaxPool(x)",
        "r = LRN <size = 3> (x)",
        "r = MeanVarianceNormalization(x)",
        "r = InstanceNormalization(x, v, v)",
        "r = GroupNormalization <num_groups = 2> (x, v, v)",
        "r = RMSNormalization(x, row)",
        "a, r = LayerNormalization(x, row)",
    ],
)
def test_the_inferred_shape_is_the_runtimes(layer):
    model = parse(
        f"g (float[1,2,4,6] x) => (int64[4] y) {{ {layer}  y = Shape(r) }}",
        opset=23 if "RMS" in layer else 21,
        w=weights(3, 2, 2, 2), offsets=np.zeros((1, 8, 3, 5), np.float32), v=weights(2), row=weights(6),
        regions=[[0.0, 0.0, 0.0, 3.0, 3.0]],
    )  # fmt: skip
    assert ops(check(model)) == ""


@pytest.mark.parametrize(
    ("layer", "perm", "transposes"),
    [
        ("LayerNormalization(t, v)", [2, 1, 0, 3], 0),
        ("LayerNormalization(t, v)", [0, 1, 3, 2], 2),
        ("InstanceNormalization(t, v, v)", [0, 1, 3, 2], 0),
        ("InstanceNormalization(t, v, v)", [1, 0, 2, 3], 2),
        ("BatchNormalization(t, v, v, v, v)", [2, 1, 0, 3], 0),
        ("BatchNormalization(t, v, v, v, v)", [0, 3, 2, 1], 0),  # It becomes a Mul and an Add.
    ],
)
def test_only_axes_that_a_normalization_treats_alike_may_be_swapped(layer, perm, transposes):
    text = f"""g (float[3,3,3,3] x) => (float[3,3,3,3] y) {{
        t = Transpose <perm = {perm}> (x)  n = {layer}  y = Transpose <perm = {perm}> (n) }}"""
    assert counts(check(parse(text, v=weights(3) ** 2)))["Transpose"] == transposes
