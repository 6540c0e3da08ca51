"""Extensions of the kinds that the manual shows, run in the real runtimes."""

import numpy as np
import pytest

import graphfold
from graphfold.extend import Attr, Elementwise, Node, Op, custom_op, rule
from graphfold.ops.families.elementwise import Abs, Sigmoid
from support import graphdef
from support.command import call
from support.onnx import check, ops, parse, weights

HEADER = '<ir_version: 8, opset_import: ["": 17, "com.microsoft": 1]>'


@rule(Abs)
def abs_of_sigmoid(node, rw):
    """|sigmoid(x)| = sigmoid(x)."""
    return node.x if isinstance(node.x.producer, Sigmoid) else None


@custom_op("QuickGelu", "com.microsoft")
class QuickGelu(Elementwise):
    alpha = Attr("alpha", 1.702)

    def evaluate(self, x):
        return x / (1 + np.exp(-self.alpha * x))


def test_a_rule_serves_both_formats():
    text = "g (float[n] x) => (float[n] y) { s = Sigmoid(x) y = Abs(s) }"
    assert ops(check(text, extensions=abs_of_sigmoid)) == "Sigmoid"
    assert ops(check(text, extensions=abs_of_sigmoid, skip="custom")) == "Abs Sigmoid"
    spec, tf = graphdef.floats(3), graphdef.tf
    assert "Abs" not in graphdef.ops(graphdef.check(lambda x=spec: tf.abs(tf.sigmoid(x)), extensions=abs_of_sigmoid))


def test_layout_and_folding_work_through_a_described_op():
    text = """g (float[n, 3] x) => (float[n, 3] y) {
        t = Transpose(x) a = com.microsoft.QuickGelu(t) b = com.microsoft.QuickGelu <alpha = 0.5> (k)
        s = Add(a, b) y = Transpose(s)
    }"""
    model = parse(HEADER + text, k=weights(3, 1))
    assert ops(check(model)).count("QuickGelu") == 2
    assert ops(check(model, extensions=[QuickGelu], verify=True)) == "Add QuickGelu"


@pytest.mark.parametrize(("is_pure", "count"), [(True, 1), (False, 2)])
def test_only_a_pure_op_is_shared(is_pure, count):
    described = custom_op("Draw", "acme")(type("Draw", (Op,), {"pure": is_pure}))
    model = parse("g (float[2] x) => (float[2] y) { a = acme.Draw(x) b = acme.Draw(x) y = Sub(a, b) }")
    assert ops(graphfold.optimize(model, extensions=described)).count("Draw") == count


def test_a_rule_can_match_an_unknown_op():
    @rule(Node)
    def drop_probe(node, rw):
        return node.inputs[0] if node.op_type == "Probe" else None

    model = parse("g (float[2] x) => (float[2] y) { a = acme.Probe(x) y = Sin(a) }")
    assert graphfold.inspect(model, extensions=[drop_probe]).rules == {"drop-probe": 1}


def test_the_command_lists_the_rules_of_a_file():
    assert "custom\n  abs-of-sigmoid  |sigmoid(x)| = sigmoid(x).\n" in call("rules", "--extensions", __file__).out
