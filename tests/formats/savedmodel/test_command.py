"""What may be given as IN and OUT, and the options that speak of signatures."""

import json
import shutil
import sys

import numpy as np
import pytest
from google.protobuf import text_format

import graphfold
from graphfold.extend import rule
from graphfold.formats.savedmodel import checkpoint
from graphfold.formats.savedmodel.schema import SavedModel
from graphfold.ops.families.elementwise import Relu
from support.command import EXAMPLE, call, finish, refusal, start
from support.graphdef import run
from support.savedmodel import (
    assert_alike,
    export,
    floats,
    in_python,
    in_session,
    interface,
    meta_graphs,
    module,
    tf,
    v1,
    weights,
)

X = weights(2, 160, seed=1)
ONCE = [("serving_default", {"x": X, "k": 2.0})]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    (words := tmp_path_factory.mktemp("words") / "words.txt").write_text("a\n")
    m = module(w=weights(160, 160), count=0.0, words=tf.saved_model.Asset(words))
    return export(
        tmp_path_factory.mktemp("original"),
        m,
        serving_default=lambda x=floats(None, 160), k=floats(): {"scores": x @ m.w * k, "x": tf.nn.relu(x)},
        picture=lambda image=floats(None, 4, 5, 3): {"the result": tf.nn.relu(image)},
        tally=lambda k=floats(): {"count": m.count.assign_add(k)},
    )


