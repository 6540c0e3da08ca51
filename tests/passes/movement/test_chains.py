import numpy as np
import pytest

import graphfold
from support.onnx import assert_stays, check, counts, ops, parse, weights

END = 2**63 - 1
EMPTY_TOO = [{"N": 3, "T": 5}, {"N": 1, "T": 1}, {"N": 2, "T": 0}]


def test_reshapes_squeezes_and_unsqueezes_are_one():
    text = """g (float[N,1,6] x) => (float[N,2,3] y) {
        a = Squeeze(x, one) b = Unsqueeze(a, one) f = Flatten(b) y = Reshape(f, t) }"""
    assert ops(check(parse(text, one=[1], t=[0, 2, 3]))) == "Reshape"


def test_a_zero_copies_from_the_tensor_in_the_middle():
    text = "g (float[N,T,6] x) => (float[?,?,?] y) { a = Reshape(x, s) y = Reshape(a, t) }"
    check(parse(text, s=[-1, 2, 3], t=[0, 0, 3]), sizes=EMPTY_TOO)


def test_a_reshape_pair_around_elementwise_ops_goes():
    text = """g (float[N,4,6] x) => (float[N,4,6] y) {
        a = Reshape(x, s) b = Max(a, row) c = Sigmoid(b) d = Sub(b, c) y = Reshape(d, t) }"""
    assert ops(check(parse(text, s=[-1, 6], t=[-1, 4, 6], row=weights(6)))) == "Max Sigmoid Sub"


def test_a_reshape_pair_stays_around_an_operand_that_needs_the_shape():
    text = "g (float[N,4,6] x) => (float[N,4,6] y) { a = Reshape(x, s) b = Max(a, row) y = Reshape(b, t) }"
    assert_stays(parse(text, s=[-1, 8], t=[-1, 4, 6], row=weights(8)))


@pytest.mark.parametrize("transposed", [0, 1])
def test_a_gemm_between_reshapes_is_a_batched_matmul(transposed):
    text = f"""g (float[N,4,6] x) => (float[N,4,5] y) {{
        a = Reshape(x, s) b = Gemm<transB={transposed}>(a, w, bias) y = Reshape(b, t) }}"""
    w = weights(5, 6) if transposed else weights(6, 5)
    assert ops(check(parse(text, s=[-1, 6], t=[-1, 4, 5], w=w, bias=weights(5)))) == "Add MatMul"


def test_a_scaled_gemm_keeps_its_reshapes():
    text = """g (float[N,4,6] x, float[6,5] w) => (float[N,4,5] y) {
        a = Reshape(x, s) b = Gemm<alpha=2.0>(a, w) y = Reshape(b, t) }"""
    assert_stays(parse(text, s=[-1, 6], t=[-1, 4, 5]))


@pytest.mark.parametrize(("axis", "reshapes"), [(1, 0), (0, 2)])
def test_a_softmax_between_reshapes(axis, reshapes):
    text = (
        f"g (float[N,4,6] x) => (float[N,4,6] y) {{ a = Reshape(x, s) b = Softmax<axis={axis}>(a) y = Reshape(b, t) }}"
    )
    assert counts(check(parse(text, s=[-1, 6], t=[-1, 4, 6])))["Reshape"] == reshapes


def test_the_first_reshape_may_give_the_last_shape():
    text = "g (float[N,4,2,3] x) => (float[N,4,5] y) { a = Reshape(x, s) b = MatMul(a, w) y = Reshape(b, t) }"
    assert ops(check(parse(text, s=[-1, 6], t=[-1, 4, 5], w=weights(6, 5)))) == "MatMul Reshape"


def test_a_reduction_keeps_the_axes_that_a_reshape_puts_back():
    text = "g (float[N,4,6] x) => (float[N,1,6] y) { r = ReduceMax<keepdims=0>(x, one) y = Unsqueeze(r, one) }"
    assert ops(check(parse(text, one=[1]))) == "ReduceMax"


@pytest.mark.parametrize(("pads", "left"), [([0, 2, 0, 1], "Pad"), ([1, 0, 0, 0], "Pad")])
def test_unit_axes_around_a_pad(pads, left):
    text = "g (float[N,1,6] x) => (float[?,1,?] y) { a = Squeeze(x, one) p = Pad(a, pads) y = Unsqueeze(p, one) }"
    assert ops(check(parse(text, one=[1], pads=pads))) == left


