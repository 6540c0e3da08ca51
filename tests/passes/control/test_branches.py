import pytest

import graphfold
from support.onnx import assert_stays, check, counts, ops, parse, weights

BOTH = [{"c": True}, {"c": False}]


def branch(condition, then, otherwise, results="float[?,?] r"):
    first, second = (f"b () => ({results}) {{ {nodes} }}" for nodes in (then, otherwise))
    return f"If ({condition}) <then_branch = {first}, else_branch = {second}>"


def graph(nodes, inputs="float[N,3] x, bool c", outputs="float[?,?] y", **arguments):
    return parse(f"g ({inputs}) => ({outputs}) {{ {nodes} }}", **arguments)


@pytest.mark.parametrize(("flag", "left"), [(True, "Sin"), (False, "Cos")])
def test_a_constant_decides(flag, left):
    assert ops(check(graph("y = " + branch("k", "r = Sin (x)", "r = Cos (x)"), k=flag))) == left


def test_a_bound_input_decides():
    assert ops(check(graph("y = " + branch("c", "r = Sin (x)", "r = Cos (x)")), bind={"c": False})) == "Cos"


@pytest.mark.parametrize(("axis", "ifs"), [(1, 0), (0, 1)])
def test_only_a_known_size_decides(axis, ifs):
    nodes = "s = Shape (x) d = Gather (s, axis) k = Equal (d, three) y = " + branch("k", "r = Sin (x)", "r = Cos (x)")
    assert counts(check(graph(nodes, axis=axis, three=3)))["If"] == ifs


def test_inlined_branches_keep_their_names_and_nested_graphs_apart():
    inner = "u = Sin (x) r = " + branch("c", "q = Exp (u)", "q = Neg (u)", "float[?,?] q")
    nodes = f"a = {branch('k', inner, 'r = Abs (x)')} b = {branch('k', 'u = Cos (a) r = Tanh (u)', 'r = Abs (a)')}"
    assert ops(check(graph(nodes + " y = Sub (a, b)", k=True), feeds=BOTH)) == "Cos Exp If Neg Sin Sub Tanh"


def test_a_kept_node_holds_its_branch():
    assert_stays(graph("y = " + branch("k", "r = Sin (x)", "u = Cos (x) r = Neg (u)"), k=True), keep=["u"])


@pytest.mark.parametrize(("inner", "left"), [("c", "Cos If Sin"), ("n", "Cos Exp If"), ("d", "Cos Exp If If Sin")])
def test_an_enclosing_if_decides_its_own_condition(inner, left):
    nested = "r = " + branch(inner, "q = Sin (x)", "q = Exp (x)", "float[?,?] q")
    model = graph("n = Not (c) y = " + branch("c", nested, "r = Cos (x)"), "float[N,3] x, bool c, bool d")
    assert ops(check(model, feeds=BOTH)) == left


def test_not_swaps_the_branches():
    assert ops(check(graph("n = Not (c) y = " + branch("n", "r = Sin (x)", "r = Cos (x)")), feeds=BOTH)) == "Cos If Sin"


def test_equal_branches_need_no_if():
    both = "k = Constant <value_float = 2.5> () u = Mul (x, k) r = Sin (u)"
    assert ops(check(graph("y = " + branch("c", both, both)), feeds=BOTH)) == "Mul Sin"


def test_constants_that_differ_in_sign_are_not_equal():
    then, otherwise = (f"k = Constant <value_float = {zero}> () r = Div (x, k)" for zero in ("0.0", "-0.0"))
    assert counts(check(graph("y = " + branch("c", then, otherwise)), feeds=BOTH))["If"] == 1


def test_unused_and_repeated_outputs_go():
    then, otherwise = "r = Sin (x) s = Exp (x) u = Identity (r)", "r = Cos (x) s = Neg (x) u = Identity (r)"
    nodes = "a, b, d = " + branch("c", then, otherwise, "float[?,?] r, float[?,?] s, float[?,?] u") + " y = Div (a, d)"
    assert ops(check(graph(nodes), feeds=BOTH)) == "Cos Div If Sin"


