import numpy as np
import pytest

import graphfold
from support.onnx import assert_stays, check, counts, ops, parse, session, weights

SPECIAL = np.array([np.nan, np.inf, -np.inf, -0.0, 0.0, -1.5, 2.5, 100, -100] * 4, np.float32)
NUMBERS = {
    "zero": 0.0, "one": 1.0, "two": 2.0, "three": 3.0, "six": 6.0, "half": 0.5, "tenth": 0.1, "sixth": 1 / 6,
    "root2": 2**0.5, "rsqrt2": 0.5**0.5, "k": 0.7978845608, "cubic": 0.044715, "rough": 1.41, "eps": 1e-5,
}  # fmt: skip


def activation(body, opset=24):
    return parse(f"g (float[N] x) => (float[N] y) {{ {body} }}", opset=opset, **NUMBERS)


def check_activation(body, opset=24):
    model = activation(body, opset)
    result = check(model, feeds=[{}, {"x": SPECIAL}])
    before, after = (session(graph).run(None, {"x": SPECIAL})[0] for graph in (model, result))
    np.testing.assert_array_equal(np.signbit(after[before == 0]), np.signbit(before[before == 0]))
    return ops(result)


GELU = "a = Div(x, root2)  e = Erf(a)  s = Add(e, one)  m = Mul(x, s)  y = Mul(m, half)"
HARD_SWISH = "a = Add(x, three)  c = Clip(a, zero, six)  m = Mul(x, c)  y = Div(m, six)"


@pytest.mark.parametrize(
    ("body", "fused"),
    [
        (GELU, "Gelu"),
        ("h = Mul(half, x)  a = Mul(rsqrt2, x)  e = Erf(a)  s = Add(one, e)  y = Mul(s, h)", "Gelu"),
        ("a = Div(x, root2)  e = Erf(a)  h = Mul(e, half)  s = Add(h, half)  y = Mul(s, x)", "Gelu"),
        ("a = Div(x, root2)  e = Erf(a)  s = Add(e, one)  y = Mul(x, s)", "Gelu Mul"),
        (
            "p = Pow(x, three)  q = Mul(p, cubic)  r = Add(x, q)  a = Mul(r, k)  t = Tanh(a)"
            "  s = Add(t, one)  h = Mul(x, half)  y = Mul(h, s)",
            "Gelu",
        ),
        (
            "p = Mul(x, cubic)  q = Mul(p, x)  r = Add(q, one)  u = Mul(x, k)  a = Mul(u, r)  t = Tanh(a)"
            "  s = Add(t, one)  h = Mul(x, half)  y = Mul(h, s)",
            "Gelu",
        ),
        (HARD_SWISH, "HardSwish"),
        ("a = Add(three, x)  r = Relu(a)  c = Min(r, six)  d = Mul(c, sixth)  y = Mul(d, x)", "HardSwish"),
        ("a = Add(x, three)  c = Clip(a, zero, six)  y = Div(c, six)", "HardSigmoid"),
        ("m = Mul(x, tenth)  a = Add(m, half)  b = Min(a, one)  y = Max(b, zero)", "HardSigmoid"),
        ("p = Softplus(x)  t = Tanh(p)  y = Mul(x, t)", "Mish"),
        ("a = Abs(x)  d = Add(one, a)  y = Div(x, d)", "Softsign"),
        ("r = Relu(x)  y = Min(r, six)", "Clip"),
        ("r = Min(x, six)  y = Max(half, r)", "Clip"),
        ("r = Clip(x, zero, six)  y = Clip(r, one, three)", "Clip"),
        ("r = Relu(x)  y = Relu(r)", "Relu"),
        ("m = Mul(x, tenth)  y = Max(m, x)", "LeakyRelu"),
        ("m = Mul(x, three)  c = Less(zero, x)  y = Where(c, x, m)", "LeakyRelu"),
        ("m = Mul(x, tenth)  c = Less(x, zero)  y = Where(c, m, x)", "LeakyRelu"),
        ("e = Exp(x)  r = Reciprocal(e)  y = Mul(r, x)", "Div Exp"),
        ("e = Exp(x)  n = Neg(x)  y = Add(n, e)", "Exp Sub"),
    ],
)
def test_an_activation_is_found_however_it_is_spelt(body, fused):
    assert check_activation(body) == fused


