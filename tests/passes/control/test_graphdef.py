"""TensorFlow's If, Case and While, served by the rules that serve ONNX's, and written back as functions."""

import numpy as np
import pytest

import graphfold
from support.graphdef import FLAG, build, check, counts, floats, ints, ops, raw, tf, weights

TRIPS = [{"n": np.int32(count)} for count in (0, 1, 3)]


def functional(graph):
    return build(graph, functional=True)


def names(graph):
    return {function.signature.name for function in graph.library.function}


def choose(condition, x, then, otherwise):
    then, otherwise = (tf.function(f, autograph=False).get_concrete_function(floats(3)) for f in (then, otherwise))
    types = [output.dtype for output in then.outputs]
    return raw.StatelessIf(cond=condition, input=[x], Tout=types, then_branch=then, else_branch=otherwise)


def test_a_negated_condition_swaps_the_branches():
    result = check(functional(lambda x=floats(3), p=FLAG: choose(tf.logical_not(p), x, tf.sin, tf.exp)))
    assert ops(result) == "Exp Sin StatelessIf"


def test_a_negated_vector_is_as_true_as_the_vector():
    graph = functional(
        lambda x=floats(3), p=tf.TensorSpec([None], tf.bool): choose(tf.logical_not(p), x, tf.sin, tf.exp)
    )
    assert counts(check(graph))["LogicalNot"] == 1


def test_outputs_that_are_unread_or_the_same_either_way_go():
    def graph(x=floats(3), p=FLAG):
        same, _, two, kept = choose(
            p, x, lambda a: (a, tf.cast(a, tf.int32), 2.0, tf.sin(a)), lambda a: (a, tf.constant([1] * 3), 2.0, -a)
        )
        return same * two + kept

    result = check(functional(graph))
    assert ops(result) == "AddV2 Mul Neg Sin StatelessIf"
    assert [len(function.signature.output_arg) for function in result.library.function] == [1, 1]


def test_an_enclosing_if_decides():
    def graph(x=floats(3)):
        p = tf.reduce_sum(x) > 0
        return tf.cond(p, lambda: tf.cond(p, lambda: tf.sin(x), lambda: tf.exp(x)), lambda: -x)

    left = counts(check(functional(graph), feeds=[{"x": np.float32([sign] * 3)} for sign in (1, -1)]))
    assert (left["StatelessIf"], left["Exp"]) == (1, 0)


def test_a_body_shares_nothing_with_the_graph_around_it():
    def graph(x=floats(40), p=FLAG):
        def layer(a):
            return tf.reshape(tf.tanh(a[None] @ weights(40, 40)), tf.shape(x)) + 2

        return tf.cond(p, lambda: layer(x), lambda: layer(-x)) + layer(x)

    assert counts(check(functional(graph)))["MatMul"] == 3


def test_a_while_keeps_its_variables():
    def graph(x=floats(3), n=ints()):
        return tf.while_loop(lambda i, *_: i < n, lambda i, a, b: (i + 1, tf.sin(a), tf.exp(b)), [0, x, x])[1]

    before = functional(graph)
    types = [[n.attr["T"] for n in g.node if n.op == "StatelessWhile"] for g in (before, check(before, feeds=TRIPS))]
    assert types[0] == types[1]


def test_a_branch_in_a_loop_of_switches_does_not_take_its_first_size_for_granted():
    def graph(x=floats(3), n=ints(), p=FLAG):
        def count(a):
            return tf.cast(raw.Size(input=a), tf.float32)

        def step(i, a):
            both = [tf.function(f, autograph=False).get_concrete_function(floats(None)) for f in (count, tf.reduce_sum)]
            (k,) = raw.StatelessIf(cond=p, input=[a], Tout=[tf.float32], then_branch=both[0], else_branch=both[1])
            return i + 1, tf.concat([a, a], 0) + k

        return tf.while_loop(lambda i, _: i < n, step, [0, x], [tf.TensorShape([]), tf.TensorShape(None)])[1]

    assert counts(check(graph, feeds=TRIPS))["Size"] == 1


def test_only_a_function_that_changed_gets_a_new_name():
    graph = functional(lambda x=floats(3), p=FLAG: tf.cond(p, lambda: x + tf.sqrt(4.0), lambda: -x) + tf.sqrt(9.0))
    assert names(graphfold.optimize(graph, only=["fuse-attention"], outputs=["y"])) == names(graph)
    assert len(names(graphfold.optimize(graph, only=["fold-constants"], outputs=["y"])) & names(graph)) == 1


def test_the_callers_of_a_changed_function_get_new_names():
    def graph(x=floats(3)):
        inner = tf.function(lambda a: a + tf.sqrt(4.0), autograph=False, jit_compile=True)
        return tf.function(lambda a: inner(a), autograph=False, jit_compile=True)(x)

    before = functional(graph)
    after = graphfold.optimize(before, only=["fold-constants"], outputs=["y"])
    called = {node.attr["f"].func.name for f in after.library.function for node in f.node_def if "f" in node.attr}
    assert len(names(after) - names(before)) == 2
    assert called < names(after)


def test_two_results_that_differ_share_no_name():
    def graph(x=floats(3), k=floats(), p=FLAG):
        return tf.cond(p, lambda: x + tf.sqrt(k), lambda: x - tf.sqrt(k))

    first, second = (names(check(before, bind={"k": k})) for before in [functional(graph)] for k in (4.0, 9.0))
    assert first.isdisjoint(second)


def test_equal_bodies_are_one_function_again():
    graph = functional(lambda x=floats(3), p=FLAG, q=FLAG: choose(q, choose(p, x, tf.sin, tf.exp)[0], tf.sin, tf.exp))
    first, second = (node for node in graph.node if node.op == "StatelessIf")
    for branch in ("then_branch", "else_branch"):
        second.attr[branch].CopyFrom(first.attr[branch])
    assert ops(check(graph)) == "Exp Sin StatelessIf StatelessIf"


def test_a_tower_of_shared_branches_is_not_copied_without_end():
    graph = functional(lambda x=floats(3), p=FLAG: tf.cond(p, lambda: tf.cond(p, lambda: x, lambda: -x), lambda: -x))
    (top,) = (node for node in graph.node if node.op == "StatelessIf")
    (level,) = (f for f in graph.library.function if f.signature.name == top.attr["then_branch"].func.name)
    for depth in range(30):
        below, level = level, graph.library.function.add()
        level.CopyFrom(below)
        level.signature.name = f"level{depth}"
        (inner,) = (node for node in level.node_def if node.op == "StatelessIf")
        inner.input[1:] = [arg.name for arg in level.signature.input_arg]
        inner.attr["Tin"].CopyFrom(top.attr["Tin"])
        inner.attr["then_branch"].func.name = inner.attr["else_branch"].func.name = below.signature.name
    top.attr["then_branch"].func.name = level.signature.name
    assert counts(graphfold.optimize(graph, only=["unused-function"], outputs=["y"]))["StatelessIf"] == 32


@pytest.mark.parametrize(
    ("name", "op"),
    [("decided-if", "StatelessIf"), ("short-while", "StatelessWhile"), ("inline-call", "PartitionedCall")],
)
def test_rules_answer_to_their_other_names(name, op):
    def graph(x=floats(3)):
        once = tf.while_loop(lambda i, _: i < 1, lambda i, a: (i + 1, tf.sin(a)), [0, x])[1]
        return choose(True, once, tf.sin, tf.exp)[0] + tf.function(tf.tanh)(x)

    assert counts(check(functional(graph), skip=[name]))[op] == 1
    assert counts(check(functional(graph), only=[name]))[op] == 0
