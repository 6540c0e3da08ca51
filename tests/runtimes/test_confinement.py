import pytest

import graphfold
from graphfold.ops.graphdef.dialect import GraphDefDialect
from graphfold.runtimes.confinement import _reaches_outside
from graphfold.runtimes.graphdef_session import GraphDefSession
from graphfold.runtimes.sessions import UnavailableError
from support.graphdef import tf


def graph_of(compute):
    with tf.Graph().as_default() as graph:
        tf.identity(compute(tf.placeholder(tf.float32, [2], name="x")), name="y")
    return graph.as_graph_def()


def writing(path, x):
    with tf.control_dependencies([tf.write_file(str(path), "text")]):
        return -x


def called(compute):
    return lambda x: tf.function(compute, autograph=False)(x)


def refusal(*graphs):
    verdict = graphfold.verify(*graphs, outputs=["y"])
    assert verdict.outcome == "unchecked"
    return verdict.message


@pytest.mark.parametrize("wrap", [lambda f: f, called, lambda f: called(called(f))])
def test_neither_model_writes_a_file(wrap, tmp_path):
    writer, plain = graph_of(wrap(lambda x: writing(tmp_path / "out", x))), graph_of(lambda x: -x)
    assert "op WriteFile" in refusal(writer, plain)
    assert "op WriteFile" in refusal(plain, writer)
    assert not list(tmp_path.iterdir())


def test_an_op_that_no_output_needs_is_no_obstacle(tmp_path):
    graph = graph_of(lambda x: [writing(tmp_path / "out", x), -x][1])
    assert graphfold.verify(graph, graph, outputs=["y"]).outcome == "same"
    assert not list(tmp_path.iterdir())


def test_what_lies_behind_a_fed_tensor_is_no_obstacle(tmp_path):
    graph = graph_of(lambda x: -tf.placeholder_with_default(writing(tmp_path / "out", x), [2], name="given"))
    session = GraphDefSession(graph.SerializeToString())
    assert session.run({"given": [1.0, 2.0]}, ["y"])["y"].tolist() == [-1, -2]
    with pytest.raises(UnavailableError, match="op WriteFile"):
        session.run({"x": [1.0, 2.0]}, ["y"])
    assert not list(tmp_path.iterdir())


def test_printing_is_refused_only_into_a_file(tmp_path):
    def printing(stream):
        def compute(x):
            with tf.control_dependencies([tf.raw_ops.PrintV2(input="", output_stream=stream)]):
                return -x

        return [graph_of(compute)] * 2

    assert graphfold.verify(*printing("log(info)"), outputs=["y"]).outcome == "same"
    assert "op PrintV2" in refusal(*printing(f"file://{tmp_path}/out"))


def test_ops_that_reach_outside_are_known_without_being_listed():
    outside = """
        ReadFile MatchingFiles ImmutableConst SaveV2 MergeV2Checkpoints GenerateVocabRemapping DecodeProtoV2 Abort
        PyFunc PyFuncStateless EagerPyFunc DebugIdentity RemoteCall _Send CacheDataset TextLineDataset ReaderRead
        CreateSummaryFileWriter InitializeTableFromTextFile
    """
    assert [op for op in outside.split() if not _reaches_outside(op)] == []


def test_every_op_of_the_dialect_may_run():
    assert list(filter(_reaches_outside, GraphDefDialect.table)) == []


@pytest.mark.parametrize("read", [tf.read_file, called(tf.read_file)])
def test_a_named_file_may_be_read_and_no_other(read, tmp_path):
    own, other = tmp_path / "own", tmp_path / "other"
    own.write_text("words")
    graph = graph_of(lambda x: read(tf.identity(tf.constant(str(own), name="path")))).SerializeToString()
    session = GraphDefSession(graph, readable=[own])
    assert session.run({}, ["y"])["y"] == b"words"
    for refusing, feed in ((session, {"path": str(other)}), (GraphDefSession(graph), {})):
        with pytest.raises(UnavailableError, match="op ReadFile"):
            refusing.run(feed, ["y"])


def test_a_name_that_is_computed_is_not_read(tmp_path):
    graph = graph_of(lambda x: tf.read_file(tf.string_join([str(tmp_path), "/other"])))
    with pytest.raises(UnavailableError, match="op ReadFile"):
        GraphDefSession(graph.SerializeToString(), readable=[tmp_path]).run({}, ["y"])
