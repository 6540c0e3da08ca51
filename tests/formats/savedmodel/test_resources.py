"""Tables, assets, initializers, and the ways of TensorFlow 1."""

import numpy as np
import pytest

import graphfold
from support.command import refusal
from support.savedmodel import (
    assert_alike,
    check,
    export,
    first_generation,
    floats,
    in_python,
    in_session,
    interface,
    meta_graphs,
    module,
    ops,
    save,
    signature,
    stored,
    tf,
    v1,
    weights,
)

WORDS = tf.TensorSpec([None], tf.string)
LOOKUP = [("serving_default", {"words": np.array([b"the", b"a", b"dog"], object)})]
X = weights(2, 4, seed=1)
ONCE = [("serving_default", {"x": X})]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "model"


@pytest.fixture
def vocabulary(tmp_path):
    (path := tmp_path / "words.txt").write_text("a\nb\nthe\n")
    return path


def from_file(path):
    return tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer(str(path), tf.string, -2, tf.int64, -1), -1)


def test_tables_assets_and_warm_up_requests_survive(folder, vocabulary):
    listed = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["dog"], [7.0]), 0.5)
    m = module(table=from_file(vocabulary), listed=listed, text=tf.saved_model.Asset(vocabulary))

    def serve(words=WORDS):
        return {"ids": m.table.lookup(words), "weights": m.listed.lookup(words), "text": tf.io.read_file(m.text)}

    export(folder, m, serving_default=serve)
    vocabulary.unlink()
    (folder / "assets.extra").mkdir()
    (folder / "assets.extra/tf_serving_warmup_requests").write_bytes(b"requests")
    result = check(folder, LOOKUP, verify=True)
    assert (result / "assets.extra/tf_serving_warmup_requests").read_bytes() == b"requests"
    assert not (result / "fingerprint.pb").exists()


def test_a_table_of_a_model_that_was_loaded_and_saved_again(folder, vocabulary):
    m = module(table=from_file(vocabulary))
    inner = export(folder.with_name("inner"), m, serving_default=lambda words=WORDS: {"ids": m.table.lookup(words)})
    outer = module(inner=tf.saved_model.load(str(inner)))
    export(folder, outer, serving_default=lambda words=WORDS: outer.inner.signatures["serving_default"](words=words))
    check(folder, LOOKUP, verify=True)


@pytest.mark.parametrize("kind", ["MutableHashTable", "DenseHashTable"])
def test_a_mutable_table_keeps_its_content_and_is_one_for_all_signatures(folder, kind):
    keys = ("", "-") if kind == "DenseHashTable" else ()
    m = module(table=getattr(tf.lookup.experimental, kind)(tf.string, tf.int64, -1, *keys))
    m.table.insert(["the", "cat"], tf.constant([3, 4], tf.int64))

    def learn(words=WORDS):
        m.table.insert(words[1:], tf.cast(tf.strings.length(words[1:]), tf.int64))
        return {"size": m.table.size()}

    export(folder, m, learn=learn, serving_default=lambda words=WORDS: {"ids": m.table.lookup(words)})
    check(folder, [*LOOKUP, ("learn", LOOKUP[0][1]), *LOOKUP], verify=True)


def test_what_only_python_could_run_is_refused(folder):
    initializer = tf.lookup.KeyValueTensorInitializer(["dog"], [7])
    m = module(table=tf.lookup.StaticHashTable(initializer, 0, experimental_is_anonymous=True))
    export(folder, m, serving_default=lambda words=WORDS: {"ids": m.table.lookup(words)}, silent=lambda x=floats(): {})
    assert "anonymous" in refusal("inspect", folder, "--signature", "serving_default")
    assert "'silent' has no outputs" in refusal("inspect", folder, "--signature", "silent")
    tf.saved_model.save(tf.Module(), str(folder))
    assert "no signatures" in refusal("inspect", folder)


@pytest.mark.parametrize("way", ["constant", "variable", "beside an asset"])
def test_verification_reads_no_file_but_the_models_own(folder, vocabulary, way):
    m = module(path=tf.Variable(str(vocabulary)), own=tf.saved_model.Asset(vocabulary))
    paths = {
        "constant": lambda: str(vocabulary),
        "variable": lambda: m.path,
        "beside an asset": lambda: tf.strings.regex_replace(m.own, "model/assets/", ""),
    }
    export(folder, m, serving_default=lambda x=floats(2): {"y": x, "text": tf.io.read_file(paths[way]())})
    assert "ReadFile" in refusal("optimize", folder, folder.with_name("out"), "--verify")


def test_reference_variables_a_main_op_and_a_default_that_is_no_input(folder, vocabulary):
    with first_generation() as session:
        x, words = v1.placeholder(tf.float32, [None, 4], "x"), v1.placeholder(tf.string, [None], "words")
        w, count = (v1.Variable(content, use_resource=False) for content in (weights(4, 4), 0.0))
        local = v1.Variable(2.0, use_resource=False, collections=[v1.GraphKeys.LOCAL_VARIABLES])
        y = x @ w * local
        y = v1.cond(v1.placeholder_with_default(False, []), lambda: tf.nn.dropout(y, 0.5), lambda: y)
        signatures = {
            "serving_default": signature({"x": x}, {"y": y, "count": v1.assign_add(count, 1.0) * 1}),
            "lookup": signature({"words": words}, {"ids": from_file(vocabulary).lookup(words)}),
        }
        main_op = tf.group(v1.tables_initializer(), v1.local_variables_initializer())
        save(session, folder, signatures, main_op=main_op, assets_collection=v1.get_collection("asset_filepaths"))
    vocabulary.unlink()
    result = check(folder, [*ONCE, ("lookup", LOOKUP[0][1]), *ONCE], verify=True)
    assert (ops(result)["VariableV2"], ops(result)["Switch"], stored(result)) == (2, 0, [[]])


