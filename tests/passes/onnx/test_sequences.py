import pytest

import graphfold
from support.onnx import assert_stays, check, ops, parse


def graph(nodes, outputs="float[?,?] y", inputs="float[N,5] x", **arguments):
    return parse(f"g ({inputs}) => ({outputs}) {{ {nodes} }}", zero=0, one=1, two=2, last=-1, **arguments)


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize("sizes", [[1, 2, 2], 2])
def test_known_parts_are_a_split(sizes, opset):
    nodes = "s = SplitToSequence <axis = -1> (x, k) a = SequenceAt (s, zero) b = SequenceAt (s, last) y = Sub (a, b)"
    assert "Sequence" not in ops(check(graph(nodes, k=sizes, opset=opset)))


def test_sizes_known_only_at_run_time():
    nodes = "s = SplitToSequence <axis = 1> (x, k) y = SequenceAt (s, one)"
    assert ops(check(graph(nodes, inputs="float[N,5] x, int64[2] k"), feeds=[{"k": [1, 4]}])) == "Split"


@pytest.mark.parametrize(("split", "position"), [("(x)", "last"), ("(x)", "one"), ("(x, two)", "one")])
def test_a_part_of_a_dynamic_axis_is_a_slice(split, position):
    nodes = f"s = SplitToSequence {split} y = SequenceAt (s, {position})"
    assert ops(check(graph(nodes), sizes=[{"N": 3}, {"N": 6}])) == "Slice"


def test_the_last_part_of_a_dynamic_axis_may_be_short():
    assert_stays(graph("s = SplitToSequence (x, two) y = SequenceAt (s, last)"), sizes=[{"N": 3}, {"N": 4}])


def test_an_unbound_item_is_a_gather_at_any_position():
    model = graph("s = SplitToSequence <keepdims = 0> (x) y = SequenceAt (s, i)", "float[?] y", "float[4,5] x, int64 i")
    assert ops(check(model, feeds=[{"i": -2}, {"i": 3}])) == "Gather"


def test_keepdims_beside_a_scalar_size():
    nodes = "s = SplitToSequence <axis = 1, keepdims = 0> (x, one) y = SequenceAt (s, two)"
    assert ops(check(graph(nodes, "float[?] y"))) == "Gather"


def test_a_sequence_that_is_an_output_stays():
    assert_stays(graph("y = SplitToSequence <axis = 1> (x, two)", "seq(float[?,?]) y"))


LIST = """a = Sin (x) b = Cos (x) e = SequenceEmpty () p = SequenceInsert (e, x) q = SequenceInsert (p, a, zero)
    r = SequenceInsert (q, b, last) s = SequenceErase (r)"""


@pytest.mark.parametrize(
    ("reader", "outputs", "left"),
    [
        ("SequenceAt (s, last)", "float[?,?] y", "Cos"),
        ("SequenceLength (s)", "int64 y", ""),
        ("ConcatFromSequence <axis = -1> (s)", "float[?,?] y", "Concat Cos Sin"),
        ("ConcatFromSequence <axis = -1, new_axis = 1> (s)", "float[?,?,?] y", "Concat Cos Sin Unsqueeze Unsqueeze"),
    ],
)
def test_a_list_needs_no_sequence(reader, outputs, left):
    assert ops(check(graph(f"{LIST} y = {reader}", outputs))) == left


def test_a_position_known_only_at_run_time():
    assert_stays(graph(f"{LIST} y = SequenceAt (s, i)", inputs="float[N,5] x, int64 i"), feeds=[{"i": 1}])


@pytest.mark.parametrize(("axis", "left"), [(-2, "Sin"), (1, "ConcatFromSequence Sin SplitToSequence")])
def test_parts_joined_along_their_own_axis_are_the_whole(axis, left):
    assert ops(check(graph(f"s = SplitToSequence (x) a = ConcatFromSequence <axis = {axis}> (s) y = Sin (a)"))) == left


def test_optionals():
    nodes = """o = Optional (x) a = OptionalGetElement (o) y = Sin (a) full = OptionalHasElement (o)
        n = Optional <type = float[2]> () empty = OptionalHasElement (n)"""
    assert ops(check(graph(nodes, "float[?,?] y, bool full, bool empty"))) == "Sin"


def test_a_long_list_that_is_read_when_it_is_complete():
    inserts = " ".join(f"s{k + 1} = SequenceInsert (s{k}, x)" for k in range(300))
    assert ops(check(graph(f"s0 = SequenceEmpty () {inserts} a = SequenceAt (s300, two) y = Sin (a)"))) == "Sin"


def test_an_item_past_any_size_stays():
    text = "g (float[N] x) => (float[?] y) { s = SplitToSequence(x, step) y = SequenceAt(s, at) }"
    assert ops(graphfold.optimize(parse(text, step=2**62, at=3))) == "SequenceAt SplitToSequence"