@pytest.fixture
def model(original, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(original, tmp_path / "model")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def content(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_way_to_name_it_gives_the_same_files(model, out, tmp_path):
    assert (
        "Python objects, training functions and optimizer slots are left out" in call("optimize", "model/", "out/").out
    )
    expected = content(out)
    shutil.copytree(model, tmp_path / "serving/12")
    (tmp_path / "link").symlink_to(model)
    text = shutil.copytree(model, tmp_path / "text") / "saved_model.pb"
    text.with_suffix(".pbtxt").write_text(text_format.MessageToString(SavedModel.FromString(text.read_bytes())))
    text.unlink()
    for source, target in [
        ("model/saved_model.pb", "out/saved_model.pb"),
        ("serving", "out"),
        ("link", "out"),
        ("text", "out"),
    ]:
        shutil.rmtree(out)
        graphfold.optimize_file(source, target)
        assert content(out) == expected
    shutil.copytree(model, tmp_path / "serving/3")
    assert "versions 3, 12" in refusal("inspect", "serving")


def test_tensorflow_is_not_imported(model, out):
    code = "import graphfold, sys; graphfold.optimize_file('model', 'out'); print('tensorflow' in sys.modules)"
    assert finish(start([sys.executable, "-c", code])) == (0, "False\n", "")


def test_inspect_and_the_reports_know_each_signature(model, tmp_path):
    text = call("inspect", model, "--report", "r.json", "--report", "r.html", "--target", "tensorflow").out
    assert all(
        word in text for word in ("TensorFlow SavedModel", "Inputs of picture", "the result", "Outputs of tally")
    )
    record = json.loads((tmp_path / "r.json").read_text())
    assert record["format"] == "savedmodel"
    assert record["signatures"]["tally"]["inputs"] == [{"name": "k", "dtype": "float32", "shape": []}]
    kept = [
        node
        for node in record["nodes"]
        if node["fate"] in ("kept", "new") and node["op"] not in ("Const", "Placeholder")
    ]
    assert len(kept) == record["after"]["nodes"] < record["before"]["nodes"]


def test_options_take_the_signatures_names(model, out):
    options = ["--bind", "k=2", "--input-shape", "x=2,160", "--outputs", "scores,count"]
    assert call("optimize", model, out, *options, "--verify").status == 0
    assert {key: sides for (_, key), (_, *sides) in interface(out).items()} == {
        "serving_default": [{"x": (tf.float32, [2, 160])}, {"scores": (tf.float32, [2, 160])}],
        "tally": [{}, {"count": (tf.float32, [])}],
    }
    expected = [{"scores": in_session(model, ONCE)[0]["scores"]}, {"count": np.float32(2)}]
    assert_alike(expected, in_python(out, [("serving_default", {"x": X}), ("tally", {})]))
    assert call("verify", model, out, *options).status == 0
    assert call("verify", model, out, *options[:4]).status == 1


def test_layouts_show_in_the_signature(model, out):
    graphfold.optimize_file(
        model, out, input_layout="image=NHWC:NCHW", output_layout="the result=NHWC:NCHW", verify=True
    )
    port = (tf.float32, [None, 3, 4, 5])
    assert interface(out)["serve", "picture"][1:] == ({"image": port}, {"the result": port})


def test_tensors_keep_their_names(model, out):
    graphfold.optimize_file(model, out)
    assert (
        meta_graphs(out)[0].signature_def["serving_default"] == meta_graphs(model)[0].signature_def["serving_default"]
    )


@pytest.mark.parametrize(
    ("option", "complaint"),
    [
        ("--signature=pictures", "did you mean 'picture'"),
        ("--outputs=score", "did you mean 'scores'"),
        ("--bind=images=1", "did you mean 'image'"),
        ("--external-data", "only a binary ONNX model"),
    ],
)
def test_an_option_that_does_not_fit(model, option, complaint):
    assert complaint in refusal("optimize", model, "out", option)


@pytest.mark.parametrize("part", ["variables", "variables/variables.index"])
def test_its_checkpoint_alone_points_to_the_folder(model, part):
    assert "give the folder model" in refusal("inspect", f"model/{part}")


def test_only_a_saved_model_has_signatures():
    assert "--signature is for a SavedModel" in refusal("inspect", EXAMPLE, "--signature", "serve")


def test_a_wrong_rule_is_traced_in_its_signature(model, out):
    @rule(Relu)
    def careless(node, rw):
        return node.x if node.x.rank == 4 else None

    with pytest.raises(graphfold.VerificationError, match=r"signature 'picture'.*Rule careless"):
        graphfold.optimize_file(model, out, extensions=[careless], target="tensorflow", verify=True)
    assert not out.exists()


def test_verification_sees_a_lost_assignment(tmp_path):
    m = module(count=1.0)

    def counting(x=floats()):
        before = x * m.count
        m.count.assign_add(1.0)
        return {"y": before}

    export(tmp_path / "a", m, serving_default=counting)
    export(tmp_path / "b", m, serving_default=lambda x=floats(): {"y": x * m.count})
    assert graphfold.verify(tmp_path / "a", tmp_path / "b").outcome == "different"


def test_a_frozen_graph_is_named_by_the_keys(model, tmp_path):
    text = call("optimize", model, "frozen.pb", "--verify").out
    assert "signature serving_default" in text and "'x' is the node 'x_1'" in text
    graph = v1.GraphDef.FromString((tmp_path / "frozen.pb").read_bytes())
    ((scores, x),) = run(graph, ["scores", "x_1"], [ONCE[0][1]])
    assert_alike(in_session(model, ONCE), [{"scores": scores, "x": x}])
    options = ["--outputs", "scores", "--signature", "serving_default"]
    assert call("verify", model, "frozen.pb", *options).status == 0
    assert "'the result' is the node 'the_result'" in call("optimize", model, "p.pbtxt", "--signature", "picture").out
    assert "a frozen graph can't hold" in refusal("optimize", model, "frozen.pb", "--signature", "tally")
    assert "holds one signature" in refusal("optimize", model, "frozen.pb", "--signature", "tally,picture")


@pytest.mark.parametrize(
    "target", ["model", "model/", "model/saved_model.pb", "model/small", "model/frozen.pb", "link", "link/small", "."]
)
def test_the_original_is_never_written_into(model, tmp_path, target):
    (tmp_path / "link").symlink_to(model)
    before = content(model)
    assert "cannot write" in refusal("optimize", model, target)
    assert content(model) == before


def test_only_a_saved_model_is_replaced(model, out):
    out.write_text("mine")
    assert "is not a SavedModel" in refusal("optimize", model, out)
    out.unlink()
    shutil.copytree(model, out)
    (out / "train.py").write_text("mine")
    assert "'train.py' is no part of a SavedModel" in refusal("optimize", model, out)
    (out / "train.py").rename(out / "assets/stale.txt")
    graphfold.optimize_file(model, out)
    assert {*content(out)} == {*content(model)} - {"fingerprint.pb"}
    (out / "saved_model.pb").unlink()
    assert "is not a SavedModel" in refusal("optimize", model, out)
    assert "a name for an ONNX model" in refusal("optimize", model, "out.onnx")


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failure_leaves_the_old_result_whole(model, out, tmp_path, monkeypatch, failure):
    def fail(*_):
        raise failure

    shutil.copytree(model, out)
    monkeypatch.setattr(checkpoint, "write", fail)
    with pytest.raises((graphfold.GraphfoldError, KeyboardInterrupt)):
        graphfold.optimize_file(model, out)
    assert content(out) == content(model)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "out"]


@pytest.mark.parametrize("name", ["assets/words.txt", "assets", "variables", "variables/variables.index"])
def test_a_link_that_leaves_the_folder_is_refused(model, tmp_path, name):
    (model / name).symlink_to((model / name).rename(tmp_path / "elsewhere"))
    assert "link" in refusal("optimize", model, "out")


@pytest.mark.parametrize("name", ["../../secret.txt", "{}/secret.txt"])
def test_an_asset_name_that_leaves_the_folder_is_refused(model, tmp_path, name):
    (tmp_path / "secret.txt").write_text("secret")
    proto = SavedModel.FromString((model / "saved_model.pb").read_bytes())
    proto.meta_graphs[0].asset_file_def[0].filename = name.format(tmp_path)
    (model / "saved_model.pb").write_bytes(proto.SerializeToString())
    assert "outside the model's folder" in refusal("optimize", model, "out")


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_the_line_that_exports_a_keras_file_works(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    tf.keras.Sequential([tf.keras.Input((3,)), tf.keras.layers.Dense(2)]).save(name)
    what, _, line = refusal("optimize", name, "out").rpartition(": ")
    assert "Keras file" in what
    exec(line, {"keras": tf.keras})
    assert graphfold.inspect("saved_model").after.ops["MatMul"] == 1
