import numpy as np
import pytest

import graphfold
from graphfold.ir import dtypes
from graphfold.ir.coefficients import reshaped
from graphfold.ir.tensor import ArrayTensor
from graphfold.passes.analysis.affine import Affine
from graphfold.passes.weights.scaling import transformed
from support.onnx import assert_stays, check, counts, ops, parse, weights

IMAGE = "g (float[N,4,5,5] x) => (float[N,?,?,?] y)"
ROWS = "g (float[N,T,4] x) => (float[N,T,?] y)"
MATRIX = "g (float[N,4] x) => (float[?,?] y)"
VECTOR = "g (float[N] x) => (float[N] y)"


def statistics(count):
    return {
        name: weights(count, seed=seed) ** (1 + (name == "var")) for seed, name in enumerate(["g", "o", "m", "var"])
    }


def per_channel(count):
    return {"s": weights(count, 1, 1), "t": weights(count, 1, 1, seed=1)}


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        ("Conv <pads = [1,1,1,1]> (x, w, b)", (6, 4, 3, 3)),
        ("Conv <group = 2> (x, w)", (6, 2, 3, 3)),
        ("ConvTranspose <strides = [2,2]> (x, w, b)", (4, 6, 2, 2)),
        ("ConvTranspose <group = 2> (x, w)", (4, 3, 3, 3)),
    ],
)
@pytest.mark.parametrize(
    "steps",
    [
        "y = BatchNormalization(c, g, o, m, var)",
        "a = Mul(s, c)  y = Add(t, a)",
        "a = Sub(t, c)  d = Div(a, s)  y = Neg(d)",
    ],
)
def test_steps_behind_a_convolution_go_into_it(layer, shape, steps):
    model = parse(
        f"{IMAGE} {{ c = {layer}  {steps} }}", w=weights(*shape), b=weights(6), **statistics(6), **per_channel(6)
    )
    assert ops(check(model)) == layer.split()[0]


@pytest.mark.parametrize(
    ("layer", "shape", "left"),
    [
        ("Conv(a, w)", (6, 4, 3, 3), "Conv"),
        ("Conv <group = 2, strides = [2,2]> (a, w)", (6, 2, 3, 3), "Conv"),
        ("Conv <group = 4, pads = [1,0,0,0]> (a, w)", (4, 1, 3, 3), "Add Conv"),
        ('Conv <auto_pad = "SAME_UPPER"> (a, w)', (4, 4, 3, 3), "Add Conv"),
        ("ConvTranspose <group = 2> (a, w)", (4, 3, 3, 3), "Add ConvTranspose"),
    ],
)
def test_a_shift_in_front_goes_only_where_nothing_is_padded(layer, shape, left):
    model = parse(f"{IMAGE} {{ p = Mul(x, s)  a = Add(p, t)  y = {layer} }}", w=weights(*shape), **per_channel(4))
    assert ops(check(model)) == left


@pytest.mark.parametrize("transposed", [0, 1])
def test_gemm_keeps_its_factors(transposed):
    model = parse(
        f"""{MATRIX} {{
            a = Sub(x, u)  p = Mul(a, u)
            c = Gemm <transB = {transposed}, alpha = 0.5, beta = 3.0> (p, w, b)
            y = BatchNormalization(c, g, o, m, var) }}""",
        w=weights(6, 4) if transposed else weights(4, 6),
        b=weights(1, 6),
        u=weights(4),
        **statistics(6),
    )
    assert ops(check(model)) == "Gemm"


def test_weights_on_the_left_of_a_product():
    text = "g (float[N,4,3] x) => (float[N,6,3] y) { a = Mul(x, u)  c = MatMul(w, a)  y = Mul(c, s) }"
    assert ops(check(parse(text, w=weights(6, 4), u=weights(4, 1), s=weights(6, 1)))) == "MatMul"
    assert_stays(parse(text, w=weights(6, 4), u=weights(3), s=weights(3)))


def test_steps_on_both_sides_of_a_product_end_in_its_weights_and_its_bias():
    text = f"{ROWS} {{ a = Mul(x, u)  p = Add(a, u)  c = MatMul(p, w)  d = Add(b, c)  e = Mul(d, b)  y = Sub(e, b) }}"
    assert ops(check(parse(text, u=weights(4), w=weights(4, 6), b=weights(6)))) == "Add MatMul"


