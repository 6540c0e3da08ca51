import numpy as np
import pytest

import graphfold
from support.onnx import check, counts, nodes, ops, parse, weights

TO_LAST, TO_FIRST = "Transpose <perm=[0,2,3,1]>", "Transpose <perm=[0,3,1,2]>"


def wrapped(body, inputs="", shape="N,4,3,2", opset=18, **constants):
    """`body` takes `t` to `u`, both with their channels last."""
    text = f"g (float[{shape}] x {inputs}) => (float[?,?,?,?] y) {{ t = {TO_LAST} (x) {body} y = {TO_FIRST} (u) }}"
    return parse(text, opset, **constants)


def transposes(model, **arguments):
    return counts(check(model, **arguments))["Transpose"]


@pytest.mark.parametrize(("rows", "count"), [(4, 2), (90, 3)])
def test_a_transpose_is_split_up_only_for_a_real_gain(rows, count):
    text = f"""g (float[64,90] a, float[64,90] b, float[64,90] d, float[{rows},64] c) => (float[?,64] y) {{
        t = Transpose (c)  r = Relu (t)  all = Concat <axis=1> (a, b, d, r)  y = Transpose (all) }}"""
    assert transposes(text) == count


@pytest.mark.parametrize(
    ("body", "constants"),
    [
        ("a = Sin (t)  b = Mul (t, k)  u = Sum (a, b, t)", {"k": weights(2, 4)}),
        ("u = Concat <axis=-1> (t, t)", {}),
        ("a, b = Split <axis=3, num_outputs=2> (t)  u = Sub (a, b)", {}),
        ("a = Pad (t, p)  u = Tile (a, r)", {"p": [0, 1, 0, 0, 0, 0, 2, 0], "r": [1, 2, 1, 3]}),
        ("m = ReduceMax <keepdims=0> (t, a)  k = Unsqueeze (m, a)  u = Sub (t, k)", {"a": [1]}),
        ("u, i = TopK <axis=2> (t, k)", {"k": [1]}),
        ("u = CumSum (t, a)", {"a": -1}),
        ("u = Softmax (t)", {}),
        ('u = Resize (t, "", s)', {"s": [1.0, 2.0, 3.0, 1.0]}),
        ('u = Resize <mode="linear", axes=[1,2]> (t, "", "", s)', {"s": [5, 4]}),
        ("u = GatherElements <axis=3> (t, i)", {"i": np.arange(12).reshape(1, 3, 2, 2) % 4}),
        ("a = Reshape (t, r)  b = Softmax <axis=1> (a)  u = Reshape (b, s)", {"r": [0, 6, 4], "s": [0, 2, 3, 4]}),
        ("q = QuantizeLinear <axis=-1> (t, s)  u = DequantizeLinear <axis=3> (q, s)", {"s": [0.5, 0.25, 1.0, 2.0]}),
        ("u = BatchNormalization (t, k, k, k, v)", {"k": weights(3), "v": [1.0, 2.0, 3.0]}),
        ("a = MatMul (t, w)  u = Add (a, b)", {"w": weights(4, 5), "b": weights(5)}),
        ("u = Compress <axis=2> (t, c)", {"c": [False, True]}),
        ("u = CenterCropPad <axes=[1,-1]> (t, s)", {"s": [5, 2]}),
    ],
)  # fmt: skip
def test_transposes_cancel_across(body, constants):
    assert transposes(wrapped(body, **constants)) == 0


def test_a_computed_operand_of_lower_rank_gets_new_axes():
    assert ops(check(wrapped("u = Mul (t, k)", ", float[4] k", shape="4,4,4,4"))) == "Mul Unsqueeze"


def test_computed_parameters_are_reordered():
    model = wrapped("u = Pad (t, pads)", ", int64[8] pads")
    assert ops(check(model, feeds=[{"pads": [0, 1, 2, 0, 0, 3, 0, 1]}])) == "Gather Pad"