BOUNDS = [(0, END, 1), (1, END, 1), (1, 4, 1), (0, -1, 1), (-3, END, 1), (1, END, 2), (-1, -END, -1)]


@pytest.mark.parametrize("first", BOUNDS)
@pytest.mark.parametrize("size", ["7", "T"])
def test_a_slice_of_a_slice(first, size):
    for second in BOUNDS:
        text = f"""g (float[N,{size}] x) => (float[N,?] y) {{
            s = Slice(x, a, b, one, c) v = Slice(s, d, e, last, f) y = Sin(v) }}"""
        bounds = {name: [bound] for name, bound in zip("abcdef", first + second, strict=True)}
        result = check(parse(text, one=[1], last=[-1], **bounds), sizes=[{"T": n} for n in (0, 1, 3, 8)])
        assert counts(result)["Slice"] <= (1 if size == "7" else 2)


@pytest.mark.parametrize(("start", "end", "left"), [(3, 7, "Sin"), (4, 6, "Sin Slice"), (2, 5, "Concat Sin Slice")])
def test_a_slice_of_a_concat(start, end, left):
    text = """g (float[N,3] a, float[N,4] b) => (float[N,?] y) {
        c = Concat<axis=1>(a, b) s = Slice(c, i, j, one) y = Sin(s) }"""
    assert ops(check(parse(text, i=[start], j=[end], one=[1]))) == left


def test_a_split_undoes_a_concat():
    text = """g (float[N,3] a, float[N,3] b) => (float[N,3] y) {
        c = Concat<axis=1>(a, b) p, q = Split<axis=1, num_outputs=2>(c) y = Sub(q, p) }"""
    assert ops(check(text)) == "Sub"


@pytest.mark.parametrize(("axis", "concats"), [(-1, 1), (0, 2)])
def test_concats_along_one_axis_are_one(axis, concats):
    text = f"""g (float[2,2] a, float[2,2] b, float[?,?] d) => (float[?,?] y) {{
        c = Concat<axis={axis}>(a, b) y = Concat<axis=1>(c, d) }}"""
    assert counts(check(text, feeds=[{"d": weights(2 if axis else 4, 3)}]))["Concat"] == concats


@pytest.mark.parametrize(("parts", "left"), [("p, q", "Sin"), ("q, p", "Concat Sin Split")])
def test_pieces_joined_in_order_are_the_whole(parts, left):
    text = f"""g (float[N,6] x) => (float[N,6] y) {{
        p, q = Split<axis=1, num_outputs=2>(x) c = Concat<axis=1>({parts}) y = Sin(c) }}"""
    assert ops(check(text)) == left


def test_a_slice_of_one_position_and_a_squeeze_are_a_gather():
    text = "g (float[N,4] x) => (float[N] y) { s = Slice(x, last, end, one) y = Squeeze(s, one) }"
    assert ops(check(parse(text, last=[-1], end=[END], one=[1]))) == "Gather"


def test_a_gather_and_an_unsqueeze_are_a_gather():
    text = "g (float[N,4] x) => (float[N,1] y) { s = Gather<axis=1>(x, two) y = Unsqueeze(s, one) }"
    assert ops(check(parse(text, two=2, one=[1]))) == "Gather"


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize(("middle", "left"), [(2, "Split"), (3, "Split"), (4, "Slice Slice"), (1, "Slice Slice")])
def test_slices_that_tile_an_axis_are_a_split(opset, middle, left):
    text = """g (float[N,6] x) => (float[N,?] y, float[N,?] z) {
        y = Slice(x, zero, two, one) z = Slice(x, middle, end, one) }"""
    assert ops(check(parse(text, opset, zero=[0], two=[2], middle=[middle], end=[END], one=[1]))) == left


@pytest.mark.parametrize(("other", "left"), [("N,4", "Sub"), ("1,4", "Expand Shape Sub")])
def test_an_expand_that_broadcasting_does(other, left):
    text = f"""g (float[N,4] x, float[1,4] v, float[{other}] z) => (float[N,4] y) {{
        s = Shape(x) e = Expand(v, s) y = Sub(e, {"x" if other == "N,4" else "z"}) }}"""
    assert ops(check(text)) == left