@pytest.mark.parametrize(
    "parts",
    [
        "q, k = Split <axis = 2, num_outputs = 2> (h)",
        "q = Slice(h, zero, two, two)  k = Slice(h, two, three, two)",
    ],
)
def test_the_scale_of_attention_scores_reaches_one_projection(parts):
    model = parse(
        f"""g (float[N,T,4] x) => (float[N,?,T,T] y) {{
            c = MatMul(x, w)  d = Add(c, b)  h = Reshape(d, heads)  {parts}
            qt = Transpose <perm = [0,2,1,3]> (q)  kt = Transpose <perm = [0,2,3,1]> (k)
            scores = MatMul(qt, kt)  y = Div(scores, root) }}""",
        w=weights(4, 12), b=weights(12), heads=[0, 0, 4, 3], zero=[0], two=[2], three=[3], root=1.7,
    )  # fmt: skip
    assert "Div" not in counts(check(model))


def test_overlapping_slices_keep_their_scale():
    text = f"""{ROWS} {{ c = MatMul(x, w)
        a = Slice(c, i0, i3, i2)  b = Slice(c, i2, i5, i2)  m = Mul(a, s)  y = Max(m, b) }}"""
    assert_stays(parse(text, w=weights(4, 6), i0=[0], i2=[2], i3=[3], i5=[5], s=3.0))


def test_a_batch_norm_is_shared_out_among_joined_and_added_convolutions():
    model = parse(
        f"""{IMAGE} {{ a = Conv(x, u)  b = Conv(x, v)  c = Conv(x, w)  d = Sub(b, c)
            e = Concat <axis = 1> (a, d)  y = BatchNormalization(e, g, o, m, var) }}""",
        u=weights(2, 4, 1, 1), v=weights(3, 4, 1, 1), w=weights(3, 4, 1, 1, seed=1), **statistics(5),
    )  # fmt: skip
    assert ops(check(model, skip=["linear"])) == "Concat Conv Conv Conv Sub"


def test_a_batch_norm_passes_a_pool_and_a_flatten_only_with_positive_scales():
    text = """g (float[N,4,5,5] x) => (float[N,3] y) {
        a = BatchNormalization(x, g, o, m, var)  p = MaxPool <kernel_shape = [2,2], pads = [1,1,0,0]> (a)
        f = Flatten(p)  y = Gemm(f, w) }"""
    assert (
        ops(check(parse(text, w=weights(100, 3), **statistics(4) | {"g": weights(4) ** 2}))) == "Flatten Gemm MaxPool"
    )
    assert_stays(parse(text, w=weights(100, 3), **statistics(4) | {"g": [1.0, -1.0, 1.0, 2.0]}))


@pytest.mark.parametrize(("scale", "left"), [(2.0, "Conv Relu"), (-2.0, "Conv Mul Relu")])
def test_only_a_positive_scale_passes_a_relu(scale, left):
    assert (
        ops(check(parse(f"{IMAGE} {{ c = Conv(x, w)  r = Relu(c)  y = Mul(r, s) }}", w=weights(2, 4, 1, 1), s=scale)))
        == left
    )


@pytest.mark.parametrize(
    "norm",
    [
        "BatchNormalization(a, g, o, m, var)",
        "InstanceNormalization(x, g, o)",
        "GroupNormalization <num_groups = 2> (x, g, o)",
    ],
)
def test_a_normalization_takes_in_its_neighbours(norm):
    text = f"{IMAGE} {{ p = Mul(x, s)  a = Sub(p, t)  n = {norm}  b = Mul(n, s)  y = Add(b, t) }}"
    assert counts(check(parse(text, opset=21, **statistics(4), **per_channel(4)))).total() == 1


def test_a_layer_norm_gains_a_shift():
    text = f"{ROWS} {{ n = LayerNormalization(x, g)  b = Mul(n, o)  y = Add(b, m) }}"
    assert ops(check(parse(text, **statistics(4)))) == "LayerNormalization"


def test_an_embedding_table_takes_a_scale():
    text = "g (int64[N] x) => (float[N,4] y) { e = Gather(w, x)  y = Mul(e, s) }"
    assert ops(check(parse(text, w=weights(3, 4), s=2.5))) == "Gather"


def test_a_shift_goes_into_both_arms_of_a_residual_block():
    text = f"""{ROWS} {{ a = Add(x, b)  c = MatMul(a, w)  d = Add(c, b)  r = Tanh(d)
        e = MatMul(r, w)  f = Add(e, b)  y = Add(a, f) }}"""
    assert counts(check(parse(text, w=weights(4, 4), b=weights(4))))["Add"] == 3


