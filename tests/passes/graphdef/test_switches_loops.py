"""Loops of Enter, Merge, Switch and Exit nodes, and the functions of If, Case, While and calls."""

import numpy as np
import pytest
from tensorflow.python.framework import function as legacy

import graphfold
from support.graphdef import FLAG, build, check, counts, floats, ints, ops, raw, tf, weights

TRIPS = [{"n": np.int32(count)} for count in (0, 1, 3)]


def repeat(n, step, *state):
    return tf.while_loop(lambda i, *_: i < n, lambda i, *rest: (i + 1, *tf.nest.flatten(step(*rest))), [0, *state])[1:]


@pytest.mark.parametrize("functional", [False, True])
@pytest.mark.parametrize(("trips", "left"), [(0, "Exp"), (1, "Exp Tanh")])
def test_a_short_loop_is_its_body(trips, left, functional):
    graph = build(lambda x=floats(3): tf.exp(repeat(trips, tf.tanh, x)[0]), functional=functional)
    result = check(graph)
    assert (ops(result), len(result.library.function)) == (left, 0)


@pytest.mark.parametrize(("functional", "op"), [(False, "LoopCond"), (True, "StatelessWhile")])
def test_a_loop_of_two_trips_stays(functional, op):
    assert counts(check(build(lambda x=floats(3): repeat(2, tf.tanh, x), functional=functional)))[op] == 1


def test_a_short_loop_inside_a_loop_and_a_branch():
    def graph(x=floats(3), n=ints(), p=FLAG):
        return tf.cond(p, lambda: repeat(n, lambda a: repeat(1, lambda b: tf.tanh(b) + 1, a), x)[0], lambda: -x)

    assert counts(check(graph, feeds=TRIPS))["LoopCond"] == 1


def test_a_loop_in_a_dead_branch_goes():
    def graph(x=floats(3), n=ints()):
        return tf.cond(tf.constant(False), lambda: repeat(n, tf.exp, x)[0], lambda: tf.tanh(x))

    assert ops(check(graph)) == "Tanh"


def test_a_decided_conditional_in_a_loop_goes():
    def graph(x=floats(3), n=ints()):
        holds = tf.constant(True)
        return repeat(n, lambda a: tf.cond(holds, lambda: tf.tanh(a), lambda: tf.exp(a)), x)

    left = counts(check(graph, feeds=TRIPS))
    assert (left["Exp"], left["Switch"]) == (0, 2)


def test_constants_fold_in_a_loop_which_still_ends():
    def graph(x=floats(2), n=ints()):
        outer = tf.constant([4.0, 9.0])
        return repeat(n, lambda a, _: (a + tf.sqrt(outer), -outer), x, x)

    left = counts(check(graph, feeds=TRIPS))
    assert (left["Sqrt"], left["Neg"], left["Enter"]) == (0, 0, 4)


def test_a_node_that_fails_outside_the_body_stays_in_it():
    def graph(x=floats(None, 2), n=ints()):
        return repeat(n, lambda a: a + tf.reshape(tf.reshape(x, [-1]), [2]), tf.zeros(2))

    empty = {"n": np.int32(0), "x": np.zeros((0, 2), np.float32)}
    assert counts(check(graph, feeds=[empty, {"n": np.int32(2)}], sizes=[1]))["Reshape"] == 1


def test_an_unchanged_variable_becomes_a_constant_of_the_loop():
    def graph(x=floats(3), w=floats(3), n=ints()):
        return [tf.sin(value) for value in repeat(n, lambda a, b: (tf.tanh(a * b), b), x, w)]

    assert counts(check(graph, feeds=TRIPS))["Merge"] == 2


@pytest.mark.parametrize(("start", "step", "variables"), [(0, 1, 1), (1, 1, 2), (0, 2, 2)])
def test_equal_counters_are_one(start, step, variables):
    assert counts(check(lambda n=ints(): repeat(n, lambda j: j + step, start), feeds=TRIPS))["Merge"] == variables


@pytest.mark.parametrize(("second", "variables"), [([4.0, 9.0], 2), ([16.0, 25.0], 3)])
def test_variables_that_become_constants_are_one_only_if_those_are(second, variables):
    def graph(x=floats(2), n=ints()):
        return repeat(n, lambda *_: (tf.sqrt([4.0, 9.0]), tf.sqrt(second)), x, x)

    assert counts(check(graph, feeds=TRIPS))["Merge"] == variables


def test_a_tiny_function_is_inlined_past_the_limit_on_copies(monkeypatch):
    monkeypatch.setattr("graphfold.ops.graphdef.functional.Call.spare_nodes", 0)
    sine = tf.function(tf.sin)
    assert ops(check(build(lambda x=floats(2): sine(sine(x)), functional=True))) == "Sin Sin"


def test_sizes_that_a_loop_keeps_are_known_after_it():
    def graph(x=floats(2, 3), n=ints()):
        shapes = [tf.TensorShape([]), tf.TensorShape(None)]
        grown = tf.while_loop(lambda i, _: i < n, lambda i, a: (i + 1, tf.concat([a, a], 0)), [0, x], shapes)[1]
        return tf.shape(grown)[0], tf.shape(grown)[1]

    result = check(graph, feeds=TRIPS)
    assert {node.name: node.op == "Const" for node in result.node if node.name[0] == "y"} == {"y": False, "y1": True}