def test_an_op_on_an_expanded_constant_folds():
    text = "g (float[N,4] x) => (float[N,4] y) { s = Shape(x) e = Expand(c, s) r = Sqrt(e) y = Max(r, x) }"
    assert ops(check(parse(text, c=[4.0]))) == "Max"


def test_two_expands_are_one():
    text = "g (float[1,1] v, float[N,4] x) => (float[N,4] y) { s = Shape(x) e = Expand(v, t) y = Expand(e, s) }"
    assert ops(check(parse(text, t=[1, 4]))) == "Expand Shape"


@pytest.mark.parametrize(
    ("first", "second", "left"),
    [
        ("Sin(a)", "Sin(b)", "Concat Sin"),
        ("Sin(a)", "Cos(b)", "Concat Cos Sin"),
        ("Elu<alpha=1.0>(a)", "Elu<alpha=2.0>(b)", "Concat Elu Elu"),
        ("Reshape(a, t)", "Reshape(b, t)", "Concat Reshape"),
        ("Transpose<perm=[0,2,1]>(a)", "Transpose<perm=[0,2,1]>(b)", "Concat Transpose"),
    ],
)
def test_the_same_op_before_a_concat(first, second, left):
    text = f"""g (float[2,3,4] a, float[2,3,4] b) => (float[?,?,?] y) {{
        p = {first} q = {second} y = Concat<axis=1>(p, q) }}"""
    assert ops(check(parse(text, t=[2, 6, 2]))) == left


def test_the_same_reshape_after_a_split():
    text = """g (float[N,12] x) => (float[N,2,3] y) {
        p, q = Split<axis=1, num_outputs=2>(x) a = Reshape(p, t) b = Reshape(q, t) y = Sub(a, b) }"""
    assert ops(check(parse(text, t=[0, 2, 3]))) == "Reshape Split Sub"


@pytest.mark.parametrize(("width", "left"), [(16, "Gather"), (2, "Concat Split")])
def test_a_roll_of_long_blocks_is_a_gather(width, left):
    text = (
        f"g (float[N,5,{width}] x) => (float[N,5,{width}] y) {{ p, q = Split<axis=1>(x, s) y = Concat<axis=1>(q, p) }}"
    )
    assert ops(check(parse(text, s=[2, 3]))) == left


def test_repeated_heads_are_a_gather():
    text = """g (float[N,2,T,16] x) => (float[N,6,T,16] y) {
        u = Unsqueeze(x, two) e = Expand(u, times) s = Shape(x) t = Mul(s, more) y = Reshape<allowzero=1>(e, t) }"""
    model = parse(text, two=[2], times=[1, 1, 3, 1, 1], more=[1, 3, 1, 1])
    assert ops(check(model, sizes=EMPTY_TOO)) == "Gather"


def test_a_roll_along_a_dynamic_axis_stays():
    text = """g (float[N,16] x) => (float[N,16] y) {
        p = Slice(x, zero, one) q = Slice(x, one, end) y = Concat<axis=0>(q, p) }"""
    assert_stays(parse(text, zero=[0], one=[1], end=[END]))


@pytest.mark.parametrize(("scales", "reshapes"), [((2, 4, 1), 0), ((2, 1, 1), 2)])
def test_a_constant_between_reshapes_takes_their_shape_if_it_does_not_grow(scales, reshapes):
    text = "g (float[N,8,3] x) => (float[N,8,3] y) { a = Reshape(x, s) b = Max(a, k) y = Reshape(b, t) }"
    assert counts(check(parse(text, s=[0, 2, 4, 3], t=[0, 8, 3], k=weights(*scales))))["Reshape"] == reshapes


