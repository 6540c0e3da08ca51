"""--output-slice gives what NumPy's subscripts take of the original's result."""

import shlex

import numpy as np
import pytest

import graphfold
from graphfold import OptionError
from support.command import call, saved
from support.compare import assert_same
from support.onnx import parse, session, weights

SCORER = parse(
    """g (int64[batch, tokens] ids) => (float[batch, tokens, 40] logits, float[batch, tokens, 4] state) {
        state = Gather(table, ids)  t = Tanh(state)  p = MatMul(t, w)  logits = Add(p, b) }""",
    table=weights(40, 4),
    w=weights(4, 40),
    b=weights(40),
)
IDS = np.arange(10).reshape(2, 5)


def declared(model):
    return [dim.dim_param or dim.dim_value or None for dim in model.graph.output[0].type.tensor_type.shape.dim]


@pytest.mark.parametrize(
    ("setting", "part", "shape"),
    [
        ("logits=[:, -1:]", np.s_[:, -1:], ["batch", None, 40]),
        ("logits[:,-1:,:]", np.s_[:, -1:], ["batch", None, 40]),
        (" logits = :, -1 ", np.s_[:, -1], ["batch", 40]),
        ("logits=[..., 2:10:2]", np.s_[..., 2:10:2], ["batch", "tokens", 4]),
        ("logits=[0, ..., -3]", np.s_[0, ..., -3], ["tokens"]),
        ("logits=[1, 2, 3,]", np.s_[1, 2, 3], []),
        ("logits=[:, 1:99999999999]", np.s_[:, 1:], ["batch", None, 40]),
        ("logits=[:]", np.s_[:], ["batch", "tokens", 40]),
        ({"logits": np.s_[:, -2:, :7]}, np.s_[:, -2:, :7], ["batch", None, 7]),
    ],
)
def test_a_part_as_people_write_it(setting, part, shape):
    result = graphfold.optimize(SCORER, output_slice=setting, verify=True)
    (logits, state), found = (session(model).run(None, {"ids": IDS}) for model in (SCORER, result))
    assert_same([logits[part], state], found)
    assert declared(result) == shape


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("logit=[0]", "'logits'"),
        ("[:, -1]", "must say which"),
        ("logits", "neither"),
        ("logits=[]", "neither"),
        ("logits=[:, -1", "neither"),
        ("logits=[:, [1, 2]]", "neither"),
        ("logits=[:, None]", "neither"),
        ({"logits": [1, 2]}, "neither"),
        ("logits=[..., 0, ...]", "only once"),
        ("logits=[::-1]", "must be positive"),
        ("logits=[:, -1:0]", "takes nothing"),
        ("logits=[:, 3:3]", "takes nothing"),
        ("logits=[:, :, :, 0]", "4 subscripts"),
        ("logits=[..., 40]", "has 40 positions"),
        ("logits=[..., 40:]", "has 40 positions"),
    ],
)
def test_a_part_that_does_not_fit_is_refused(setting, complaint):
    with pytest.raises(OptionError, match=complaint):
        graphfold.optimize(SCORER, output_slice=setting)


def test_an_output_that_is_an_input_is_refused():
    with pytest.raises(OptionError, match="an input too"):
        graphfold.optimize(parse("g (float[3] x) => (float[3] x) {}"), output_slice="[1:]")


def test_a_layout_is_that_of_the_part():
    result = graphfold.optimize(SCORER, output_slice="logits=[:, 0]", output_layout="logits=1,0", verify=True)
    assert declared(result) == [40, "batch"]


def test_verification_needs_the_same_part():
    result = graphfold.optimize(SCORER, output_slice="logits=[:, -1:]")
    outcomes = [graphfold.verify(SCORER, result, output_slice=f"logits=[:, {cut}]").outcome for cut in ("-1:", ":1")]
    assert outcomes == ["same", "different"]


def test_the_hint_saves_what_it_says(tmp_path):
    report = graphfold.inspect(SCORER)
    (hint,) = report.hints
    files = saved(SCORER, tmp_path / "in.onnx"), tmp_path / "out.onnx"
    assert call("optimize", *files, *shlex.split(hint.option), "--verify").status == 0
    after = graphfold.inspect(files[1], output_slice="logits=[:, -1:]")
    assert (report.after.multiply_adds, after.before.multiply_adds, after.hints) == (128 * 160, 160, [])
    assert "20.3 k" in hint.effect


@pytest.mark.parametrize("part", [np.s_[:, -1:], np.s_[:, -1], np.s_[1, :, 2::3]])
def test_a_graphdef(part):
    tf = pytest.importorskip("tensorflow")
    from support import graphdef

    graph = graphdef.build(lambda x=graphdef.floats(None, None, 4): tf.tanh(x) @ weights(4, 9))
    result = graphfold.optimize(graph, outputs=["y"], output_slice={"y:0": part}, verify=True)
    ((whole,),), ((found,),) = (graphdef.run(each, ["y"], [{"x": weights(2, 5, 4)}]) for each in (graph, result))
    assert_same(whole[part], found)


def test_a_savedmodel_declares_the_part(tmp_path):
    tf = pytest.importorskip("tensorflow")
    from support import savedmodel

    def serve(x=tf.TensorSpec([None, None, 4])):
        scores = tf.tanh(x) @ weights(4, 9)
        return {"last": scores, "all": scores}

    savedmodel.export(tmp_path / "in", serve=serve)
    graphfold.optimize_file(tmp_path / "in", tmp_path / "out", output_slice="last=[:, -1, :5]", verify=True)
    (found,) = savedmodel.in_python(tmp_path / "out", [("serve", {"x": weights(2, 5, 4)})])
    assert_same(found["all"][:, -1, :5], found["last"])
    outputs = savedmodel.meta_graphs(tmp_path / "out")[0].signature_def["serve"].outputs
    assert [dim.size for dim in outputs["last"].tensor_shape.dim] == [-1, 5]
