import pytest

from support.onnx import check, counts, ops, parse

SIZES = [{"N": 2, "T": 3}, {"N": 1, "T": 1}, {"N": 3, "T": 0}, {"N": 0, "T": 2}]
INDICES = {"i0": 0, "i1": 1, "axis": [0]}
DIMS = """s = Shape(x) n = Gather(s, i0) t = Gather(s, i1) nv = Unsqueeze(n, axis) tv = Unsqueeze(t, axis)"""


def graph(inputs, outputs, body, opset=18, **constants):
    return parse(f"g ({inputs}) => ({outputs}) {{ {DIMS} {body} }}", opset=opset, **INDICES, **constants)


def test_leading_sizes_are_copied_with_zeros():
    body = "a = Sin(x) c = Concat<axis=0>(nv, tv, rest) y = Reshape(a, c)"
    assert ops(check(graph("float[N,T,6] x", "float[N,T,2,3] y", body, rest=[2, 3]), sizes=SIZES)) == "Reshape Sin"


def test_one_unknown_product_is_minus_one():
    body = "p = Mul(nv, tv) c = Concat<axis=0>(p, rest) y = Reshape<allowzero=1>(x, c)"
    assert ops(check(graph("float[N,T,6] x", "float[?,6] y", body, rest=[6]), sizes=SIZES)) == "Reshape"


def test_minus_one_is_not_used_beside_a_size_that_may_be_zero():
    body = "p = Mul(tv, six) c = Concat<axis=0>(nv, p, one) y = Reshape<allowzero=1>(x, c)"
    assert counts(check(graph("float[N,T,6] x", "float[N,?,1] y", body, six=[6], one=[1]), sizes=SIZES))["Shape"] >= 1


def test_a_computed_zero_still_copies():
    body = "c = Concat<axis=0>(tv, nv) r = Reshape(z, c) y = Shape(r)"
    check(graph("float[N,T] x, float[T,N] z", "int64[2] y", body), sizes=SIZES)


def test_a_target_that_only_adds_unit_axes_is_an_unsqueeze():
    body = "c = Concat<axis=0>(one, nv, tv) y = Reshape<allowzero=1>(x, c)"
    assert ops(check(graph("float[N,T] x", "float[1,N,T] y", body, one=[1]), sizes=SIZES)) == "Unsqueeze"


@pytest.mark.parametrize("opset", [13, 18])
def test_a_shape_that_is_put_together_again_is_the_shape(opset):
    body = "c = Concat<axis=0>(nv, tv) y = Expand(v, c)"
    assert ops(check(graph("float[N,T] x, float[1] v", "float[N,T] y", body, opset), sizes=SIZES)) == "Expand Shape"


def test_reordered_sizes_are_one_gather():
    body = "y = Concat<axis=0>(tv, nv, tv)"
    assert ops(check(graph("float[N,T] x", "int64[3] y", body), sizes=SIZES)) == "Gather Shape"


def test_equal_sizes_are_one_value_however_they_were_computed():
    body = """a = Sin(x) b = Shape(a) u = Gather(b, i1) more = Add(u, i1) v = Sub(more, i1)
        y = Range(i0, t, i1) z = Range(i0, v, i1) w = Add(y, z)"""
    assert ops(check(graph("float[N,T] x", "int64[T] w", body), sizes=SIZES)) == "Add Gather Range Shape"


def test_a_tensor_that_is_only_measured_goes():
    body = "c = Concat<axis=1>(x, x) e = Exp(c) y = Shape<start=1>(e)"
    assert ops(check(graph("float[N,T] x", "int64[1] y", body), sizes=SIZES)) == "Mul Shape"


def test_sizes_of_two_inputs_are_not_equal_for_having_one_name():
    text = "g (float[T] a, float[T] b) => (bool[1] y) { s = Shape(a) t = Shape(b) y = Equal(s, t) }"
    assert counts(check(text, feeds=[{"a": [1], "b": [1, 2]}]))["Shape"] == 2


def test_a_condition_that_shapes_decide_folds():
    body = "c = Concat<axis=0>(nv, minus) e = Equal(c, minus) w = Where(e, one, c) y = Expand(v, w)"
    result = check(graph("float[N,T] x, float[1,4] v", "float[N,4] y", body, minus=[-1], one=[1]), sizes=SIZES)
    assert ops(result) == "Concat Expand Shape"


def test_sizes_through_int32_come_back_unchanged():
    body = "c = Cast<to=6>(s) h = Gather(c, axis) w = Cast<to=7>(h) y = ConstantOfShape(w)"
    assert ops(check(graph("float[N,T] x", "float[N] y", body), sizes=SIZES)) == "ConstantOfShape Shape"


def test_a_slice_may_be_shorter_than_its_bound():
    body = "h = Slice(x, axis, two) y = Shape(h)"
    check(graph("float[N,T] x", "int64[2] y", body, two=[2]), sizes=[*SIZES, {"N": 5}])


def test_a_size_that_may_be_zero_is_not_stated_past_the_last_axis_of_the_input():
    body = "c = Concat<axis=0>(nv, middle, last) y = Reshape(x, c)"
    check(graph("float[N,4,T,3] x", "float[?,?,?,?,?,?] y", body, middle=[2, 2, 1, -1], last=[3]), sizes=SIZES[:3])
    body = "last = Shape<start=3>(x) c = Concat<axis=0>(nv, middle, last) y = Reshape(x, c)"
    check(graph("float[N,4,T,W] x", "float[?,?,?,?,?,?] y", body, middle=[2, 2, 1, -1]), sizes=SIZES[:3])


@pytest.mark.parametrize(
    "body",
    [
        "c = Concat<axis=0>(tv, nv) a = Sin(x) d = Concat<axis=0>(minus, nv) y = Reshape(a, d)",
        "c = Concat<axis=0>(tv, nv) a = Reshape<allowzero=1>(x, c) y = Reshape(a, c)",
        "c = Concat<axis=0>(tv, nv) a = Unsqueeze(x, one) b = Transpose<perm=[2,1,0]>(a) y = Reshape(b, c)",
    ],
)
def test_a_size_that_may_be_zero_does_not_come_to_copy_another(body):
    check(graph("float[N,T] x", "float[?,?] y, int64[2] c", body, minus=[-1], one=[1]), sizes=SIZES[:3])
