"""What a rule builds is checked in one place, and a change that is refused leaves no trace."""

import numpy as np
import pytest

import graphfold
from graphfold.extend import Limit, Target, rule
from graphfold.ops.families.elementwise import Abs, Neg, Relu
from graphfold.ops.families.fused import Gelu
from graphfold.ops.families.selecting import Split
from graphfold.ops.onnx.dialect import SCHEMAS
from graphfold.targets.onnx.onnxruntime import KERNELS
from support import onnx_forms
from support.onnx import assert_stays, check, ops, parse


def refusal(model, *extensions, **options):
    """Why the only rule was refused, once the model has proved untouched."""
    options |= {"extensions": extensions, "only": "custom"}
    assert graphfold.optimize(model, **options) == model
    (declined,) = graphfold.inspect(model, **options).declined
    return declined.reason


def test_the_tables_are_those_of_the_libraries():
    assert SCHEMAS.path.read_text() == onnx_forms.schemas()
    assert KERNELS.path.read_text() == onnx_forms.kernels()


@rule(Relu)
def as_gelu(node, rw):
    return rw.make(Gelu, node.x)


@rule(Abs)
def as_negation(node, rw):
    return rw.make(Neg, node.x)


def test_an_op_of_a_later_opset_is_refused():
    assert "opset 17 has no such op" in refusal(parse("g (float[2] x) => (float[2] y) { y = Relu(x) }", 17), as_gelu)


def test_a_type_that_the_schema_lacks_is_refused():
    assert "takes no uint8" in refusal(parse("g (uint8[2] x) => (uint8[2] y) { y = Abs(x) }"), as_negation)


def test_a_type_without_a_kernel_is_refused():
    model = parse("g (bfloat16[2] x) => (bfloat16[2] y) { y = Abs(x) }")
    assert "onnxruntime has no kernel" in refusal(model, as_negation)


def test_all_outputs_are_replaced_or_none():
    @rule(Split)
    def half_legal(node, rw):
        return [rw.make(Neg, node.x), rw.make(Gelu, node.x)]

    text = "g (float[2] x) => (float[1] y, float[1] z) { a, b = Split<num_outputs=2>(x) y = Exp(a) z = Add(b, a) }"
    assert "Gelu" in refusal(parse(text), half_legal)


def test_rules_go_on_after_a_refusal():
    model = "g (float[2] x) => (float[2] y) { a = Relu(x) b = Neg(a) y = Neg(b) }"
    assert ops(check(model, extensions=[as_gelu])) == "Relu"


@pytest.mark.parametrize(
    ("opset", "text"),
    [
        (21, "g (int4[2] x) => (int4[2] y) { y = Cast<to=22>(x) }"),
        (13, "g (float[2] x) => (seq(float) y, seq(float) z) { y = SequenceConstruct(x) z = SequenceConstruct(x) }"),
    ],
)
def test_an_output_is_not_left_to_a_copy_that_cannot_be_written(opset, text):
    model = parse(text, opset)
    assert graphfold.optimize(model) == model


def test_a_reader_may_not_gain_a_refused_form():
    limit = Limit("constant-left", "Sub", "takes no constant first", lambda node: node.x.tensor is not None)
    model = parse("g (float[2] x) => (float[2] y) { a = Neg(k) y = Sub(a, x) }", k=np.ones(2, np.float32))
    assert_stays(model, target="chip", extensions=[Target("chip", [limit])])


def test_a_refused_form_may_take_the_place_of_the_same():
    model = "g (float[2, 3, 4] x) => (float[4, 2, 3] y) { a = Transpose<perm=[1,0,2]>(x) y = Transpose(a) }"
    chip = Target("chip", [Limit("transpose", "Transpose", "has no such op")])
    assert ops(check(model, target="chip", extensions=[chip])) == "Transpose"
