import pytest

from support.onnx import assert_stays, check, nodes, ops, parse


def perms(model):
    return [list(node.attribute[0].ints) for node in nodes(model) if node.op_type == "Transpose"]


def test_a_chain_is_one_transpose():
    text = "g (float[2,3,4] x) => (float[4,2,3] y) { a = Transpose <perm=[1,0,2]> (x)  y = Transpose (a) }"
    assert perms(check(text)) == [[2, 0, 1]]


def test_a_pair_cancels_at_an_unknown_rank_and_the_inner_one_stays_for_its_other_reader():
    result = check("""g (float[2,3] x) => (float[2,3] y, float[3,2] t) {
        t = Transpose <perm=[1,0]> (x)  u = Transpose <perm=[1,0]> (t)  y = Neg (u) }""")
    assert ops(result) == "Neg Transpose"


@pytest.mark.parametrize(
    ("shape", "perm", "left"),
    [
        ("N,2,3", [0, 1, 2], "Neg"),
        ("1,N,1", [2, 1, 0], "Neg"),
        ("N,4,1", [0, 2, 1], "Neg Reshape"),
        ("N,4,2", [0, 2, 1], "Neg Transpose"),
        ("1,N,T", [1, 2, 0], "Neg Transpose"),  # No constant target has two dynamic dims in new places.
    ],
)
def test_permutes_that_move_no_element(shape, perm, left):
    text = f"g (float[{shape}] x) => (float[?,?,?] y) {{ t = Transpose <perm={perm}> (x)  y = Neg (t) }}"
    assert ops(check(text, sizes=[{"N": 3, "T": 2}, {"N": 0, "T": 2}, {"N": 2, "T": 0}])) == left


def test_siblings_that_differ_in_unit_axes_share_one_pass():
    result = check("""g (float[1,3,4] x) => (float[1,4,3] y, float[4,3,1] z) {
        y = Transpose <perm=[0,2,1]> (x)  z = Transpose <perm=[2,1,0]> (x) }""")
    assert ops(result) == "Reshape Transpose"


def test_a_shape_is_read_from_before_the_transpose():
    text = "g (float[N,T,4] x) => (int64[2] y) { t = Transpose <perm=[2,1,0]> (x)  y = Shape <start=1> (t) }"
    assert ops(check(text, sizes=[{"N": 2, "T": 5}])) == "Gather Shape"


RESIZE = 'g (float[1,2,4,4] x) => (float[1,2,4,4] y) {{ r = Resize <{}> (x, "", scales)  y = Neg (r) }}'


def test_a_resize_by_one_goes():
    assert ops(check(parse(RESIZE.format('mode="linear"'), scales=[1.0] * 4))) == "Neg"


def test_a_resize_that_only_keeps_the_shape_stays():
    assert_stays(parse(RESIZE.format('mode="linear"'), scales=[1.0, 1.0, 1.2, 1.0]))
