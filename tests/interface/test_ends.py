"""--inputs, --dim, --rename and --input-type on small ONNX models."""

import numpy as np
import onnx
import pytest

import graphfold
from graphfold import OptionError
from graphfold.options import Options
from support.formulas import model_of
from support.onnx import ops, parse, session

CHAIN = """g (float[batch, 4] x, float[batch, 4] k, float unused) => (float[batch, 2] y, float[batch, 2] z) {
    a = Relu(x)  b = Add(a, k)  c, d = Split <axis = 1, num_outputs = 2> (b)  y = Neg(c)  z = Abs(d) }"""


def changed(model, **options):
    """The result, which both ways of verifying have accepted."""
    model = parse(model) if isinstance(model, str) else model
    result = graphfold.optimize(model, verify=True, **options)
    onnx.checker.check_model(result, full_check=True)
    assert graphfold.verify(model, result, **options).outcome == "same"
    return result


def ends(model):
    sides = (model.graph.input, model.graph.output)
    return " -> ".join(" ".join(map(onnx.helper.printable_value_info, side)) for side in sides).replace("%", "")


@pytest.mark.parametrize(
    ("options", "expected", "left"),
    [
        ({"inputs": "a", "outputs": "b"}, "a[FLOAT, batchx4] k[FLOAT, batchx4] -> b[FLOAT, ?x4]", "Add"),
        ({"inputs": "b", "outputs": "y", "dim": "batch=3"}, "b[FLOAT, 3x4] -> y[FLOAT, 3x2]", "Neg Slice"),
        ({"inputs": "c", "outputs": "y", "input_shape": "5,2"}, "c[FLOAT, 5x2] -> y[FLOAT, 5x2]", "Neg"),
        ({"inputs": "x", "outputs": "a"}, "x[FLOAT, batchx4] -> a[FLOAT, batchx4]", "Relu"),
        (
            {"inputs": "d,c", "dim": "batch=1", "only": []},
            "d[FLOAT, 1x2] c[FLOAT, 1x2] -> y[FLOAT, batchx2] z[FLOAT, batchx2]",
            "Abs Neg",
        ),
        ({"inputs": "c", "outputs": "y", "rename": "c=x,y=a"}, "x[FLOAT, batchx2] -> a[FLOAT, batchx2]", "Neg"),
    ],
)
def test_a_part_is_cut_out(options, expected, left):
    result = changed(CHAIN, **options)
    assert (ends(result), ops(result).replace("Split", "Slice")) == (expected, left)


def test_one_result_of_a_node_is_fed_and_the_other_computed():
    ones = np.ones((1, 4), np.float32)
    y, z = session(changed(CHAIN, inputs="c")).run(None, {"x": ones, "k": ones, "c": 5 * ones[:, :2]})
    assert (y.tolist(), z.tolist()) == ([[-5, -5]], [[2, 2]])


def test_nothing_is_inferred_across_a_cut():
    text = "g (float[n] x) => (int64[1] y, float[n] z) { a = Relu(x) y = Shape(a) z = Neg(x) }"
    feed = {"x": np.ones(2, np.float32), "a": np.ones(3, np.float32)}
    assert session(graphfold.optimize(parse(text), inputs="a")).run(["y"], feed)[0] == [3]


def test_a_named_dim_is_fixed_in_every_input():
    assert ends(changed(CHAIN, dim={"batch": 2})).count("batch") == 0
    result = changed(model_of("Add(x[None, None], y[None])"), input_shape=["x=B,T", "y=T"], dim="T=3")
    assert ends(result).startswith("x[FLOAT, Bx3] y[FLOAT, 3]")


@pytest.mark.parametrize(
    ("rename", "names"),
    [("x=k,k=x", "k x unused y z"), ("y=z,z=y", "x k unused z y"), ("x=b,y=a", "b k unused a z")],
)
def test_names_may_be_swapped_or_taken_from_inner_tensors(rename, names):
    graph = changed(CHAIN, rename=rename).graph
    assert [info.name for info in (*graph.input, *graph.output)] == names.split()


def test_a_renamed_end_keeps_its_declaration_and_its_default():
    text = "g (float[n, 2] x, float[2] k) => (float[rows, 2] y) <float[2] k = {1, 2}> { y = Add(x, k) }"
    result = changed(text, rename="k=bias,y=sum", output_layout="y=1,0")
    assert ends(result) == "x[FLOAT, nx2] bias[FLOAT, 2] -> sum[FLOAT, 2xrows]"
    assert [tensor.name for tensor in result.graph.initializer] == ["bias"]