def test_a_table_that_only_pythons_loader_initializes(folder):
    with first_generation() as session:
        words = v1.placeholder(tf.string, [None])
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["dog"], [7]), 0)
        save(session, folder, {"serving_default": signature({"words": words}, {"ids": table.lookup(words)})})
    check(folder, LOOKUP, loaders=[in_python])


def test_weights_in_a_loop_of_switches(folder):
    with first_generation() as session:
        x = v1.placeholder(tf.float32, [None, 4], "x")
        table, w = (v1.Variable(content, use_resource=True) for content in (weights(5000, 4), weights(4, 4)))
        y = v1.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, tf.tanh(y @ w) + tf.gather(table, i)), (0, x))[1]
        save(session, folder, {"serving_default": signature({"x": x}, {"y": y}), "z": signature({"x": x}, {"z": -y})})
    result = check(folder, [*ONCE, ("z", {"x": X})], loaders=[in_session])
    assert (stored(result), ops(result)["LoopCond"]) == ([[5000, 4]], 1)


def test_an_estimators_signatures_share_their_trunk_and_keep_their_tensors(folder):
    with first_generation() as session:
        examples = v1.placeholder(tf.string, [None], "input_example_tensor")
        features = v1.parse_example(examples, {name: v1.FixedLenFeature([4], tf.float32) for name in "ab"})
        hidden = tf.nn.relu((features["a"] - features["b"]) @ v1.Variable(weights(4, 3)), "hidden")
        logits = tf.identity(hidden @ v1.Variable(weights(3, 2)), "logits")
        v1.train.AdamOptimizer().minimize(tf.reduce_sum(logits), v1.train.get_or_create_global_step())
        classify = signature({"inputs": examples}, {"scores": tf.nn.softmax(logits)}, "tensorflow/serving/classify")
        signatures = {
            "serving_default": classify,
            "predict": signature({"examples": examples}, {"logits": logits, "same": logits, "echo": examples}),
            "parsed": signature(features, {"hidden": hidden}),
            "head": signature({"hidden:0": hidden}, {"logits:0": logits}),
        }
        save(session, folder, signatures)
    lists = {name: {"float_list": {"value": row}} for name, row in zip("ab", X, strict=True)}
    request = [tf.train.Example(features={"feature": lists}).SerializeToString()]
    calls = [("serving_default", {"inputs": request}), ("predict", {"examples": request})]
    calls += [("parsed", {"a": X, "b": -X}), ("head", {"hidden:0": X[:, :3]})]
    result = check(folder, calls, loaders=[in_session])
    assert ops(result)["ParseExampleV2"] == 1
    for key in ("serving_default", "predict"):
        assert meta_graphs(result)[0].signature_def[key].inputs.popitem()[1].name == examples.name


def test_sparse_and_ragged_inputs(folder):
    with first_generation() as session:
        sparse = v1.sparse_placeholder(tf.float32)
        ragged = v1.ragged.placeholder(tf.float32, 1, [])
        outputs = {"y": v1.sparse_tensor_dense_matmul(sparse, v1.Variable(weights(4, 2))), "twice": ragged * 2}
        save(session, folder, {"serving_default": signature({"s": sparse, "r": ragged}, outputs)})
    graphfold.optimize_file(folder, result := folder.with_name("out"))
    feed = {
        "s_indices": [[0, 1]],
        "s_values": [2.0],
        "s_dense_shape": [1, 4],
        "r_component_0": [1.0],
        "r_component_1": [0, 1],
    }
    feed = {name: tf.constant(x, tf.int64 if "int" in str(np.array(x).dtype) else None) for name, x in feed.items()}
    expected, found = (
        tf.saved_model.load(str(path)).signatures["serving_default"](**feed) for path in (folder, result)
    )
    np.testing.assert_allclose(found["y"], expected["y"])
    assert found["twice"].to_list() == [[2.0]]
    assert "several parts" in refusal("optimize", folder, result, "--bind", "s_values=[1]")


def test_several_meta_graphs_share_one_checkpoint(folder):
    builder = v1.saved_model.Builder(str(folder))
    for tags, activation in (["serve"], tf.nn.relu), (["serve", "gpu"], tf.tanh), (["train"], None):
        with first_generation() as session:
            x = v1.placeholder(tf.float32, [None, 4], "x")
            y = x @ v1.get_variable("w", initializer=weights(4, 5000), use_resource=False)
            signatures = activation and {"serving_default": signature({"x": x}, {"y": activation(y)})}
            if tags == ["serve"]:
                session.run(v1.global_variables_initializer())
                builder.add_meta_graph_and_variables(session, tags, signatures)
            else:
                builder.add_meta_graph(tags, signatures)
    builder.save()
    report = graphfold.optimize_file(folder, result := folder.with_name("out"), verify=True)
    assert (interface(result), stored(result)) == (interface(folder), [[4, 5000]])
    assert "meta graph tagged train" in str(report)
    for tags in ["serve"], ["serve", "gpu"]:
        assert_alike(in_session(folder, ONCE, tags), in_session(result, ONCE, tags))