@pytest.mark.parametrize(
    ("condition", "left"), [(True, "Tanh"), (-0.0, "Exp"), (np.nan, "Tanh"), ([0], "Tanh"), ([], "Exp"), ("", "Exp")]
)
def test_the_truth_of_an_if(condition, left):
    def graph(x=floats(3)):
        then, otherwise = (tf.function(op).get_concrete_function(floats(3)) for op in (tf.tanh, tf.exp))
        return raw.StatelessIf(cond=condition, input=[x], Tout=[tf.float32], then_branch=then, else_branch=otherwise)

    assert ops(check(build(graph, functional=True))) == left


@pytest.mark.parametrize(("index", "left"), [(0, "Exp"), (5, "Sin"), (-1, "Sin")])
def test_case_takes_its_last_branch_out_of_range(index, left):
    def graph(x=floats(3)):
        return tf.switch_case(tf.identity(index), [lambda: tf.exp(x), lambda: tf.tanh(x), lambda: tf.sin(x)])

    assert ops(check(build(graph, functional=True))) == left


def test_the_branches_of_an_undecided_if_are_optimized():
    def graph(x=floats(4), p=FLAG):
        return tf.cond(p, lambda: tf.cast(tf.math.top_k(x, 2).indices, tf.float32), lambda: x[:2] + tf.sqrt(4.0))

    left = counts(check(build(graph, functional=True)))
    assert (left["StatelessIf"], left["Sqrt"], left["Identity"]) == (1, 0, 0)


def test_a_function_of_one_node_learns_the_sizes_and_constants_that_never_change():
    def graph(x=floats(2, 3), n=ints()):
        def body(i, a, steady, growing):
            return (
                i + 1,
                tf.concat([a, a], 0) * tf.sqrt(steady) * tf.cast(raw.Rank(input=a), tf.float32),
                steady,
                -growing,
            )

        shapes = [tf.TensorShape([])] + [tf.TensorShape(None)] * 3
        return tf.while_loop(lambda i, *_: i < n, body, [0, x, 4.0, 4.0], shapes)[1:]

    left = counts(check(build(graph, functional=True), feeds=TRIPS))
    assert (left["Sqrt"], left["Rank"], left["Neg"]) == (0, 0, 1)


def test_a_function_of_two_nodes_is_optimized_for_each():
    def graph(p=FLAG):
        root, same = (tf.function(op).get_concrete_function(floats()) for op in (tf.sqrt, tf.identity))
        return [
            raw.StatelessIf(cond=p, input=[c], Tout=[tf.float32], then_branch=root, else_branch=same)
            for c in (4.0, 9.0)
        ]

    assert counts(check(build(graph, functional=True)))["Sqrt"] == 0


def test_calls_are_inlined_by_either_spelling():
    def graph(x=floats(3)):
        by_name = legacy.Defun(tf.float32, func_name="Twice")(lambda a: tf.sin(a) * tf.sqrt(4.0))
        return tf.function(lambda a: tf.tanh(tf.function(tf.exp)(a)))(by_name(x))

    result = check(build(graph, functional=True))
    assert (ops(result), len(result.library.function)) == ("Exp Mul Sin Tanh", 0)


def test_an_inlined_call_stays_in_its_branch_and_keeps_its_effects():
    def graph(p=FLAG):
        count = raw.VarHandleOp(dtype=tf.int32, shape=[], shared_name="count")

        @tf.function(autograph=False)
        def bump():
            raw.AssignAddVariableOp(resource=count, value=1)
            return tf.constant(7)

        with tf.control_dependencies([raw.AssignVariableOp(resource=count, value=0)]):
            false, true = (tf.identity(side) for side in raw.Switch(data=0, pred=p))
        with tf.control_dependencies([true]):
            seven = bump()
        with tf.control_dependencies([raw.Merge(inputs=[false, seven])[0]]):
            return raw.ReadVariableOp(resource=count, dtype=tf.int32)

    assert not counts(check(build(graph, functional=True)))["StatefulPartitionedCall"]


def test_a_function_that_is_compiled_as_a_unit_stays_a_call():
    graph = build(lambda x=floats(3): tf.function(tf.tanh, jit_compile=True)(x), functional=True)
    assert ops(graphfold.optimize(graph, outputs=["y"])) == "PartitionedCall Tanh"


def test_functions_that_other_ops_name_stay():
    def graph(x=floats(3)):
        tf.function(tf.exp)(x)
        data = tf.data.Dataset.from_tensors(weights(3)).map(lambda a: tf.function(tf.tanh)(a))
        return x + tf.data.experimental.get_single_element(data)

    left = counts(check(build(graph, functional=True)))
    assert (left["Exp"], left["Tanh"]) == (0, 1)


def test_an_op_that_is_respelled_as_it_is_inlined_is_written_as_its_new_op():
    def step(state):
        return raw.BroadcastTo(input=tf.tanh(state), shape=tf.zeros([0], tf.int32))

    assert ops(check(build(lambda x=floats(): tf.exp(repeat(1, step, x)[0])))) == "Exp Fill Tanh"