@pytest.mark.parametrize(
    "body",
    [
        GELU.replace("root2", "rough"),
        GELU.replace("one", "two"),
        "a = Div(x, root2)  e = Erf(a)  s = Add(e, one)  m = Mul(x, s)  y = Max(m, e)",
        "r = Max(x, zero)  y = Min(r, six)",  # The runtime's maximum of -0 and 0 is not its Clip's.
        "r = Min(x, one)  y = Max(r, six)",
        "r = Relu(x)  m = Min(r, six)  y = Add(m, r)",
        "m = Mul(x, three)  y = Max(m, x)",
        "m = Mul(x, zero)  y = Max(m, x)",
        "m = Mul(x, tenth)  c = Greater(x, zero)  y = Where(c, m, x)",
        "s = Sigmoid(x)  y = Mul(s, x)",
        "e = Exp(x)  a = Add(e, one)  y = Log(a)",
    ],
)
def test_what_only_looks_like_one_stays(body):
    assert check_activation(body) == ops(activation(body))


def test_slopes_per_channel_are_a_prelu():
    text = "g (float[N,3] x) => (float[N,3] y) { m = Mul(x, a)  c = Greater(x, zero)  y = Where(c, x, m) }"
    assert ops(check(parse(text, a=[0.1, 0.2, 3.0], zero=0.0), feeds=[{}, {"x": SPECIAL.reshape(-1, 3)}])) == "PRelu"
    assert_stays(parse(text, a=[0.1, -0.2, 3.0], zero=0.0))


def test_an_older_opset_gets_what_it_has():
    assert check_activation(HARD_SWISH, 12) == "HardSigmoid Mul"
    assert check_activation("r = Relu(x)  y = Min(r, six)", 9) == "Clip"
    assert check_activation(GELU, 19) == ops(activation(GELU))


def test_a_gelu_that_the_runtime_fuses_keeps_its_constants():
    body = "x = MatMul(u, w)  {}  z = MatMul(y, w)"
    text = "g (float[N,T,4] u) => (float[N,T,4] z) {{ " + body + " }}"
    assert_stays(parse(text.format(GELU), w=weights(4, 4), **NUMBERS))
    other = parse(text.format(GELU.replace("Div(x, root2)", "Mul(x, rsqrt2)")), w=weights(4, 4), **NUMBERS)
    assert ops(check(other)) == "Add Erf MatMul MatMul Mul"


@pytest.mark.parametrize(
    ("half", "other", "is_regrouped"), [("half", "x", True), ("two", "x", False), ("half", "a", False)]
)
def test_a_gelu_gets_the_spelling_that_the_runtime_fuses(half, other, is_regrouped):
    body = f"a = Div(x, root2)  e = Erf(a)  s = Add(e, one)  h = Mul({half}, s)  y = Mul({other}, h)"
    assert ("s" in check(activation(body, 18)).graph.node[-1].input) == is_regrouped


# Normalizations

CENTRE = "m = ReduceMean(x, axes)  d = Sub(x, m)"
TORCH = f"{CENTRE}  p = Pow(d, two)  v = ReduceMean(p, axes)  e = Add(v, eps)  r = Sqrt(e)  n = Div(d, r)"
AFFINE = "s = Mul(g, n)  y = Add(s, b)"
KERAS_END = """e = Add(eps, v)  r = Sqrt(e)  i = Reciprocal(r)  f = Mul(i, g)
    a = Mul(x, f)  c = Mul(m, f)  o = Sub(b, c)  y = Add(a, o)"""
RMS = "p = Pow(x, two)  v = ReduceMean(p, axes)  e = Add(v, eps)  r = Sqrt(e)  i = Reciprocal(r)  n = Mul(x, i)"


def normalization(body, opset=18, shape="N,T,8", axes=(-1,), parameters=(8,)):
    if opset < 18:
        body = body.replace("ReduceMean(", f"ReduceMean <axes = {list(axes)}> (").replace(", axes)", ")")
    constants = {"g": weights(*parameters), "b": weights(*parameters, seed=1), "axes": axes, "eight": 8.0}
    return parse(f"g (float[{shape}] x) => (float[{shape}] y) {{ {body} }}", opset=opset, **constants, **NUMBERS)


@pytest.mark.parametrize(
    "body",
    [
        f"{TORCH} {AFFINE}",
        f"{TORCH}  y = Identity(n)",
        f"{CENTRE}  p = Mul(d, d)  v = ReduceMean(p, axes)  {KERAS_END}",
        f"{CENTRE}  p = Mul(d, d)  t = ReduceSum(p, axes)  v = Div(t, eight)  {KERAS_END}",
        "m = ReduceMean(x, axes)  p = Mul(x, x)  q = ReduceMean(p, axes)  mm = Mul(m, m)  w = Sub(q, mm)"
        f"  v = Max(zero, w)  {KERAS_END}",
        f"{CENTRE}  p = Mul(d, d)  q = ReduceMean(p, axes)  z = ReduceMean(d, axes)  zz = Mul(z, z)  w = Sub(q, zz)"
        f"  v = Max(w, zero)  {KERAS_END}",
    ],
)
def test_a_layer_norm_is_found_however_it_is_spelt(body):
    special = np.concatenate([SPECIAL[:24], weights(8)]).reshape(1, 4, 8)
    assert ops(check(normalization(body), feeds=[{}, {"x": special}])) == "LayerNormalization"


