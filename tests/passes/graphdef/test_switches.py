"""Conditionals of Switch and Merge nodes, and control edges."""

import numpy as np
import pytest
from tensorflow.python.ops import gen_control_flow_ops

import graphfold
from graphfold import formats
from graphfold.formats.document import Request
from graphfold.passes.graphdef.switches.hints import savings
from support.graphdef import FLAG, build, check, counts, floats, ints, ops, raw, run, tf, weights


def switch(x, p):
    return raw.Switch(data=x, pred=p)


def merge(*inputs):
    return raw.Merge(inputs=list(inputs))


def after(controls, make):
    with tf.control_dependencies(controls):
        return make()


def controls(graph):
    by_name = {node.name: node for node in graph.node}
    return sorted((node.op, by_name[name[1:]].op) for node in graph.node for name in node.input if name[0] == "^")


@pytest.mark.parametrize(("holds", "left"), [(True, "Tanh"), (False, "Exp")])
def test_a_constant_predicate_leaves_one_branch(holds, left):
    assert ops(check(lambda x=floats(3): tf.cond(tf.constant(holds), lambda: tf.tanh(x), lambda: tf.exp(x)))) == left


def test_a_predicate_may_follow_from_shapes_or_be_bound():
    def graph(x=floats(None, 3), p=FLAG):
        y = tf.cond(tf.shape(x)[1] > 2, lambda: tf.tanh(x), lambda: tf.exp(x))
        return tf.cond(p, lambda: tf.sin(y), lambda: tf.cos(y))

    assert ops(check(graph, bind={"p": False})) == "Cos Tanh"


@pytest.mark.parametrize(("number", "left"), [(-0.0, "Exp"), (0.0, "Exp"), (0.5, "Tanh"), (float("nan"), "Tanh")])
def test_a_numeric_predicate_is_true_unless_it_is_zero(number, left):
    graph = build(lambda x=floats(3): tf.cond(tf.constant(True, name="p"), lambda: tf.tanh(x), lambda: tf.exp(x)))
    node = next(node for node in graph.node if node.name == "p")
    node.attr["dtype"].type = tf.float32.as_datatype_enum
    node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(np.float32(number)))
    assert ops(graphfold.optimize(graph, outputs=["y"])) == left


def test_an_enclosing_switch_decides_an_inner_one():
    def graph(x=floats(3), p=FLAG):
        negated = tf.logical_not(p)
        return tf.cond(p, lambda: tf.cond(negated, lambda: tf.exp(x), lambda: tf.tanh(x)), lambda: tf.sin(x))

    assert ops(check(graph)) == "Merge Sin Switch Tanh"


def test_another_predicate_decides_nothing():
    def graph(x=floats(3), p=FLAG, q=FLAG):
        return tf.cond(p, lambda: tf.cond(q, lambda: tf.exp(x), lambda: tf.tanh(x)), lambda: tf.sin(x))

    assert counts(check(graph))["Merge"] == 2


@pytest.mark.parametrize("dead_at", [0, 1, 2])
def test_merge_keeps_counting_in_its_original_list(dead_at):
    def graph(x=floats(3), p=FLAG):
        inputs = [tf.tanh(side) for side in switch(x, p)]
        inputs.insert(dead_at, tf.exp(switch(x, True)[0]))
        return merge(*inputs)

    assert not counts(check(graph))["Exp"]


def test_the_index_of_the_only_live_input_is_a_constant():
    def graph(x=floats(3)):
        false, true = switch(x, True)
        return merge(tf.exp(false), tf.tanh(true))

    assert ops(check(graph)) == "Tanh"


@pytest.mark.parametrize(("index", "left"), [(1, "Tanh"), (7, "Sin"), (-1, "Sin")])
def test_an_n_way_switch_takes_its_last_output_out_of_range(index, left):
    def graph(x=floats(3)):
        attrs = {"T": tf.AttrValue(type=tf.float32.as_datatype_enum), "num_outs": tf.AttrValue(i=3)}
        a, b, c = x.graph.create_op("_SwitchN", [x, tf.constant(index)], name="ways", attrs=attrs).outputs
        return merge(tf.exp(a), tf.tanh(b), tf.sin(c))[0]

    assert ops(check(graph)) == left