def test_a_computed_reshape_target_is_reordered():
    model = parse(
        """g (float[N,T,2,3] x) => (float[?,?,?] y) {
            t = Transpose <perm=[2,3,1,0]> (x)  s = Shape <start=2> (t)  target = Concat <axis=0> (six, s)
            r = Reshape <allowzero=1> (t, target)  c = CumSum (r, zero)  y = Transpose <perm=[2,1,0]> (c) }""",
        six=[6],
        zero=0,
    )
    assert transposes(model, sizes=[{"N": 2, "T": 3}, {"N": 0, "T": 3}]) == 0


@pytest.mark.parametrize(
    "model",
    [
        wrapped("u = Softmax <axis=2> (t)", opset=11),
        wrapped("u = Trilu (t)"),
        wrapped("u = Softmax (t)", shape="1,64,32,32"),
        wrapped("u = Gather <axis=2> (t, i)", shape="1,64,64,64", i=np.arange(64)[::-1]),
    ],
    ids=["spans axes", "fixed", "slow softmax", "slow gather"],
)
def test_transposes_stay_around(model):
    assert transposes(model, sizes=[{}]) == 2


def test_a_transpose_goes_to_the_smallest_tensor():
    result = check(
        parse(
            f"g (float[1,4,8,8] x) => (float[?,?,?,?] y) {{"
            f" t = {TO_LAST} (x)  s = Slice (t, a, b, b)  y = Tile (s, r) }}",
            a=[0],
            b=[2],
            r=[1, 2, 2, 1],
        )
    )
    assert [node.op_type for node in nodes(result)] == ["Slice", "Transpose", "Tile"]


def test_swapping_axes_of_size_1_is_free():
    text = "g (float[4,3] x) => (float[1,1] a, float[1,1] b) { t = Transpose (x) a = ReduceMean (t) b = ReduceMax (t) }"
    assert transposes(text) == 0


def test_a_tie_changes_nothing():
    model = parse(f"g (float[2,4,3,2] x) => (float[2,3,2,4] y) {{ a = Sin (x)  t = {TO_LAST} (a)  y = Cos (t) }}")
    assert graphfold.optimize(model) == model


def test_a_shared_transpose_is_paid_once():
    result = check(f"""g (float[2,4,3,2] x) => (float[2,3,2,4] a, float[2,3,2,4] b, float[2,3,2,4] c) {{
        p = Sin (x)  q = Cos (x)  r = Mul (p, q)  a = {TO_LAST} (p)  b = {TO_LAST} (q)  c = {TO_LAST} (r) }}""")
    assert counts(result)["Transpose"] == 1


def test_nothing_comes_between_a_dequantize_and_its_reader():
    model = parse(
        f"""g (uint8[2,4,8,8] x) => (float[2,8,8,4] y) {{
            d = DequantizeLinear (x, s)  r = Sin (d)  q = QuantizeLinear (r, s)  e = DequantizeLinear (q, s)
            c = Cos (e)  y = {TO_LAST} (c) }}""",
        s=0.25,
    )
    order = [node.op_type for node in nodes(check(model))]
    assert order == ["DequantizeLinear", "Sin", "QuantizeLinear", "DequantizeLinear", "Cos", "Transpose"]


def test_a_shared_weight_is_not_stored_twice():
    model = wrapped("u = Mul (t, w)", shape="1,16,16,16", w=weights(1, 16, 16, 16))
    model.graph.node.add(op_type="Add", input=["x", "w"], output=["z"])
    model.graph.output.add().CopyFrom(model.graph.output[0])
    model.graph.output[1].name = "z"
    result = check(model)
    assert counts(result)["Transpose"] == 1
    assert result.ByteSize() < 1.1 * model.ByteSize()