def test_shared_work_is_done_before_and_after():
    then, otherwise = (f"a = Exp (x) b = Tanh (a) d = {op} (b) r = Mul (d, x)" for op in ("Sin", "Cos"))
    assert ops(check(graph("y = " + branch("c", then, otherwise)), feeds=BOTH)) == "Cos Exp If Mul Sin Tanh"


def test_different_attributes_are_different_work():
    then, otherwise = (f"r = Elu <alpha = {alpha}> (x)" for alpha in (0.5, 2.0))
    assert_stays(graph("y = " + branch("c", then, otherwise)), feeds=BOTH)


def test_random_draws_stay_in_their_branches():
    draw = "r = RandomUniformLike (x)"
    assert counts(graphfold.optimize(graph("y = " + branch("c", draw, draw))))["RandomUniformLike"] == 2


def test_a_size_that_differs_by_branch_is_not_known():
    nodes = "a = " + branch("c", "r = Sin (x)", "r = Concat <axis = 1> (x, x)") + " y = Shape <start = 1> (a)"
    assert counts(check(graph(nodes, outputs="int64[1] y"), feeds=BOTH))["If"] == 1


SQUEEZE = "s = Shape <start = 2> (x) k = Equal (s, one) a = " + branch(
    "k", "r = Squeeze (x, last)", "r = Identity (x)", "r"
)
RNN = "b = Unsqueeze (a, zero) {} = RNN <hidden_size = 2> (b, w, v)"
CONSTANTS = {"one": [1], "zero": [0], "last": [-1], "w": weights(1, 2, 3), "v": weights(1, 2, 2)}


def test_a_branch_whose_rank_fails_later_is_never_taken():
    model = graph(f"{SQUEEZE} {RNN.format('y')}", "float[N,3,T] x", "float[?,?,?,?] y", **CONSTANTS)
    assert counts(check(model, sizes=[{"T": 1}]))["If"] == 0


@pytest.mark.parametrize("product", ["Gemm <transB = 1> (a, m)", "Gemm <transB = 1> (m, a)"])
def test_a_gemm_refuses_a_third_axis(product):
    model = graph(f"{SQUEEZE} y = {product}", "float[N,3,T] x", "float[?,?] y", m=weights(2, 3), **CONSTANTS)
    assert counts(check(model, sizes=[{"T": 1}]))["If"] == 0


@pytest.mark.parametrize(("shape", "ifs"), [("N,3,1", 0), ("N,3", 1)])
def test_a_branch_that_can_only_fail_is_never_taken(shape, ifs):
    nodes = "y = " + branch("c", RNN.format("r"), "r = Neg (a)", "r")
    result = graphfold.optimize(graph(f"{nodes} z = Size (y)", f"float[{shape}] a, bool c", "int64 z", **CONSTANTS))
    assert counts(result)["If"] == ifs


def test_a_gemm_takes_a_vector_for_a_row():
    nodes = f"{SQUEEZE.replace('start = 2', 'start = 1')} y = Gemm (a, m)"
    model = graph(nodes, "float[N,T] x", "float[?,?] y", m=weights(3, 2), **CONSTANTS)
    assert counts(check(model, sizes=[{"N": 3, "T": 1}, {"N": 2, "T": 3}]))["If"] == 1


def test_a_failure_that_may_not_be_reached_decides_nothing():
    nodes = f"{SQUEEZE} y = " + branch("c", RNN.format("r"), "r = Neg (a)", "r")
    model = graph(f"{nodes} z = Size (y)", "float[N,3,T] x, bool c", "int64 z", **CONSTANTS)
    assert counts(check(model, sizes=[{"T": 1}, {"T": 4}], feeds=[{"c": False}]))["If"] == 2
