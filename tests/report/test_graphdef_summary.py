"""What makes a frozen graph easy to start on."""

import re

import pytest

import graphfold
from support.command import call, refusal, saved
from support.graphdef import FLAG, build, check, floats, ops, tf

VECTOR, SCALAR = floats(None), floats()


def either(predicate, x):
    return tf.cond(predicate, lambda: tf.sin(tf.cos(tf.tan(x))), lambda: tf.exp(x))


def test_the_end_nodes_are_named_unless_outputs_are_given(tmp_path):
    source = saved(build(lambda x=VECTOR: (tf.sin(x), tf.cos(x))), tmp_path / "in.pb")
    assert "--outputs overrides: y, y1\n" in call("optimize", source, tmp_path / "out.pb").out
    assert "end nodes" not in call("optimize", source, tmp_path / "out.pb", "--outputs", "y1:0").out
    assert "ONNX" in refusal("optimize", source, tmp_path / "out.pb", "--external-data")


@pytest.mark.parametrize("functional", [False, True])
@pytest.mark.parametrize(
    ("function", "option", "choices"),
    [
        (lambda x=VECTOR, p=FLAG: either(p, x), "--bind p=false", [False]),
        (lambda x=VECTOR, p=FLAG: either(~p, x), "--bind p=false", [False]),
        (lambda x=VECTOR, p=SCALAR: either(p < 1, x), "--bind 'p=<value>'", [0.5, 1]),
    ],
)
def test_binding_a_flag_removes_what_the_hint_says(function, option, choices, functional):
    graph = build(function, functional=functional)
    report = graphfold.inspect(graph, outputs="y")
    (hint,) = report.hints
    promised = int(re.search(r"at least (\d+)", hint.effect)[1])
    assert (hint.option, promised > 1) == (option, True)
    for choice in choices:
        assert report.after.nodes - graphfold.inspect(graph, outputs="y", bind={"p": choice}).after.nodes >= promised


def test_options_change_placeholders():
    graph = build(
        lambda x=VECTOR: either(tf.placeholder_with_default(False, [], "p"), x) + tf.cast(tf.size(x), "float")
    )
    result = check(graph, sizes=[3], freeze_defaults=True, input_shape="x:0=3")
    assert set(ops(result).split()) <= {"Exp", "AddV2", "Identity"}
    assert graphfold.inspect(result).inputs == [("x", "float32", [3])]