def test_transposes_between_quantized_convolutions_cancel():
    model = parse(
        f"""g (float[1,4,4,2] x) => (float[1,4,4,2] y) {{
            a = {TO_FIRST} (x)  w = DequantizeLinear (stored, s)  b = Conv (a, w)  c = {TO_LAST} (b)
            q = QuantizeLinear (c, s)  d = DequantizeLinear (q, s)  k = DequantizeLinear (bias, s)  e = Add (d, k)
            f = {TO_FIRST} (e)  h = Conv (f, w)  y = {TO_LAST} (h) }}""",
        s=0.25,
        stored=np.int8([1, -2, 3, 4]).reshape(2, 2, 1, 1),
        bias=np.int8([1, 5]),
    )
    assert ops(check(model)) == f"Add Conv Conv {'DequantizeLinear ' * 3}QuantizeLinear Transpose Transpose"


def test_a_tied_table_is_stored_the_way_that_spares_transposing_it():
    text = """g (int64[1,4] ids) => (float[1,4,512] y) {
        e = Gather (table, ids)  h = Tanh (e)  n = Softmax (h)  t = Transpose (table)  y = MatMul (n, t) }"""
    result = check(parse(text, table=weights(512, 16)))
    assert [list(tensor.dims) for tensor in result.graph.initializer] == [[16, 512]]


# Matrix products


@pytest.mark.parametrize(
    ("body", "left"),
    [
        ("t = Transpose (a)  r = Relu (t)  y = MatMul (r, b)", "Gemm Relu"),
        ("t = Transpose (a)  y = Gemm <transA=1, transB=1> (t, b)", "Gemm"),
        ("p = Transpose (a)  q = Transpose (b)  m = MatMul (p, q)  y = Transpose (m)", "MatMul"),
        ("m = Gemm <alpha=2.0> (a, b, k)  y = Transpose (m)", "Gemm"),
    ],
)
def test_matrices_take_flags(body, left):
    model = parse(f"g (float[3,3] a, float[3,3] b) => (float[3,3] y) {{ {body} }}", k=weights(3))
    assert ops(check(model)) == left


def test_batched_operands_swap():
    swap = "Transpose <perm=[1,0,3,2]>"
    result = check(f"""g (float[N,2,3,4] a, float[N,2,5,3] b) => (float[N,2,5,4] y) {{
        p = {swap} (a)  q = {swap} (b)  m = MatMul (p, q)  y = {swap} (m) }}""")
    assert ops(result) == "MatMul"


def test_a_pointwise_convolution_becomes_a_product():
    text = f"g (float[N,3,2,4] x) => (float[N,3,2,5] y) {{ t = {TO_FIRST} (x)  c = Conv (t, w, b)  y = {TO_LAST} (c) }}"
    assert ops(check(parse(text, w=weights(5, 4, 1, 1), b=weights(5)))) == "Add MatMul"


@pytest.mark.parametrize(("attributes", "channels"), [("strides=[2,1]", 4), ("pads=[1,0,0,0]", 4), ("group=2", 2)])
def test_other_convolutions_stay(attributes, channels):
    text = f"""g (float[N,3,2,4] x) => (float[N,?,2,6] y) {{
        t = {TO_FIRST} (x)  c = Conv <{attributes}> (t, w)  y = {TO_LAST} (c) }}"""
    assert transposes(parse(text, w=weights(6, channels, 1, 1))) == 2


def test_a_product_on_an_image_that_may_be_empty_is_no_convolution():
    model = wrapped("u = MatMul (t, w)", shape="2,4,H,3", w=weights(4, 5))
    assert "Conv" not in counts(check(model, sizes=[{"H": 2}, {"H": 0}]))


def test_dense_weights_behind_a_flatten_are_reordered():
    text = f"""g (float[N,4,3,2] x) => (float[N,5] y) {{
        t = {TO_LAST} (x)  r = Relu (t)  f = Flatten (r)  y = Gemm <transB=1> (f, w) }}"""
    assert transposes(parse(text, w=weights(5, 24))) == 0


def test_dense_weights_before_an_unflatten_are_reordered():
    text = f"g (float[N,5] x) => (float[N,4,3,2] y) {{ d = Gemm (x, w, b)  r = Reshape (d, s)  y = {TO_FIRST} (r) }}"
    assert transposes(parse(text, w=weights(5, 24), b=weights(24), s=[-1, 3, 2, 4])) == 0