@pytest.mark.parametrize(
    ("formula", "left"),
    [
        ("Gather(w[3, 4], i[2, N])", "Gather"),
        ("Gather(w[3, 4], Transpose(Slice(i[2, N], [1], [3], [1])))", "Gather Slice Transpose"),
        ("Gather(w[3, 4], Concat(i[2], [1], j[2], axis=0))", "Concat Gather"),
        ("Gather(w[4, 4], Add(Clip(i[N], 0, 2), 1))", "Add Clip Gather"),
        ("Gather(w[3, 4], Where(Equal(i[N], 0), 2, i[N]))", "Equal Gather Where"),
        ("Cast(Unsqueeze(i[N], [0]), to=FLOAT)", "Cast Unsqueeze"),
        ("Gather(w[3, 4], r := Unsqueeze(i[N], [0])), Neg(r)", "Cast Gather Neg Unsqueeze"),
        # These may not fit.
        ("Less(GatherElements(w[3], i[N]), 0.5)", "Cast GatherElements Less"),
        ("Cast(Add(i[N], 1), to=FLOAT)", "Add Cast Cast"),
        ("Equal(i[N], 2**32)", "Cast Equal"),
        # No reader would gain.
        ("Expand(i[1], [50])", "Cast Expand"),
    ],
)
def test_what_follows_a_narrower_input_is_narrowed(formula, left):
    model = model_of(formula)
    result = changed(model, input_type={info.name: "int32" for info in model.graph.input}, target="onnxruntime")
    assert ops(result) == left
    assert [info.type for info in result.graph.output] == [info.type for info in model.graph.output]


def test_a_sum_does_not_wrap_in_the_narrower_type():
    result = changed(model_of("Cast(Add(i[1], 1), to=DOUBLE)"), input_type="int32")
    assert session(result).run(None, {"i": np.int32([2**31 - 1])})[0] == [2**31]


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float64", "bool", "int64"])
def test_floats_are_taken_in_other_types(dtype):
    result = changed(model_of("Mul(x[N, 3], w[3])"), input_type=dtype)
    assert onnx.helper.tensor_dtype_to_np_dtype(result.graph.input[0].type.tensor_type.elem_type) == dtype


@pytest.mark.parametrize(
    ("keyword", "spellings", "expected"),
    [
        ("dim", [["a=1", "b=64"], "a=1,b=64", " a = 1, b:64 ", {"a": np.int64(1), "b": "64"}], "{'a': 1, 'b': 64}"),
        ("dim", ["past + 1=8"], "{'past + 1': 8}"),
        ("input_type", ["x:0=int32", "x:0:INT32", "x:0=i32"], "{'x:0': int32}"),
        ("input_type", [{"x": np.int32}, {"x": np.dtype("i4")}], "{'x': int32}"),
        ("input_type", ["half", "fp16", "float16"], "{'': float16}"),
        ("rename", [["a:0=b", "c=d"], "a:0 = b, c=d", {"a:0": "b", "c": "d"}], "{'a:0': 'b', 'c': 'd'}"),
    ],
)
def test_spellings(keyword, spellings, expected):
    assert {str(getattr(Options(**{keyword: each}), keyword)) for each in spellings} == {expected}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"inputs": "unusd"}, "no tensor 'unusd'; did you mean 'unused'"),
        ({"inputs": "a,b"}, "no output depends on 'a'"),
        ({"inputs": "c", "outputs": "z"}, "no output depends on 'c'"),
        ({"dim": "bach=1"}, "no dim 'bach'; did you mean 'batch'"),
        ({"dim": "batch=1", "input_shape": "x=2,4"}, "can't be 2 and also 1"),
        ({"dim": "batch=-1"}, "'-1' is no such size"),
        ({"dim": "batch"}, "expected NAME=SIZE"),
        ({"dim": "batch=1,batch=2"}, "given twice"),
        ({"rename": "a=b"}, "no input or output 'a'"),
        ({"rename": "x=k"}, "'x' can't be called 'k'"),
        ({"rename": "y=o,z=o"}, "'z' can't be called 'o'"),
        ({"rename": "x:y"}, "expected OLD=NEW"),
        ({"rename": "x="}, "expected a new name"),
        ({"input_type": "int32"}, "must say which of"),
        ({"input_type": "x=int"}, "expected a type such as int32"),
        ({"input_type": "a=int32"}, "no input 'a'"),
        ({"clear_devices": True}, "is for TensorFlow's graphs, and this is an ONNX model"),
    ],
)
def test_refusals(options, complaint):
    with pytest.raises(OptionError, match=complaint):
        graphfold.optimize(parse(CHAIN), **options)


@pytest.mark.parametrize(
    ("text", "options", "complaint"),
    [
        ("(string x) => (string y) { y = Identity(x) }", {"input_type": "int32"}, "does not hold real numbers"),
        ("(float x) => (float x) { }", {"input_type": "int32"}, "is an output too"),
        ("(float x) => (float y) <float x = {1}> { y = Neg(x) }", {"input_type": "x=int32"}, "has a default value"),
        ("(float x) => (float y) { a = my.Op(x) y = Neg(a) }", {"inputs": "a"}, "state it with --input-type"),
        ("(float x) => (int64 y) { s = SequenceConstruct(x) y = SequenceLength(s) }", {"inputs": "s"}, "'s' is not"),
    ],
)
def test_inputs_that_cannot_be_changed(text, options, complaint):
    with pytest.raises(OptionError, match=complaint):
        graphfold.optimize(parse(f"g {text}"), **options)


def test_a_cut_behind_an_unknown_op_takes_the_stated_type():
    model = parse("g (float[2] x) => (float[2] y) { a = my.Op(x) y = Neg(a) }")
    result = graphfold.optimize(model, inputs="a", input_type="float32", input_shape="2")
    assert ends(result) == "a[FLOAT, 2] -> y[FLOAT, 2]"