@pytest.mark.parametrize(
    ("steps", "constant"),
    [
        ("y = Mul(c, s)", weights(5)),  # Not along the channels.
        ("y = Mul(c, s)", weights(2, 1, 1, 1, 1)),  # It broadcasts.
        ("y = Div(s, c)", 2.0),
        ("y = Div(c, s)", 0.0),
        ("y = Mul(c, s)", float("inf")),
        ("y = Mul(c, s)", 1e35),
        ("m = Mul(c, s)  y = Max(m, c)", -2.0),
    ],
)
def test_what_is_no_plain_scale_stays(steps, constant):
    rank = ",".join("?" * max(4, np.ndim(constant)))
    text = f"g (float[N,4,5,5] x) => (float[{rank}] y) {{ c = Conv(x, w)  {steps} }}"
    assert_stays(parse(text, w=weights(5, 4, 1, 1), s=constant))


def test_a_batch_norm_that_trains_stays():
    text = f"{IMAGE} {{ c = Conv(x, w)  y, a, b = BatchNormalization <training_mode = 1> (c, g, o, m, var) }}"
    assert_stays(parse(text, w=weights(4, 4, 1, 1), **statistics(4)))


def test_weights_that_would_overflow_stay():
    text = f"{ROWS} {{ c = MatMul(x, w)  y = Mul(c, s) }}"
    assert_stays(parse(text, w=weights(4, 2) * 1e36, s=1e4), sizes=[{"N": 1, "T": 1}], feeds=[{"x": [[[1e-30] * 4]]}])


def test_large_weights_are_checked_in_pieces_only_for_a_large_scale():
    class Watched(ArrayTensor):
        reads = 0

        def region(self, box):
            self.reads += 1
            return super().region(box)

    large = Watched(np.full((1 << 11, 1 << 10), 1e33, np.float32), dtypes.FLOAT32)
    assert transformed(large, Affine(np.array(3.0))) is not None
    assert large.reads == 0
    with np.errstate(over="ignore"):
        assert transformed(large, Affine(np.array(1e6))) is None


@pytest.mark.parametrize(("scale", "left"), [(4, "MatMul"), (1.1, "MatMul Mul")])
def test_half_precision_folds_only_exactly(scale, left):
    text = "g (float16[N,4] x) => (float16[N,2] y) { c = MatMul(x, w)  y = Mul(c, s) }"
    assert ops(check(parse(text, w=weights(4, 2).astype(np.float16), s=np.float16(scale)))) == left


def test_shared_weights_are_copied_only_if_every_use_wants_the_same_copy():
    text = """g (float[N,32] x, float[N,32] z) => (float[N,32] y) {{
        a = MatMul(x, w)  b = MatMul(z, w)  c = Mul(a, s)  d = Mul(b, {})  y = Max(c, d) }}"""
    constants = {"w": weights(32, 32), "s": 2.0, "t": 3.0}
    assert_stays(parse(text.format("t"), **constants))
    result = check(parse(text.format("s"), **constants))
    assert (ops(result), len(result.graph.initializer)) == ("MatMul MatMul Max", 1)


def test_a_layer_in_front_of_a_quantizer_keeps_its_rounding():
    text = """g (float[N,4] x) => (uint8[N,2] y) {
        c = MatMul(x, w)  m = Mul(c, s)  r = Tanh(m)  y, a, b = DynamicQuantizeLinear(r) }"""
    assert_stays(parse(text, w=weights(4, 2), s=1.1))


def test_quantized_weights_take_nothing():
    text = f"{MATRIX} {{ w = DequantizeLinear(q, s)  c = MatMul(x, w)  m = Mul(c, s)  y = Add(m, s) }}"
    assert_stays(parse(text, q=np.ones((4, 2), np.int8), s=0.1))


@pytest.mark.parametrize(
    ("steps", "left"),
    [
        ("p = Mul(x, a)  q = Add(p, b)  r = Mul(b, q)  y = Sub(r, a)", "Add Mul"),
        ("p = Div(x, a)  y = Div(p, b)", "Mul"),
        ("p = Neg(x)  y = Add(p, b)", "Sub"),
        ("p = Sub(x, a)  q = Div(p, b)  y = Add(q, a)", "Add Mul"),
        ("p = Sub(x, a)  y = Div(p, b)", "Div Sub"),
    ],
)
def test_steps_gather(steps, left):
    feeds = [{}, {"x": [np.nan, np.inf, -np.inf, -0.0]}]
    assert ops(check(parse(f"{VECTOR} {{ {steps} }}", a=3.0, b=-0.7), feeds=feeds)) == left