@pytest.mark.parametrize(
    ("shape", "axes", "parameters", "left"),
    [
        ("N,3,8", (1, 2), (3, 8), "LayerNormalization"),
        ("N,8,3,4", (2, 3), (8, 1, 1), "InstanceNormalization"),
        ("N,8,H,W", (2, 3), (8, 1, 1), "Add BatchNormalization Div Pow ReduceMean ReduceMean Sqrt Sub"),
        ("N,8,H,W", (1,), (8, 1, 1), "Add BatchNormalization Div Pow ReduceMean ReduceMean Sqrt Sub"),
        ("3,8", (1,), (3, 1), "Add LayerNormalization Mul"),
    ],
)
def test_the_axes_decide_which_normalization_it_is(shape, axes, parameters, left):
    assert ops(check(normalization(f"{TORCH} {AFFINE}", 18, shape, axes, parameters))) == left


@pytest.mark.parametrize("shape", ["N,T,8", "N,5,8", "N,8", "N,2,3,8"])
def test_before_opset_17_a_layer_norm_is_an_instance_norm(shape):
    sizes = [{}, {"N": 0}, {"T": 0}, {"T": 1}]
    result = counts(check(normalization(f"{TORCH} {AFFINE}", 13, shape), sizes=sizes))
    assert (result["InstanceNormalization"], result["ReduceMean"]) == (1, 0)


def test_a_layer_norm_on_another_axis_adds_no_transpose():
    body = f"{CENTRE}  p = Mul(d, d)  v = ReduceMean(p, axes)  {KERAS_END}"
    assert counts(check(normalization(body, 18, "N,8,T", (1,), (8, 1)))).total() == 9
    body = body.replace("y = ", "z = ") + "  y = Transpose <perm = [0,2,1]> (z)"
    assert ops(check(normalization(body, 18, "N,8,8", (1,), (8, 1)))) == "LayerNormalization Transpose"


def test_rms_norm():
    special = {"x": SPECIAL[:32].reshape(1, 4, 8)}
    assert ops(check(normalization(f"{RMS}  y = Mul(g, n)", 23), feeds=[{}, special])) == "RMSNormalization"
    assert ops(check(normalization(f"{RMS}  y = Mul(g, n)", 18))) == "Add Div Mul Pow ReduceMean Sqrt"


@pytest.mark.parametrize(
    "body",
    [
        f"{TORCH.replace('Pow(d, two)', 'Pow(x, two)')} {AFFINE}",
        f"{TORCH.replace('Div(d, r)', 'Div(x, r)')} {AFFINE}",
        f"{TORCH.replace('e = Add(v, eps)  r = Sqrt(e)', 'e = Sqrt(v)  r = Add(e, tenth)')} {AFFINE}",
        f"{TORCH.replace('Sub(x, m)', 'Add(x, m)')} {AFFINE}",
        f"{TORCH}  y = Max(n, r)",
    ],
)
def test_another_formula_is_no_layer_norm(body):
    assert_stays(normalization(body))


def test_softmax_needs_its_maximum():
    tail = "e = Exp(d)  t = ReduceSum(e, axes)  y = Div(e, t)"
    rows = {"x": [[[-np.inf] * 8, [-np.inf, *range(7)], [np.inf, *range(7)], [1, np.nan, *range(6)], [1e3] * 8]]}
    assert ops(check(normalization(f"m = ReduceMax(x, axes)  d = Sub(x, m)  {tail}"), feeds=[{}, rows])) == "Softmax"
    assert_stays(normalization(f"d = Abs(x)  {tail}"))


# Padding


def padded(op, pads=(0, 0, 1, 2, 0, 0, 1, 0), fill=0.0, first="Identity", mode="constant"):
    text = f"""g (float[N,2,5,5] x) => (float[?,?,?,?] y) {{
        a = {first}(x)  p = Pad <mode = "{mode}"> (a, pads, fill)  y = {op} }}"""
    return parse(text, pads=pads, fill=fill, w=weights(3, 2, 3, 3))


