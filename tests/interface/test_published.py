"""The options on a BERT encoder as PyTorch exported it."""

import numpy as np
import onnx

import graphfold
from support.command import call
from support.onnx import counts, session
from support.published import minilm, sentences

EMBEDDED = "/embeddings/LayerNorm/Add_1_output_0"


def original(feed):
    return session(minilm()).run(None, feed)[0]


def test_fixed_dims_leave_no_shape_and_the_batch_can_be_freed_again(tmp_path):
    fixed, freed = tmp_path / "fixed.onnx", tmp_path / "freed.onnx"
    assert call("optimize", minilm(), fixed, "--dim", "batch_size=1", "--dim", "sequence_length=64").status == 0
    assert "Shape" not in counts(onnx.load(fixed))
    assert call("optimize", fixed, freed, "--free-batch").status == 0
    feed = sentences(3, 64)
    np.testing.assert_allclose(session(freed).run(None, feed)[0], original(feed), atol=1e-4)


def test_narrow_inputs_under_new_names(tmp_path):
    feed = sentences(2, 7)
    names = dict(zip(feed, ("ids", "mask", "segments"), strict=True))
    types = dict.fromkeys(feed, "int32")
    graphfold.optimize_file(minilm(), tmp_path / "out.onnx", input_type=types, rename=names, verify=True)
    nodes = onnx.load(tmp_path / "out.onnx").graph.node
    cast = {node.output[0] for node in nodes if node.op_type == "Cast"}
    assert not [node for node in nodes if node.op_type == "Gather" and cast & {*node.input}]
    found = session(tmp_path / "out.onnx").run(None, {names[name]: np.int32(array) for name, array in feed.items()})
    np.testing.assert_allclose(found[0], original(feed), atol=1e-4)


def test_two_parts_make_the_whole(tmp_path):
    graphfold.optimize_file(minilm(), tmp_path / "first.onnx", outputs=EMBEDDED)
    report = graphfold.optimize_file(minilm(), tmp_path / "second.onnx", inputs=EMBEDDED)
    assert {port.name: port.shape for port in report.inputs}[EMBEDDED] == ["batch_size", "sequence_length", 384]
    feed, second = sentences(2, 7), session(tmp_path / "second.onnx")
    inner = {EMBEDDED: session(tmp_path / "first.onnx").run(None, feed)[0], "attention_mask": feed["attention_mask"]}
    np.testing.assert_allclose(second.run(None, inner)[0], original(feed), atol=1e-4)


def test_all_options_together(tmp_path):
    options = ["--inputs", EMBEDDED, "--dim", "batch_size=1,sequence_length=9", "--free-batch", "--float16"]
    options += ["--input-type", "attention_mask=uint8", "--input-layout", f"{EMBEDDED}=1,0,2"]
    options += ["--output-slice", "[:, 0]", "--rename", f"{EMBEDDED}=embedded,last_hidden_state=sentence"]
    assert call("optimize", minilm(), tmp_path / "out.onnx", *options, "--opset", "17").status == 0
    assert call("verify", minilm(), tmp_path / "out.onnx", *options).status == 0
    result = session(tmp_path / "out.onnx")
    assert [(end.name, end.type, end.shape) for end in (*result.get_inputs(), *result.get_outputs())] == [
        ("embedded", "tensor(float)", [9, "batch", 384]),
        ("attention_mask", "tensor(uint8)", ["batch", 9]),
        ("sentence", "tensor(float)", ["batch", 384]),
    ]
