import numpy as np
import onnx
import pytest

import graphfold
from graphfold import formats, pipeline
from graphfold.formats.document import Request
from graphfold.options import Options
from support.onnx import check, ops, parse, weights

DET = parse("g (float x) => (float y) { d = Det (w) y = Sub (x, d) }", w=weights(3, 3))


def reasons(model):
    context = pipeline.run(formats.from_message(model, Request()), Options())
    return {node.op_type: reason for (node, _), reason in context.journal.declined.items() if node.alive}


def test_an_op_without_a_kernel_is_folded():
    assert ops(check(DET)) == "Sub"


def test_only_used_outputs_are_kept():
    result = check(parse("g () => (int64[?] n) { u, i, j, n = Unique (w) }", w=[3.0, 1.0, 3.0]))
    assert [tensor.name for tensor in result.graph.initializer] == ["n"]


def test_strings():
    model = parse('g () => (string[2] y) <string[2] a = {"x", "é"}> { y = StringConcat (a, a) }', opset=20)
    assert ops(check(model)) == ""


@pytest.mark.parametrize("code", [onnx.TensorProto.FLOAT8E4M3FN, onnx.TensorProto.INT4])
def test_types_that_numpy_lacks(code):
    name = onnx.TensorProto.DataType.Name(code).lower()
    result = graphfold.optimize(
        parse(f"g () => ({name}[3] y) {{ y = Cast <to = {code}> (w) }}", 21, w=[1.0, -2.0, 6.0])
    )
    (tensor,) = result.graph.initializer
    assert tensor.data_type == code
    assert onnx.numpy_helper.to_array(tensor).astype(np.float32).tolist() == [1, -2, 6]


def test_a_node_that_fails_spoils_no_other():
    text = "g () => (int64 q, float[1] e, float d) { q = Div (least, minus) e = Gather (v, far) d = Det (w) }"
    model = parse(text, least=-(2**63), minus=-1, v=[1.0], far=[5], w=weights(2, 2))
    assert "Det" not in ops(graphfold.optimize(model))
    assert "can't run it" in reasons(model)["Gather"]


def constant_loop(trips, body):
    step = f"b (int64 i, bool c, s) => (bool d, t) {{ d = Identity (c) {body} }}"
    return parse(
        f"g () => (float[?] y) {{ y = Loop (n, go, v) <body = {step}> }}", n=trips, go=True, v=[1.0], k=[2**20]
    )


def test_a_long_loop_is_not_run():
    assert "runs 1,000,000,000,000 times" in reasons(constant_loop(10**12, "t = Sin (s)"))["Loop"]


def test_a_huge_result_is_not_built():
    assert "can't run it" in reasons(constant_loop(2, "t = Tile (s, k)"))["Loop"]
