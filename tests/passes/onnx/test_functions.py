import onnx
import pytest

import graphfold
from graphfold.errors import ModelError
from support.onnx import check, counts, ops, parse

IMPORTS = 'opset_import: ["": 18, "f": 1]'
LONG = "Long (v) => (w) { a = Sin (v) b = Exp (a) c = Cos (b) d = Tanh (c) w = Sub (d, v) }"


def model(nodes, *functions, outputs="float[?,?] y", **constants):
    library = "".join(f'<domain: "f", {IMPORTS}> {function}' for function in functions)
    return parse(f"<ir_version: 10, {IMPORTS}> g (float[N,3] x) => ({outputs}) {{ {nodes} }} {library}", **constants)


def test_the_only_call_is_inlined():
    result = check(model("y = f.Long (x)", LONG))
    assert ops(result) == "Cos Exp Sin Sub Tanh"
    assert not result.functions


def test_a_shared_function_stays_and_is_optimized():
    result = check(model("a = f.Long (x) y = f.Long (a)", LONG.replace("w = Sub", "e = Identity (d) w = Sub")))
    assert ops(result) == "Cos Exp Long Long Sin Sub Tanh"


def test_a_function_that_shrinks_is_settled():
    copies = "Copies (v) => (w) { a = Identity (v) b = Identity (a) c = Identity (b) w = Sin (c) }"
    assert ops(check(model("a = f.Copies (x) y = f.Copies (a)", copies))) == "Sin Sin"


def test_shapes_pass_through_a_call():
    nodes = "a = f.Long (x) b = f.Long (a) y = Shape <start = 1> (b)"
    assert ops(check(model(nodes, LONG, outputs="int64[1] y"))) == ""


def test_a_call_on_constants_is_folded():
    nodes = "a = f.Long (x) b = f.Long (a) c = f.Long (k) y = Div (b, c)"
    assert counts(check(model(nodes, LONG, k=[1.0, 2.0, 3.0])))["Long"] == 2


def test_attributes_are_passed_defaulted_or_left_out():
    inner = """Inner <slope, gain: float = 3.0> (v) => (w) {
        k = Constant <value_float: float = @gain> () a = Elu <alpha: float = @slope> (v) w = Pow (k, a) }"""
    outer = "Outer <s> (v) => (w) { w = f.Inner <slope: float = @s> (v) }"
    nodes = "a = f.Outer <s = 0.25> (x) b = f.Outer (x) c = f.Inner <gain = 0.5> (x) y = Sum (a, b, c)"
    assert not check(model(nodes, inner, outer)).functions


def test_a_tensor_attribute_and_a_reference_inside_a_branch():
    function = """F <t> (v) => (w) {
        m = ReduceMax <keepdims = 0> (v) z = Constant <value_float = 0.5> () c = Less (m, z)
        w = If (c) <then_branch = a () => (r) { k = Constant <value: tensor = @t> () r = Div (k, v) },
                    else_branch = b () => (r) { k = Constant <value: tensor = @t> () r = Sub (k, v) }> }"""
    assert not check(model("y = f.F <t = float[3] {1, 2, 3}> (x)", function)).functions


def test_optional_inputs_may_be_left_out():
    function = "F (v, low, high) => (w) { w = Clip (v, low, high) }"
    assert ops(check(model("y = f.F (x, k)", function, k=0.25))) == "Clip"


def test_overloads_are_different_functions():
    source = model(
        "a = f.Long (x) b = f.Long (x) c = f.Long (a) d = f.Long (b) y = Div (c, d)", LONG, LONG.replace("Sin", "Atan")
    )
    source.functions[1].overload = source.graph.node[1].overload = source.graph.node[3].overload = "other"
    assert counts(check(source))["Long"] == 4


def test_unused_functions_go_but_not_those_of_a_kept_call():
    outer = "Outer (v) => (w) { a = f.Long (v) w = f.Long (a) }"
    result = check(model("y = f.Outer (x)", LONG, outer, "Spare (v) => (w) { w = f.Long (v) }"), keep=["y"])
    assert [function.name for function in result.functions] == ["Long", "Outer"]


def test_a_function_of_another_opset_is_left_alone():
    source = model("y = f.Long (x)", LONG)
    source.functions[0].opset_import[0].version = 17
    assert check(source).functions == source.functions


def test_a_tower_of_calls_is_not_expanded():
    tower = [f"F{k} (v) => (w) {{ a = f.F{k + 1} (v) w = f.F{k + 1} (a) }}" for k in range(40)]
    source = model("y = f.F0 (x)", *tower, "F40 (v) => (w) { w = Sin (v) }")
    result = graphfold.optimize(source)
    onnx.checker.check_model(result)
    assert result.ByteSize() <= source.ByteSize() + 1024


def test_recursion_is_refused():
    with pytest.raises(ModelError, match="calls itself"):
        graphfold.optimize(model("y = f.A (x)", "A (v) => (w) { w = f.B (v) }", "B (v) => (w) { w = f.A (v) }"))
