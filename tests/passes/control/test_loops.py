import numpy as np
import pytest

import graphfold
from support.onnx import assert_stays, check, counts, ops, parse

TRIPS = [{"n": 0}, {"n": 1}, {"n": 3}]


def loop(head, body, state="s", results="t", goes_on="Identity (c)"):
    return f"Loop ({head}) <body = b (int64 i, bool c, {state}) => (bool d, {results}) {{ d = {goes_on} {body} }}>"


def graph(nodes, outputs="float[?,?] y", inputs="float[N,3] x, int64 n", **arguments):
    return parse(f"g ({inputs}) => ({outputs}) {{ {nodes} }}", yes=True, no=False, **arguments)


def outer_ops(model):
    return [node.op_type for node in model.graph.node]


@pytest.mark.parametrize("head", ["zero, yes, x", "n, no, x", "minus, , x"])
def test_no_trip(head):
    assert ops(check(graph(f"a = {loop(head, 't = Sin (s)')} y = Neg (a)", zero=0, minus=-2), feeds=TRIPS)) == "Neg"


def test_no_trip_collects_nothing():
    nodes = "a, y = " + loop("n, no, x", "t = Sin (s) u = Cos (s)", results="t, float[2,3] u")
    assert ops(check(graph(nodes, "float[?,?,?] y", "float[2,3] x, int64 n"))) == ""


@pytest.mark.parametrize(("head", "goes_on"), [("one, yes, x", "Identity (c)"), (", yes, x", "Identity (no)")])
def test_one_trip(head, goes_on):
    body = "f = Cast <to = 1> (i) g = Cos (f) t = Sub (g, s) u = Sin (t)"
    nodes = "y, z = " + loop(head.replace(", yes", '"", yes') if head[0] == "," else head, body, "s", "t, u", goes_on)
    assert ops(check(graph(nodes, "float[?,?] y, float[?,?,?] z", one=1))) == "Sin Sub Unsqueeze"


def test_a_loop_that_may_not_start_is_not_one_trip():
    model = graph("y = " + loop("one, k, x", "t = Sin (s)"), inputs="float[N,3] x, bool k", one=1)
    assert counts(check(model, feeds=[{"k": True}, {"k": False}]))["Loop"] == 1


def test_the_condition_holds_in_the_body():
    assert ops(check(graph("y = " + loop("n, yes, x", "t = Sin (s)", goes_on="Not (c)")), feeds=TRIPS)) == "Loop Sin"


def test_unchanging_and_unused_state_goes():
    body = "t = Sub (s, k) k2 = Identity (k) junk2 = Mul (junk, s) trace = Exp (s)"
    nodes = "y, a, b, e = " + loop("n, yes, x, x, x", body, "s, k, junk", "t, k2, junk2, trace")
    result = check(graph(nodes), feeds=TRIPS)
    assert ops(result) == "Loop Sub"
    assert len(result.graph.node[0].output) == 1


def test_state_that_feeds_used_state_in_a_later_trip_stays():
    nodes = "y, a, b = " + loop("n, yes, x, x, x", "t = Sub (s, p) p2 = Sin (q) q2 = Cos (q)", "s, p, q", "t, p2, q2")
    assert ops(check(graph(nodes), feeds=TRIPS)) == "Cos Loop Sin Sub"


@pytest.mark.parametrize("opset", [10, 18])
def test_a_loop_may_lose_all_its_state(opset):
    nodes = "a, y = " + loop('n, "", x', "t = Sin (s) u = Cast <to = 1> (i)", "float[?,?] s", "float[?,?] t, float u")
    assert counts(check(graph(nodes, "float[?] y", opset=opset), feeds=TRIPS))["Sin"] == (opset < 11)


def test_invariant_work_is_done_once():
    result = check(graph("y = " + loop("n, yes, x", "a = Exp (x) b = Mul (a, x) t = Sub (b, s)")), feeds=TRIPS)
    assert outer_ops(result) == ["Exp", "Mul", "Loop"]


@pytest.mark.parametrize("work", ["a = Gather (x, far)", "a = Mul (x, w)", "q = Div (far, n) a = Cast <to = 1> (q)"])
def test_work_that_may_fail_stays_in_a_loop_that_may_not_run(work):
    model = graph(
        "y = " + loop("n, yes, x", f"{work} t = Sub (a, s)"), inputs="float[N,3] x, float[K] w, int64 n", far=7
    )
    assert outer_ops(check(model, feeds=[{"n": 0}], sizes=[{"K": 5}])) == ["Loop"]