def test_deadness_follows_control_edges_but_not_the_one_from_a_switch():
    def graph(x=floats(3)):
        false, true = switch(x, True)
        dead = after([tf.group(tf.identity(false))], lambda: tf.exp(x))
        return merge(dead, tf.tanh(true))[0], after([false.op], lambda: tf.sin(x))

    assert ops(check(graph)) == "Sin Tanh"


def test_a_merge_ignores_a_control_that_may_be_dead():
    def graph(x=floats(3), p=FLAG):
        return after([raw.Assert(condition=x[0] < 50, data=[switch(x, p)[1]])], lambda: merge(x)[0])

    assert counts(check(graph))["Merge"] == 1


def test_a_control_trigger_is_never_dead():
    def graph(x=floats(3)):
        trigger = after([tf.identity(switch(x, True)[0])], gen_control_flow_ops.control_trigger)
        return after([trigger], lambda: tf.tanh(x))

    assert counts(check(graph))["Tanh"] == 1


def test_an_output_that_is_always_dead_stays_an_error():
    graph = build(lambda x=floats(3): [tf.tanh(side) for side in switch(x, True)])
    result = graphfold.optimize(graph, outputs=["y", "y1"])
    run(result, ["y1"], [{"x": weights(3)}])
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(result, ["y"], [{"x": weights(3)}])


def test_constants_fold_under_their_gates():
    def graph(p=FLAG):
        false, true = switch(tf.constant([4.0, 9.0]), p)
        return merge(-false, tf.sqrt(true))[0]

    assert ops(check(graph)) == "Identity Identity Merge Switch"


def test_the_gate_of_a_constant_predicate_passes_to_the_data():
    def graph(x=floats(3), p=FLAG):
        false, true = switch(x, p)
        gated = after([tf.identity(true)], lambda: tf.constant(True))
        return merge(tf.exp(false), tf.tanh(switch(tf.sin(x), gated)[1]))[0]

    assert counts(check(graph))["Switch"] == 1


def test_a_rewritten_node_stays_in_its_branch():
    def graph(x=floats(None, 1), p=FLAG):
        false, true = switch(p, p)
        row = after([tf.identity(true)], lambda: tf.reshape(tf.reshape(x, [-1]), [3]))
        return merge(after([tf.identity(false)], lambda: tf.zeros(3)), row)[0]

    result = check(graph, sizes=[3])
    check(graph, sizes=[1], feeds=[{"p": False}])
    assert counts(result)["Reshape"] == 1


def test_a_gate_is_never_taken_from_inside_a_conditional_that_is_over():
    def graph(x=floats(3), p=FLAG, n=ints()):
        checked = after([raw.Assert(condition=x[0] < 50, data=[x])], lambda: tf.identity(x))

        def looped():
            return tf.while_loop(lambda i, _: i < n, lambda i, a: (i + 1, tf.tanh(a)), [0, checked])[1]

        merged = tf.cond(p, looped, lambda: tf.zeros(3) + after([checked], lambda: tf.ones(3)))
        return after([merged], lambda: tf.sin(x)), merged

    assert ("Sin", "Assert") in controls(result := check(graph)) or ("Sin", "Merge") in controls(result)


def test_the_copy_that_gates_an_input_of_a_merge_is_not_rewritten_without_end():
    def graph(x=floats(None), p=FLAG):
        false, true = switch(x, p)
        filled = tf.fill(raw.Shape(input=x), 2.0)
        return merge(false, after([tf.identity(true)], lambda: tf.identity(filled)))[0]

    assert counts(check(graph))["Fill"] == 1


def test_weights_need_no_switch_of_their_own():
    def graph(x=floats(2, 3), p=FLAG):
        first, second = tf.constant(weights(3, 4)), tf.constant(weights(4, 3))
        return tf.cond(p, lambda: tf.tanh(x @ first) @ second, lambda: -x)

    assert ops(check(graph)) == "MatMul MatMul Merge Neg Switch Tanh"


def test_a_conditional_that_gives_the_same_either_way_goes():
    def graph(x=floats(3), p=FLAG):
        return tf.tanh(tf.cond(p, lambda: x * 1.0, lambda: x)), tf.cond(p, lambda: 2.0, lambda: 2.0)

    assert ops(check(graph)) == "Tanh"


def test_equal_nodes_on_different_sides_stay_apart():
    def graph(x=floats(3), p=FLAG):
        return merge(*(after([tf.identity(side)], lambda: tf.tanh(x)) for side in switch(p, p)))

    assert counts(check(graph))["Tanh"] == 2


