"""Each case gives the share of the multiply-adds that may be left. Both graphs run, at several sizes."""

import numpy as np
import pytest

import graphfold
from support.onnx import check, counts, parse, weights

RULE = "compute-only-what-is-read"
WIDTH, FAR = 32, 2**63 - 1
LENGTHS = [{"B": 2, "T": 5}, {"B": 1, "T": 1}]
EMPTY = [{"B": 2, "T": 0}, {"B": 0, "T": 3}]


def ints(*items):
    return np.array(items, np.int64)


CONSTANTS = {
    **{name: weights(WIDTH, WIDTH, seed=seed) / 6 for seed, name in enumerate(["w", "wq", "wk", "wv"])},
    "b": weights(WIDTH),
    "first": np.int64(0),
    "last": np.int64(-1),
    **{name: ints(number) for name, number in {"zero": 0, "one": 1, "two": 2, "back": -1, "far": FAR}.items()},
    "rows": ints(-1, WIDTH),
    "heads": ints(0, 0, 4, WIDTH // 4),
    "whole": ints(0, 0, WIDTH),
}
DENSE = "p = MatMul(x, w)  h = Tanh(p)"
LAST = "y = Gather <axis=1> (h, last)"


def tokens(body, outputs="float[?, ?] y", inputs="", opset=18, **constants):
    used = {name: content for name, content in CONSTANTS.items() if name in body}
    return parse(f"g (float[B, T, {WIDTH}] x {inputs}) => ({outputs}) {{ {body} }}", opset, **used | constants)


def left(model, **arguments):
    result = check(model, **arguments)
    return graphfold.inspect(result).before.multiply_adds / graphfold.inspect(model).before.multiply_adds


def assert_untouched(model, **options):
    assert RULE not in {change.rule for change in graphfold.inspect(model, **options).context.journal.changes}


@pytest.mark.parametrize(
    "work",
    [
        DENSE,
        "p = MatMul(x, w)  s = Add(p, x)  h = LayerNormalization(s, b, b)",
        "p = MatMul(x, w)  s = Softmax <axis=-1> (p)  h = Concat <axis=2> (s, x)",
        "p = MatMul(x, w)  m = ReduceMean(p, back)  h = Sub(p, m)",
        "t = Transpose <perm=[0,2,1]> (x)  p = MatMul(w, t)  s = Sin(p)  h = Transpose <perm=[0,2,1]> (s)",
        "r = Reshape(x, rows)  p = Gemm(r, w, b)  t = Tanh(p)  s = Shape(x)  h = Reshape <allowzero=1> (t, s)",
        'h = Einsum <equation="bti,ij->btj"> (x, w)',
    ],
)
def test_the_last_token_alone_is_computed(work):
    assert left(tokens(f"{work} {LAST}"), sizes=LENGTHS) == 1 / 128


@pytest.mark.parametrize(
    ("start", "stop", "step", "kept"), [(-1, FAR, 1, 1), (0, 4, 1, 4), (-6, -2, 1, 4), (1, FAR, 2, 64)]
)
def test_a_slice_is_right_where_the_axis_is_short_or_empty(start, stop, step, kept):
    bounds = {"from": ints(start), "to": ints(stop), "by": ints(step)}
    model = tokens(f"{DENSE} y = Slice(h, from, to, one, by)", "float[?, ?, ?] y", **bounds)
    assert left(model, sizes=LENGTHS + EMPTY) == kept / 128


def test_only_one_query_attends():
    body = """
        pq = MatMul(x, wq)  rq = Reshape(pq, heads)  q = Transpose <perm=[0,2,1,3]> (rq)
        pk = MatMul(x, wk)  rk = Reshape(pk, heads)  k = Transpose <perm=[0,2,3,1]> (rk)
        pv = MatMul(x, wv)  rv = Reshape(pv, heads)  v = Transpose <perm=[0,2,1,3]> (rv)
        s = MatMul(q, k)  m = Add(s, mask)  a = Softmax <axis=-1> (m)  o = MatMul(a, v)
        t = Transpose <perm=[0,2,1,3]> (o)  r = Reshape(t, whole)  p = MatMul(r, w)  h = Add(p, x)
    """
    model = tokens(body + LAST, inputs=", float[B, 1, Q, T] mask")
    assert left(model, sizes=[{"T": 5, "Q": 5}, {"T": 5, "Q": 1}, {"T": 1, "Q": 4}]) < 0.18


@pytest.mark.parametrize(
    "reader",
    [
        """n = Shape <end=1> (x)  count = Squeeze(n)  unit = Squeeze(one)  batch = Range(first, count, unit)
           t = Shape <start=1, end=2> (x)  starts = Mul(batch, t)  places = Add(starts, end)
           r = Reshape(h, rows)  y = Gather(r, places)""",
        "places = Unsqueeze(end, one)  y = GatherND <batch_dims=1> (h, places)",
        f"""axes = Constant <value_ints=[1,2]> ()  row = Constant <value_ints=[1,1,{WIDTH}]> ()
           u = Unsqueeze(end, axes)  at = Expand(u, row)  g = GatherElements <axis=1> (h, at)  y = Squeeze(g, one)""",
    ],
)
def test_each_row_has_its_own_position(reader):
    model = tokens(f"{DENSE} end = ArgMax <axis=1, keepdims=0> (ids) {reader}", inputs=", int64[B, T] ids")
    assert left(model, sizes=LENGTHS) == 1 / 128


@pytest.mark.parametrize(("settings", "share"), [("", 1 / 128), (", is_causal=1", 1)])
def test_a_fused_attention_takes_fewer_queries_unless_it_is_causal(settings, share):
    body = f"h = Attention <q_num_heads=4, kv_num_heads=4 {settings}> (x, x, x) {LAST}"
    assert left(tokens(body, opset=23), sizes=LENGTHS) == share


def test_an_integer_product_keeps_the_scale_of_all_rows():
    body = "q, scale, offset = DynamicQuantizeLinear(x)  p = MatMulInteger(q, k, offset)  c = Cast <to=1> (p)"
    model = tokens(f"{body} h = Mul(c, scale) {LAST}", k=(weights(WIDTH, WIDTH) * 20).astype(np.int8))
    assert left(model, sizes=LENGTHS) == 1 / 128


def test_a_spelt_out_norm_in_an_old_opset():
    body = """p = MatMul(x, w)  m = ReduceMean <axes=[-1]> (p)  d = Sub(p, m)  s = Mul(d, d)
              v = ReduceMean <axes=[-1]> (s)  e = Add(v, tiny)  r = Sqrt(e)  h = Div(d, r)"""
    assert left(tokens(f"{body} {LAST}", opset=14, tiny=1e-5), sizes=LENGTHS) == 1 / 128


def test_several_readers_get_their_union():
    model = tokens(f"{DENSE} {LAST} z = Gather <axis=1> (h, first)", "float[?, ?] y, float[?, ?] z")
    assert left(model, sizes=LENGTHS) == 2 / 128


def test_the_shape_of_what_goes_is_still_known():
    assert left(tokens(f"{DENSE} {LAST} z = Shape(h)", "float[?, ?] y, int64[3] z"), sizes=LENGTHS) == 1 / 128


def test_many_small_gains_add_up():
    steps = (f"s{i + 1} = Sin(s{i})  p{i} = MatMul(s{i}, w)  a{i} = Softmax(p{i})" for i in range(120))
    reads = (f"g{i} = Gather <axis=1> (a{i}, last)  z{i + 1} = Max(z{i}, g{i})" for i in range(120))
    body = f"s0 = Cos(x) {' '.join(steps)} {' '.join(reads)}"
    assert left(tokens(body, "float[?, ?] z120, float[?, ?, ?] s120", f", float[B, {WIDTH}] z0")) == 1 / 128


def test_columns_that_nothing_reads_leave_the_weights():
    model = tokens(f"{DENSE} y = Gather <axis=2> (h, picked)", "float[?, ?, 3] y", picked=ints(1, 7, 30))
    result = check(model, sizes=LENGTHS + EMPTY)
    assert ([list(tensor.dims) for tensor in result.graph.initializer], counts(result)["Gather"]) == ([[WIDTH, 3]], 0)


def test_packed_weights_stay_as_they_are():
    product = f"h = com.microsoft.MatMulNBits <K={WIDTH}, N=64, bits=4, block_size={WIDTH}> (x, packed, scales)"
    packed = np.random.default_rng(0).integers(0, 256, (64, 1, WIDTH // 2), np.uint8)
    model = tokens(f"{product} {LAST}", packed=packed, scales=weights(64))
    model.opset_import.add(domain="com.microsoft", version=1)
    assert left(model, sizes=LENGTHS) == 1 / 128


@pytest.mark.parametrize(
    ("body", "outputs"),
    [
        (f"p = MatMul(x, w)  h = Softmax <axis=1> (p) {LAST}", "float[?, ?] y"),
        (f"p = MatMul(x, w)  h = CumSum(p, one) {LAST}", "float[?, ?] y"),
        (f"p = MatMul(x, w)  h = LayerNormalization <axis=1> (p, x) {LAST}", "float[?, ?] y"),
        (f"{DENSE} {LAST}", "float[?, ?] y, float[?, ?, ?] h"),
        (f"{DENSE} {LAST} z = Gather <axis=2> (h, first)", "float[?, ?] y, float[?, ?] z"),
        (f"{DENSE} y = Slice(h, one, far, one)", "float[?, ?, ?] y"),
        (f"{DENSE} g = Gather <axis=1> (h, last)  y = Floor(g)", "float[?, ?] y"),
        (f"h = Tanh(x) {LAST}", "float[?, ?] y"),
    ],
    ids=["softmax", "unknown", "norm", "output", "other axis", "nearly all", "rounding", "no work"],
)
def test_it_stays_where_all_is_needed_or_nothing_is_gained(body, outputs):
    assert_untouched(tokens(body, outputs))


def test_a_kept_node_stays():
    assert_untouched(tokens(f"{DENSE} {LAST}"), keep=["h"])


def test_indices_that_may_outnumber_the_positions_stay_behind():
    assert_untouched(tokens(f"{DENSE} y = Gather <axis=1> (h, many)", "float[?, ?, ?] y", ", int64[N] many"))


def test_a_position_that_only_a_branch_reads_need_not_exist():
    branches = "then_branch = t () => (float[?, ?] l) { l = Gather <axis=1> (h, last) }, "
    branches += "else_branch = e () => (float[?, ?] s) { s = ReduceSum <keepdims=0> (x, one) }"
    check(tokens(f"{DENSE} y = If (c) <{branches}>", inputs=", bool c"), sizes=EMPTY[:1], feeds=[{"c": False}])


def test_a_head_that_two_branches_share():
    branches = "then_branch = t () => (float[?, ?, ?] p) { s = Sin(x)  p = MatMul(s, w) }, "
    branches += "else_branch = e () => (float[?, ?, ?] q) { t = Cos(x)  q = MatMul(t, w) }"
    model = tokens(f"h = If (c) <{branches}> {LAST}", inputs=", bool c")
    assert left(model, feeds=[{"c": False}, {"c": True}]) == 1 / 256


def test_a_quantized_product_keeps_its_neighbours():
    body = f"d = DequantizeLinear(bytes, scale)  h = MatMul(d, w) {LAST}"
    assert_untouched(tokens(body, inputs=f", uint8[B, T, {WIDTH}] bytes", scale=0.1))


def image(body, size=33, **constants):
    filters = {"k": weights(16, 16, 3, 3) / 12, "l": weights(16, 16, 3, 3, seed=1) / 12, "point": weights(16, 16, 1, 1)}
    text = f"g (float[B, 16, {size}, {size}] x) => (float[?, ?, ?, ?] y) {{ {body} }}"
    return parse(text, **filters | constants)


CONVOLVED = "c = Conv <pads=[1,1,1,1]> (x, k)  r = Relu(c)"


@pytest.mark.parametrize(("start", "stop"), [(0, 4), (10, 14), (29, 33)])
@pytest.mark.parametrize(
    "window",
    [
        "Conv <pads=[1,1,1,1]> (r, l)",
        "Conv <pads=[2,2,2,2], dilations=[2,2]> (r, l)",
        'Conv <auto_pad="SAME_UPPER"> (r, l)',
        "MaxPool <kernel_shape=[3,3], pads=[1,1,1,1]> (r)",
        "AveragePool <kernel_shape=[3,3], pads=[1,1,1,1]> (r)",
        "AveragePool <kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1> (r)",
    ],
)
def test_a_crop_needs_only_its_windows(window, start, stop):
    bounds = {"from": ints(start, start), "to": ints(stop, stop), "axes": ints(2, 3)}
    assert left(image(f"{CONVOLVED} h = {window}  y = Slice(h, from, to, axes)", **bounds)) < 0.07


@pytest.mark.parametrize("size", [33, "S"])
@pytest.mark.parametrize(
    "reader", ["Conv <strides=[2,2]> (r, point)", "MaxPool <kernel_shape=[1,1], strides=[2,2]> (r)"]
)
def test_a_stride_moves_to_the_convolution_in_front(reader, size):
    assert left(image(f"{CONVOLVED} y = {reader}", size), sizes=[{"S": 1}, {"S": 6}, {"S": 7}]) < 0.36


def test_a_pool_with_overhanging_windows_stays():
    body = f"{CONVOLVED} h = MaxPool <kernel_shape=[2,2], strides=[2,2], ceil_mode=1> (r)  y = Slice(h, from, to, axes)"
    assert_untouched(image(body, **{"from": ints(15), "to": ints(17), "axes": ints(2)}))


def test_channels_leave_a_depthwise_convolution_and_the_one_before():
    body = f"{CONVOLVED} d = Conv <group=16> (r, depthwise)  y, unread = Split <axis=1, num_outputs=2> (d)"
    assert left(image(body, depthwise=weights(16, 1, 3, 3))) == 0.5
