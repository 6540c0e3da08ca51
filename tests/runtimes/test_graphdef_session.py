import pytest

import graphfold
from graphfold.runtimes import isolation
from support.graphdef import FLAG, build, floats, tf, weights


def outcome(*graphs, **options):
    return graphfold.verify(*graphs, **options).outcome


def branching(gain):
    return build(lambda x=floats(None, 3), p=FLAG: tf.cond(p, lambda: x * gain, lambda: -x))


def test_a_difference_in_one_branch_is_found():
    assert (outcome(branching(2), branching(2)), outcome(branching(2), branching(3))) == ("same", "different")


@pytest.mark.parametrize("options", [{}, {"bind": {"p": True}}, {"outputs": ["cond/Merge:0"]}], ids=str)
def test_an_optimized_graph_is_the_same(options):
    graph = branching(2)
    assert outcome(graph, graphfold.optimize(graph, verify=True, **options), **options) == "same"


def test_an_input_of_unknown_rank_gets_one_that_runs():
    def convolution(seed):
        anything = tf.TensorSpec(None, tf.float32)
        return build(lambda x=anything: tf.nn.conv2d(x, weights(3, 3, 5, 2, seed=seed), 1, "VALID"))

    assert (outcome(convolution(0), convolution(0)), outcome(convolution(0), convolution(1))) == ("same", "different")


def test_a_keep_probability_is_set_so_that_nothing_is_random():
    graph = build(lambda x=floats(None, 30), keep=floats(): x * tf.floor(keep + tf.random.uniform(tf.shape(x))))
    assert outcome(graph, graph) == "same"


def test_a_keep_probability_of_unknown_rank_is_a_scalar():
    keep = tf.TensorSpec(None, tf.float32)
    graph = build(lambda x=floats(None, 3), p=keep: x / p * tf.floor(p + tf.random.uniform(tf.shape(x))))
    assert outcome(graph, graph) == "same"


def test_a_keep_probability_is_not_probed():
    """Near zero it drops everything nearly always, which passes for steady."""
    graph = build(lambda x=floats(1, 2), p=floats(): x / p * tf.floor(p + tf.random.uniform([1, 2])))
    assert {outcome(graph, graph) for _ in range(4)} == {"same"}


def test_an_input_without_a_shape_gets_the_size_that_it_is_reshaped_to():
    anything = tf.TensorSpec(None, tf.float32)
    graph = build(lambda x=anything: tf.tanh(tf.reshape(x, [tf.shape(x)[0], 7, 11, 3])))
    assert outcome(graph, graph) == "same"


def test_an_endless_loop_is_ended(monkeypatch):
    monkeypatch.setattr(isolation, "FIRST_SECONDS", 0.5)
    graph = build(lambda x=floats(2): tf.while_loop(lambda v: tf.reduce_sum(v * v) >= 0, lambda v: -v, [x]))
    verdict = graphfold.verify(graph, graph)
    assert (verdict.outcome, "a loop in it may never end" in verdict.message) == ("unchecked", True)


def test_a_custom_op_is_named():
    graph = build(lambda x=floats(2): -x)
    graph.node[1].op = "Frobnicate"
    verdict = graphfold.verify(graph, graph)
    assert (verdict.outcome, "custom op Frobnicate" in verdict.message) == ("unchecked", True)