@pytest.mark.parametrize(
    ("body", "constants", "left"),
    [
        ("a = Pad(x, p) y = Pad(a, p)", {"p": [0, 1, 1, 2]}, "Pad"),
        ("a = Pad(x, p, k) y = Pad(a, p)", {"p": [0, 1, 1, 2], "k": 1.0}, "Pad Pad"),
        ("a = Pad(x, p) y = Pad(a, q)", {"p": [0, -1, 0, 0], "q": [0, 1, 0, 0]}, "Pad Pad"),
        ('a = Pad<mode="edge">(x, p) y = Pad(a, p)', {"p": [0, 1, 0, 2]}, "Pad Pad"),
        ("a = Pad(x, p) y = Slice(a, i, j, k)", {"p": [0, 1, 0, 2], "i": [2], "j": [7], "k": [1]}, "Slice"),
        ("a = Pad(x, p) y = Slice(a, i, j, k)", {"p": [0, 1, 0, 2], "i": [2], "j": [8], "k": [1]}, "Pad Slice"),
        ("a = Tile(x, p) y = Tile(a, q)", {"p": [1, 2], "q": [2, 3]}, "Tile"),
        ("a = Gather<axis=1>(x, p) y = Gather<axis=1>(a, q)", {"p": [3, 1, -1], "q": [-1, 0]}, "Gather"),
        ("a = Gather<axis=1>(x, p) y = Gather<axis=0>(a, q)", {"p": [3, 1, -1], "q": [-1, 0]}, "Gather Gather"),
        ("a, b = Split<axis=1>(x, p) y = Slice(b, i, j, i)", {"p": [2, 4], "i": [1], "j": [3]}, "Slice"),
        ("a, b = Split<axis=1>(x, p) c, d = Split<axis=1>(b, q) y = Sum(a, c, d)", {"p": [2, 4], "q": [2, 2]},
         "Split Sum"),
        ("s = Shape(x) n = Gather(s, z) r = Range(z, n, i) g = Gather(x, r) y = Sin(g)", {"z": 0, "i": 1}, "Sin"),
    ],
)  # fmt: skip
def test_an_op_on_its_own_kind(body, constants, left):
    assert ops(check(parse(f"g (float[N,6] x) => (float[?,?] y) {{ {body} }}", **constants))) == left


@pytest.mark.parametrize(
    ("dtype", "op", "first", "count"),
    [
        ("float", "ReduceSum", 1, 1),
        ("float", "ReduceSum", 0, 2),
        ("float", "ReduceMax", 1, 2),
        ("int32", "ReduceMax", 1, 1),
    ],
)
def test_a_reduction_of_a_reduction(dtype, op, first, count):
    text = f"g ({dtype}[2,3,4] x) => ({dtype}[?] y) {{ a = {op}<keepdims=0>(x, p) y = {op}<keepdims=0>(a, q) }}"
    assert counts(check(parse(text, p=[first], q=[-1])))[op] == count


def test_integer_constants_are_gathered_even_where_they_wrap():
    text = "g (int64[N] x) => (int64[N] y) { a = Add(k, x) b = Add(a, k) c = Mul(b, k) y = Mul(c, k) }"
    assert ops(check(parse(text, k=2**62 + 1))) == "Add Mul"


def test_a_cast_that_may_fail_stays_behind_an_expand_to_nothing():
    text = "g (string[1] s, float[N] x) => (float[N] y) { n = Shape(x) e = Expand(s, n) y = Cast<to=1>(e) }"
    check(text, feeds=[{"s": ["word"]}], sizes=[{"N": 0}])


def test_pads_whose_sum_overflows_stay():
    model = parse("g (float[N] x) => (float[?] y) { p = Pad(x, k) y = Pad(p, k) }", k=[2**62, 0])
    assert ops(graphfold.optimize(model)) == "Pad Pad"


def test_a_split_whose_parts_exceed_its_input_stays():
    text = """g (float[N,2] x) => (float[?,?] y, float[?,?] z) {
        s = Sub(x, shift) y, z = Split<axis=1>(s, sizes) }"""
    assert ops(graphfold.optimize(parse(text, shift=[1.0, 2.0], sizes=[1, 5]))) == "Split Sub"


@pytest.mark.parametrize("factor", [weights(2, 3), np.float16(weights(2, 3)), 2**62 + np.eye(2, 3, 1, int)])
def test_a_constant_keeps_its_type_and_bits_between_reshapes(factor):
    kind = {"float32": "float", "float16": "float16", "int64": "int64"}[factor.dtype.name]
    text = f"g ({kind}[N,6] x) => ({kind}[N,6] y) {{ a = Reshape(x, s) b = Max(a, k) y = Reshape(b, t) }}"
    assert ops(check(parse(text, s=[-1, 2, 3], t=[-1, 6], k=factor))) == "Max"


def test_an_empty_tensor_is_not_traced_as_a_gather():
    text = """g (float[0,4,3,3] x) => (float[?,?,?,?] y) {
        t = Transpose <perm = [0,3,1,2]> (x)  r = Reshape(t, target)  y = Transpose <perm = [0,2,1,3]> (r) }"""
    check(parse(text, target=[0, 2, 12, 3]))