# Borders


def test_across_branches():
    branches = """u = If (flag) <then_branch = a () => (float[?,?,?,?] p) { p = Relu (t) },
        else_branch = b () => (float[?,?,?,?] q) { q = Concat <axis=3> (t, t) }>"""
    assert transposes(wrapped(branches, ", bool flag"), feeds=[{"flag": True}, {"flag": False}]) == 0


def test_a_refused_move_gives_a_body_its_inputs_back():
    model = parse(
        """g (float[2,3] x, int64 n) => (float[2,3] y) {
            i = Identity (x)  t = Transpose (i)
            last = Loop (n, "", t) <body = b (int64 k, bool c, float[3,2] s) => (bool d, float[3,2] r) {
                d = Identity (c)  r = Sin (s) }>
            y = Transpose (last) }"""
    )
    assert ops(check(model, target="portable", feeds=[{"n": 0}, {"n": 3}])) == "Loop Sin Transpose Transpose"


@pytest.mark.parametrize(("trips", "left"), [("Constant <value = int64 {3}> ()", 0), ("Identity (given)", 3)])
def test_across_loop_state_and_what_it_collects(trips, left):
    """Without a trip, what is collected has the shape that the body declares, so it can't be laid out anew."""
    model = parse(
        """g (float[2,3] x, int64 given) => (float[2,3] y, float[?,2,3] z) {
            t = Transpose (x)  n = TRIPS
            last, all = Loop (n, "", t) <body = b (int64 i, bool c, float[3,2] s)
                => (bool d, float[3,2] r, float[3,2] k) {
                d = Identity (c)  a = Transpose (s)  m = Trilu (a)  e = Transpose (m)  r = Add (e, t)  k = Sin (r) }>
            y = Transpose (last)  z = Transpose <perm=[0,2,1]> (all) }""".replace("TRIPS", trips)
    )
    assert transposes(model, feeds=[{"given": 0}, {"given": 3}]) == left


@pytest.mark.parametrize(
    ("op", "perm", "constants"),
    [
        ("Trilu (t, k)", [0, 2, 1], {"k": 1}),
        ("ReverseSequence (t, k)", [1, 0, 2], {"k": [1, 3, 2]}),
        ('Einsum <equation="bij,bjk->bik"> (t, t)', [1, 0, 2], {}),
    ],
)
def test_two_axes_swap_across(op, perm, constants):
    body = f"t = Transpose <perm={perm}> (x)  u = {op}  y = Transpose <perm={perm}> (u)"
    assert counts(check(parse(f"g (float[3,3,3] x) => (float[3,3,3] y) {{ {body} }}", **constants)))["Transpose"] == 0


def test_a_determinant_is_that_of_the_transposed_matrix():
    text = "g (float[N,3,3] x) => (float[N] y) { t = Transpose <perm=[0,2,1]> (x)  y = Det (t) }"
    assert counts(check(text))["Transpose"] == 0


def test_an_einsum_that_may_be_empty_keeps_its_equation():
    text = """g (float[3,N,3] x) => (float[N,3,3] y) {
        t = Transpose <perm=[1,0,2]> (x)  y = Einsum <equation="bij,bjk->bik"> (t, t) }"""
    assert counts(check(text))["Transpose"] == 1


@pytest.mark.parametrize(("perm", "moved"), [([1, 0, 2], "ids"), ([0, 2, 1], "e")])
def test_indices_are_transposed_in_place_of_what_they_gather(perm, moved):
    text = f"g (int64[2,3] ids) => (float[?,?,?] y) {{ e = Gather (table, ids)  y = Transpose <perm={perm}> (e) }}"
    result = check(parse(text, table=weights(4, 16)), feeds=[{"ids": [[0, 1, 2], [3, 1, 0]]}])
    assert [node.input[0] for node in nodes(result) if node.op_type == "Transpose"] == [moved]
