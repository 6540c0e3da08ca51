"""Following a hint gives what it says."""

import re
import shlex

import pytest

import graphfold
from graphfold.report.text import size
from support.command import call, saved
from support.onnx import parse, weights

BRANCHES = """g (float[2] x, {declared} mode) => (float[2] y) {{
    {condition}
    y = If (c) <
        then_branch = a () => (float[2] p) {{ p0 = Sin(x) p1 = Cos(p0) p = Tan(p1) }},
        else_branch = b () => (float[2] q) {{ q0 = Exp(x) q = Tanh(q0) }}
    >
}}"""
SHAPES = """g (float[n, 4] x, float[m] z, float[k] unrelated) => (int64[1] y, float[k] w) {
    a = Shape <end = 1> (x) b = Shape(z) y = Mul(a, b) w = Relu(unrelated)
}"""


@pytest.fixture
def follow(tmp_path):
    """The reports without and with the model's only hint, and the hint. `choice` fills its blanks."""

    def run(model, choice=""):
        before = graphfold.inspect(model)
        (hint,) = before.hints
        arguments = shlex.split(re.sub(r"<\w+>", choice, hint.option))
        outcome = call("optimize", saved(model, tmp_path / "in.onnx"), tmp_path / "out.onnx", *arguments, "--verify")
        assert (outcome.status, outcome.err) == (0, "")
        after = graphfold.inspect(tmp_path / "out.onnx")
        assert after.hints == []
        return before.after, after.before, hint

    return run


@pytest.mark.parametrize(
    ("declared", "condition", "choice", "removed"),
    [
        ("bool", "c = Identity(mode)", "", 4),
        ("int64", "c = Equal(mode, k)", "8", 4),
        ("int64", "c = Less(mode, k)", "9", 5),
    ],
)
def test_bind(follow, declared, condition, choice, removed):
    before, after, hint = follow(parse(BRANCHES.format(declared=declared, condition=condition), k=8), choice)
    assert hint.effect.endswith("at least 3 nodes")
    assert before.nodes - after.nodes == removed


def test_no_bind_where_the_data_decides_too():
    text = BRANCHES.format(declared="float", condition="m = ReduceMax <keepdims = 0> (x) c = Less(m, mode)")
    assert graphfold.inspect(parse(text)).hints == []


def test_freeze_defaults(follow):
    model = parse("g (float[2] x, float[2] k) => (float[2] y) <float[2] k = {1, 2}> { n = Sin(k) y = Add(x, n) }")
    before, after, hint = follow(model)
    assert (hint.option, before.nodes, after.nodes) == ("--freeze-defaults", 2, 1)


def test_input_shape(follow):
    before, after, hint = follow(parse(SHAPES), "5")
    assert hint.option == "--input-shape 'x=<n>,4' --input-shape 'z=<m>'"
    assert f"folds {before.nodes - after.nodes} nodes" in hint.effect


def test_no_input_shape_where_a_size_depends_on_the_data():
    model = parse("g (float[n] x) => (int64[2] y) { found = NonZero(x) y = Shape(found) }")
    assert graphfold.inspect(model).hints == []


@pytest.mark.parametrize(
    ("nodes", "option"),
    [
        (
            "r = Relu(x) t = Transpose <perm = [0, 3, 1, 2]> (r) y = Conv <pads = [1, 1, 1, 1]> (t, w)",
            "--input-layout x=NHWC:NCHW",
        ),
        (
            "c = Conv <pads = [1, 1, 1, 1]> (x, w) t = Transpose <perm = [0, 2, 3, 1]> (c) y = Relu(t)",
            "--output-layout y=NHWC:NCHW",
        ),
    ],
)
def test_layout(follow, nodes, option):
    model = parse(f"g (float[1, 8, 8, 8] x) => (float[1, 8, 8, 8] y) {{ {nodes} }}", w=weights(8, 8, 3, 3))
    before, after, hint = follow(model)
    assert (hint.option, after.transposed_bytes) == (option, 0)
    assert f"{size(before.transposed_bytes)} less" in hint.effect


def test_opset(follow):
    model = parse("g (float[3] x) => (float[3] y) { s = HardSigmoid<alpha=0.166666672>(x) y = Mul(x, s) }", opset=13)
    before, after, hint = follow(model)
    assert hint.option == "--opset 14"
    assert hint.effect.endswith(f"{before.nodes - after.nodes} node")