@pytest.mark.parametrize(
    ("steps", "a", "b", "x"),
    [
        ("p = Add(x, a)  y = Sub(p, b)", 12582912.0, 12582912.0, 1.4),  # It rounds to an integer.
        ("p = Mul(x, a)  y = Mul(p, b)", 1e30, 1e-30, 1e20),
        ("p = Sub(x, a)  q = Mul(p, b)  y = Add(q, b)", 1e6, 0.3, 1e6 + 1),
        ("p = Div(x, a)  q = Mul(p, b)  y = Floor(q)", 49.0, 147.0, 1.0),
        ("p = Add(x, a)  q = Mul(p, b)  r = Add(q, a)  y = Reciprocal(r)", 0.0, -2.0, -0.0),
    ],
)
def test_steps_whose_rounding_shows_give_what_they_gave(steps, a, b, x):
    model = parse(f"{VECTOR} {{ {steps} }}", a=a, b=b)
    assert counts(check(model, feeds=[{"x": [x]}])).total() >= 2


def test_a_scale_and_a_shift_per_channel_are_one_batch_norm():
    assert ops(check(parse(f"{IMAGE} {{ a = Mul(x, s)  y = Add(a, t) }}", **per_channel(4)))) == "BatchNormalization"


def test_a_scale_that_only_one_reader_has_moves_to_both_layers():
    text = f"{ROWS} {{ c = MatMul(x, w)  a = Mul(c, s)  g = Sigmoid(a)  m = Mul(c, g)  y = MatMul(m, w) }}"
    assert ops(check(parse(text, w=weights(4, 4), s=1.702))) == "MatMul MatMul Mul Sigmoid"


def test_a_long_chain_of_steps_is_two_nodes():
    steps = " ".join(f"v{i + 1} = {'Add' if i % 2 else 'Mul'}(v{i}, c)" for i in range(400))
    assert ops(graphfold.optimize(parse(f"g (float[N] v0) => (float[N] v400) {{ {steps} }}", c=0.999))) == "Add Mul"


@pytest.mark.parametrize(
    ("own", "source", "target"),
    [
        ((3, 1), (2, 3, 4), (2, 12)),
        ((3, 4), (2, 3, 4), (24,)),
        ((12,), (2, 12), (2, 2, 3, 2)),
        ((2, 1, 4), (2, 3, 4), (6, 4)),
    ],
)
def test_a_scale_follows_its_elements_through_a_reshape(own, source, target):
    scale = weights(*own).astype(np.float64)
    moved = np.broadcast_to(reshaped(scale, source, target), target)
    np.testing.assert_array_equal(moved.ravel(), np.broadcast_to(scale, source).ravel())


def test_a_step_on_a_value_of_unknown_type_stays():
    assert_stays(
        """<ir_version: 10, opset_import: ["": 18, "local": 1]>
        g (float[2,2] x) => (float[2,2] y) { y = local.F(x, x) }
        <domain: "local", opset_import: ["": 18]>
        F (u, v) => (w) {
            h = Constant <value = float {0.5}> ()  a = Mul(h, u)  b = Mul(h, v)  w = MatMul(a, b) }""",
        only=["fusion"],
    )


def test_a_negative_scale_is_not_spread_over_a_shift_that_may_give_zero():
    text = f"{IMAGE} {{ a = Add(x, one) b = Mul(a, s) y = Reciprocal(b) }}"
    assert_stays(parse(text, one=-1.0, s=-abs(weights(4, 1, 1))), feeds=[{"x": np.ones((1, 4, 5, 5))}])


def test_a_quantizer_that_takes_only_a_size_from_a_value_does_not_see_its_rounding():
    text = """g (float[N] x, float[1] z) => (float[N] y, uint8[N] q) {
        a = Mul(x, k) y = Mul(a, k) n = NonZero(y) s = Shape<start=1>(n) e = Expand(z, s) q = QuantizeLinear(e, k) }"""
    assert counts(check(parse(text, k=3.0)))["Mul"] == 1


def test_steps_on_an_image_without_channels():
    check(parse("g (float[3,0,2,2] x) => (float[3,0,2,2] y) { a = Add(x, t)  y = Mul(a, s) }", t=1.0, s=0.5))