@pytest.mark.parametrize(
    "model",
    [
        padded("Conv <pads = [1,0,0,1], strides = [2,2]> (p, w)"),
        padded('Conv <auto_pad = "VALID"> (p, w)'),
        padded("AveragePool <kernel_shape = [3,3]> (p)"),
        padded("MaxPool <kernel_shape = [3,3], strides = [2,2]> (p)", first="Relu"),
    ],
)
def test_padding_goes_into_the_op(model):
    assert "Pad" not in counts(check(model))


@pytest.mark.parametrize(
    "model",
    [
        padded("Conv(p, w)", fill=1.0),
        padded("Conv(p, w)", mode="edge"),
        padded("Conv(p, w)", pads=(1, 0, 1, 1, 0, 0, 1, 1)),
        padded("Conv(p, w)", pads=(0, 0, -1, 1, 0, 0, 1, 1)),
        padded('Conv <auto_pad = "SAME_UPPER"> (p, w)'),
        padded("MaxPool <kernel_shape = [3,3]> (p)"),
        padded("MaxPool <kernel_shape = [2,2]> (p)", first="Relu"),
        padded("AveragePool <kernel_shape = [4,4], pads = [1,1,1,1]> (p)"),
    ],
)
def test_other_padding_stays(model):
    assert "Pad" in counts(check(model))


def test_padding_stays_where_it_fills_an_empty_image_for_a_pool():
    text = "g (float[1,1,H] x) => (float[1,1,?] y) { p = Pad(x, pads)  y = AveragePool <kernel_shape = [3]> (p) }"
    assert_stays(parse(text, pads=[0, 0, 2, 0, 0, 2]), sizes=[{"H": 0}, {"H": 2}])


# Products


@pytest.mark.parametrize(
    ("x", "bias", "left"),
    [("N,4", (6,), "Gemm"), ("3,4", (3, 1), "Gemm"), ("1,4", (3, 6), "Add MatMul"), ("N,2,4", (6,), "Add MatMul")],
)
def test_only_matrices_make_a_gemm(x, bias, left):
    text = f"g (float[{x}] x) => (float[{','.join('?' * len(x.split(',')))}] y) {{ c = MatMul(x, w)  y = Add(b, c) }}"
    assert ops(check(parse(text, w=weights(4, 6), b=weights(*bias)))) == left


def projections(body, terms=256, **constants):
    matrices = {f"w{i}": weights(terms, size, seed=i) for i, size in enumerate([8, 4, 4])}
    outputs = "float[N,T,?,?] q, float[N,T,?,?] k, float[N,T,?,?] v"
    heads = "q = Reshape(q1, heads)  k = Reshape(k1, half)  v = Reshape(v1, half)"
    text = f"g (float[N,T,{terms}] x) => ({outputs}) {{ {body} {heads} }}"
    return parse(text, heads=[0, 0, 4, 2], half=[0, 0, 2, 2], **matrices | constants)


PROJECTIONS = "q0 = MatMul(x, w0)  k1 = MatMul(x, w1)  v0 = MatMul(x, w2)  q1 = Add(b8, q0)  v1 = Add(v0, b4)"


def test_sibling_products_are_one():
    assert ops(check(projections(PROJECTIONS, b8=weights(8), b4=weights(4)))) == "Add MatMul Reshape Split"
    assert_stays(projections(PROJECTIONS, terms=8, b8=weights(8), b4=weights(4)))


def test_two_products_and_nothing_more_stay():
    text = "g (float[N,256] x) => (float[N,4] y) { a = MatMul(x, u)  b = MatMul(x, w)  y = Max(a, b) }"
    assert_stays(parse(text, u=weights(256, 4), w=weights(256, 4, seed=1)))


def test_sibling_integer_products_give_the_same_bits():
    body = "u, scale, point = DynamicQuantizeLinear(x)" + "".join(
        f" {n}0 = MatMulInteger(u, w{i}, point, z{i})  {n}c = Cast <to = 1> ({n}0)"
        f"  {n}s = Mul(scale, s{i})  {n}1 = Mul({n}c, {n}s)"
        for i, n in enumerate("qkv")
    )
    constants = {}
    for i, size in enumerate([8, 4, 4]):
        matrix = (weights(256, size, seed=i) * 10).astype(np.int8)
        constants |= {f"w{i}": matrix, f"z{i}": np.int8(i), f"s{i}": weights(size, seed=i)}
    model = projections(body, **constants)
    result = check(model)
    assert ops(result) == "Cast DynamicQuantizeLinear MatMulInteger Mul Mul Reshape Split"
    feed = {"x": weights(2, 3, 256)}
    np.testing.assert_equal(session(result).run(None, feed), session(model).run(None, feed))