def test_control_edges_from_pure_nodes_go_with_their_carriers():
    def graph(x=floats(3)):
        gate = tf.group(tf.exp(x), tf.identity(x), tf.constant(1))
        return after([gate], lambda: tf.tanh(tf.identity_n([x, tf.sin(x)])[0]))

    result = check(graph)
    assert (ops(result), controls(result)) == ("Tanh", [])


def test_a_check_survives_the_folding_of_what_it_guards():
    def graph(x=floats(3)):
        guard = raw.Assert(condition=tf.reduce_all(x < 50), data=[x])
        return after([tf.group(guard)], lambda: tf.tanh(x + tf.sqrt(4.0)))

    result = check(graph)
    assert controls(result) == [("AddV2", "Assert")]
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(result, ["y"], [{"x": np.float32([99, 0, 0])}])


def test_an_effect_stays_when_its_value_is_no_longer_needed():
    def graph(x=floats(3)):
        count = raw.VariableV2(shape=[3], dtype=tf.float32)
        chosen = tf.where_v2(True, x, tf.ensure_shape(raw.Assign(ref=count, value=x * 2), [3]))
        return after([chosen], lambda: count + 1)

    assert counts(check(graph))["Assign"] == 1


def test_reads_of_a_variable_keep_their_place_among_its_updates():
    def graph(x=floats(3)):
        state = raw.Assign(ref=raw.VariableV2(shape=[3], dtype=tf.float32), value=x)
        old = tf.identity(state) * 1.0
        updated = after([old], lambda: raw.AssignAdd(ref=state, value=tf.sqrt([1.0, 4.0, 9.0])))
        return after([updated], lambda: (old - 0.5, state * 1.0))

    assert not counts(check(graph))["Sqrt"]


def test_a_decided_ref_switch_hands_on_the_reference():
    def graph(x=floats(3)):
        state = raw.Assign(ref=raw.VariableV2(shape=[3], dtype=tf.float32), value=x)
        false, true = raw.RefSwitch(data=state, pred=True)
        updated = merge(raw.AssignSub(ref=false, value=x), raw.AssignAdd(ref=true, value=x))[0]
        return after([updated], lambda: state * 3.0)

    left = counts(check(graph))
    assert (left["RefSwitch"], left["AssignSub"], left["AssignAdd"]) == (0, 0, 1)


def test_a_default_that_is_fed_over_does_not_run():
    def graph(n=ints()):
        failing = after([raw.Assert(condition=n < 0, data=[n])], lambda: tf.zeros([2, 3]))
        x = tf.placeholder_with_default(failing, [2, 3], "x")
        return tf.shape(x)

    check(graph, feeds=[{"x": weights(2, 3)}])


def test_a_kept_switch_stays_and_still_gates():
    def graph(x=floats(3)):
        false, true = raw.Switch(data=x, pred=True, name="stay")
        return merge(tf.exp(false), tf.negative(tf.negative(true)))[0]

    assert counts(check(graph, keep=["stay"]))["Switch"] == 1


def test_savings_are_what_binding_removes():
    graph = build(lambda x=floats(3), p=FLAG: tf.cond(p, lambda: tf.tanh(tf.exp(x)), lambda: tf.sin(x)))
    graph = graphfold.optimize(graph, outputs=["y"])
    ((predicate, *removed),) = savings(formats.from_message(graph, Request()).model.graph)
    left = [counts(graphfold.optimize(graph, bind={"p": holds})).total() for holds in (False, True)]
    assert (predicate.name, removed) == ("p", [counts(graph).total() - count for count in left])


@pytest.mark.parametrize("link", ["copy", "sum"])
def test_a_long_chain_of_checks_is_waited_for_with_few_edges(link):
    def graph(x=floats(2)):
        y, results = x, []
        for index in range(300):
            checked = raw.CheckNumerics(tensor=x, message=str(index))
            with tf.control_dependencies([checked] if link == "copy" else []):
                y = tf.identity(y) if link == "copy" else y - checked
            with tf.control_dependencies([y]):
                results += [tf.sin(x + index)] if index % 50 == 49 else []
        return results

    result = check(graph)
    assert counts(result)["CheckNumerics"] == 300
    assert max(len(node.input) for node in result.node) <= 130