def test_any_invariant_work_leaves_a_loop_that_runs():
    model = graph("y = " + loop("two, yes, x", "a = Gather (x, zero) t = Sub (a, s)"), two=2, zero=0)
    assert outer_ops(check(model)) == ["Gather", "Loop"]


def test_a_draw_is_not_invariant():
    model = graph("y = " + loop("two, yes, x", "a = RandomUniformLike (x) t = Sub (a, s)"), two=2)
    assert outer_ops(graphfold.optimize(model)) == ["Loop"]


@pytest.mark.parametrize(("step", "loops"), [("Sin (s)", 0), ("Concat <axis = 0> (s, s)", 0), ("Transpose (s)", 1)])
def test_a_size_is_known_only_if_every_trip_keeps_it(step, loops):
    model = graph(f"a = {loop('n, yes, x', f't = {step}')} y = Shape <start = 1> (a)", "int64[1] y")
    assert counts(check(model, feeds=TRIPS, sizes=[{"N": 2}]))["Loop"] == loops


def test_a_size_that_changes_only_in_the_second_trip():
    body = "t = Identity (p) p2 = Concat <axis = 1> (p, p) width = Shape <start = 1> (s)"
    nodes = "a, b, y = " + loop("n, yes, x, x", body, "s, p", "t, p2, int64[1] width")
    assert counts(check(graph(nodes, "int64[?,?] y"), feeds=TRIPS))["Shape"] == 1


def test_deeply_nested_loops_are_inferred_together():
    depth = 20
    body = f"t{depth} = Concat <axis = 0> (s{depth}, s{depth})"
    for k in reversed(range(depth)):
        signature = f"(int64 i{k}, bool c{k}, s{k + 1}) => (bool d{k}, t{k + 1})"
        body = f"t{k} = Loop (n, yes, s{k}) <body = b {signature} {{ d{k} = Identity (c{k}) {body} }}>"
    model = graph(body + " y = Shape <start = 1> (t0)", "int64[1] y", "float[N,3] s0, int64 n")
    assert ops(graphfold.optimize(model)) == ""


SCAN = """a, y, z = Scan (h, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [0, -1],
    scan_output_directions = [0, 1], body = b (s, e) => (t, u, v) { t = Sub (s, e) u = Exp (t) v = Sin (t) }>"""


def test_scan_drops_an_output_with_its_attributes():
    assert ops(check(graph(SCAN, "float[?,?] z", "float[2] h, float[2,4] x"))) == "Scan Sin Sub"


def test_scan_of_one_slice():
    assert "Scan" not in ops(check(graph(SCAN, "float[?,?] y, float[?,?] z", "float[2] h, float[2,1] x")))


@pytest.mark.parametrize("copy", ["Identity (e)", "Mul (e, one)"])
def test_a_scan_that_collects_its_input_copies_it(copy):
    nodes = f"a, y = Scan (h, x) <num_scan_inputs = 1, body = b (s, e) => (t, u) {{ t = Add (s, e) u = {copy} }}>"
    model = graph(nodes + " z = Neg (a)", "float[?,?] y, float[?] z", "float[2] h, float[3,2] x", one=1.0)
    assert ops(check(model)) == "Add Identity Neg Scan"


@pytest.mark.parametrize(
    ("work", "declared"),
    [
        ("w = Add (one, two) f = Cast <to = 1> (i) u = Expand (f, w)", "float[?] u"),
        ("f = Cast <to = 1> (i) u = Expand (f, outer)", "float[?] u"),
        ("u = Cos (s)", "float[?] u"),
        ("u = Cos (s)", "float[3] u"),
        ("k = Equal (s, s) u = Compress (s, k)", "float[3] u"),
    ],
)
def test_what_no_trip_collects_keeps_its_shape(work, declared):
    nodes = "outer = Add (two, two) a, y = " + loop("n, yes, x", f"t = Sin (s) {work}", results=f"t, {declared}")
    model = graph(nodes + " z = Shape (y)", "float[?,?] y, int64[2] z", "float[3] x, int64 n", one=[1], two=[2])
    check(model, feeds=TRIPS)


def test_scan_shapes():
    assert ops(check(graph(SCAN + " w = Shape (z)", "int64[2] w", "float[2] h, float[2,4] x"))) == ""


def test_a_loop_on_constants_is_folded():
    model = graph(f"a = {loop('five, yes, k', 't = Mul (s, k)')} y = Sub (x, a)", five=5, k=np.float32([1, 2, 3]))
    assert ops(check(model)) == "Sub"


def test_a_kept_loop_stays():
    assert_stays(graph("y = " + loop("n, no, x", "t = Sin (s)", goes_on="Less (i, n)")), keep=["y"])