@pytest.mark.parametrize(
    ("first", "second", "count"),
    [
        ("Relu(a)", "Relu(b)", 2),
        ("Sub(a, c)", "Sub(b, d)", 2),
        ("Sub(a, c)", "Sub(d, b)", 3),
        ("LeakyRelu <alpha = 0.5> (a)", "LeakyRelu(b)", 3),
        ("Transpose <perm = [0,2,1]> (a)", "Transpose <perm = [0,2,1]> (b)", 2),
        ("Reshape(a, regrouped)", "Reshape(b, regrouped)", 3),
    ],
)
def test_ops_behind_a_split(first, second, count):
    text = f"""g (float[N,2,6] x) => (float[N,?,?] y, float[N,?,?] z) {{
        a, b = Split <axis = 2, num_outputs = 2> (x)  y = {first}  z = {second} }}"""
    assert counts(check(parse(text, c=weights(3), d=2.0, regrouped=[0, 3, 2]))).total() == count


def test_rotations_share_their_sign_and_pass_a_scale():
    body = "".join(
        f"""{n}0 = MatMul(x, w{n})  {n}a, {n}b = Split <axis = -1, num_outputs = 2> ({n}0)  {n}n = Neg({n}b)
        {n}s = Concat <axis = -1> ({n}n, {n}a)  {n}1 = Mul({n}0, cos)  {n}2 = Mul(sin, {n}s)  {n} = Add({n}1, {n}2) """
        for n in "qk"
    )
    text = f"""g (float[N,T,3] x, float[T,4] cos, float[T,4] sin) => (float[N,T,4] y, float[N,T,4] k) {{
        {body} y = Mul(q, s) }}"""
    result = counts(check(parse(text, wq=weights(3, 4), wk=weights(3, 4, seed=1), s=0.3)))
    assert (result["Neg"], result["Mul"]) == (0, 5)


@pytest.mark.parametrize(
    ("batch", "scores", "fuses"), [("2", "Div(s, c)", True), ("N", "Div(s, c)", False), ("2", "Add(s, v)", False)]
)
def test_attention_without_a_mask_or_an_empty_input(batch, scores, fuses):
    text = f"""g (float[2,3,4,5] q, float[{batch},3,4,5] k, float[2,3,4,4] v) => (float[2,3,4,4] y) {{
        t = Transpose <perm = [0,1,3,2]> (k)  s = MatMul(q, t)  a = {scores}  p = Softmax(a)  y = MatMul(p, v) }}"""
    special = np.where(weights(2, 3, 4, 5) > 2, np.nan, weights(2, 3, 4, 5))
    result = check(parse(text, opset=23, c=1.7), sizes=[{"N": 2}], feeds=[{}, {"q": special}])
    assert (ops(result) == "Attention") == fuses


def test_a_mean_for_a_convolution_is_a_global_pool():
    text = """g (float[N,2,3,3] x) => (float[N,2,1,1] y) {
        m = ReduceMean <keepdims = 0> (x, axes)  u = Unsqueeze(m, axes)  y = Conv(u, w) }"""
    assert ops(check(parse(text, axes=[2, 3], w=weights(2, 2, 1, 1)))) == "Conv GlobalAveragePool"


def test_rules_can_be_skipped():
    assert "Erf" in counts(graphfold.optimize(activation(GELU), skip=["fuse-gelu"]))


def test_a_fused_op_is_the_same_as_one_in_the_file():
    text = """g (float[N] x) => (float[N] y) {
        a = Add(x, three)  c = Clip(a, zero, six)  d = Div(c, six)
        h = HardSigmoid <alpha = 0.16666667> (x)  y = Max(d, h) }"""
    assert ops(check(parse(text, three=3.0, zero=0.0, six=6.0))) == "HardSigmoid"


def test_a_normalization_beside_a_transpose_fuses_with_no_other_rule():
    text = """g (float[2,4,3] x) => (float[2,3,4] y) {
        u = ReduceMean<axes=[1]>(x)  d = Sub(x, u)  q = Mul(d, d)  v = ReduceMean<axes=[1]>(q)
        e = Add(v, eps)  r = Sqrt(e)  n = Div(d, r)  y = Transpose<perm=[0,2,1]>(n) }"""
    result = check(parse(text, opset=17, **NUMBERS), only=["fuse-normalization-by-transposes"])
    assert counts(result)["LayerNormalization"] == 1
