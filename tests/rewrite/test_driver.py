import pytest
from onnx import helper

import graphfold
from graphfold import formats, targets
from graphfold.errors import RuleCycleError
from graphfold.formats.document import Request
from graphfold.ops.families.elementwise import Abs, Neg
from graphfold.rewrite import driver
from graphfold.rewrite.context import Context
from graphfold.rewrite.index import Shelf
from graphfold.rewrite.rule import rule
from support.onnx import ops, parse


def run(text, *rules):
    document = formats.from_message(parse(text), Request())
    context = Context(document.model, document.dialect, targets.audience("onnx"))
    driver.run(context, [Shelf(lambda: rules)])
    return context


@rule(Neg)
def to_abs(node, rw):
    return rw.make(Abs, node.x)


@rule(Abs)
def to_neg(node, rw):
    return rw.make(Neg, node.x)


def test_a_change_is_recorded_under_its_rule():
    (change,) = run("g (float[1] x) => (float[1] y) { y = Neg(x) }", to_abs).journal.changes
    assert (change.rule, change.removed[0].op_type, change.added[0].op_type) == ("to-abs", "Neg", "Abs")


def test_rules_that_undo_each_other_are_named():
    with pytest.raises(RuleCycleError, match=r"to-\w+, to-\w+"):
        run("g (float[1] x) => (float[1] y) { y = Neg(x) }", to_abs, to_neg)


def test_a_chain_deeper_than_the_stack_in_reverse_order():
    model = parse("g (float[1] v0) => (float[1] y) { y = Sin(v3000) }")
    model.graph.node.extend(helper.make_node("Neg", [f"v{i}"], [f"v{i + 1}"]) for i in reversed(range(3000)))
    assert ops(graphfold.optimize(model)) == "Sin"
