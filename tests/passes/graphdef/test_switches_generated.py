"""Random programs of nested conditionals, loops, calls and effects, run before and after."""

import os
import random

import numpy as np
import pytest
from tensorflow.python.grappler import tf_optimizer

import graphfold
from graphfold.rewrite.edit import Edit
from support.compare import assert_same
from support.graphdef import FLAG, build, check, floats, ints, make_feeds, outputs_of, raw, run, tf, weights

COUNT = int(os.environ.get("GRAPHFOLD_PROGRAMS", "3"))
CALLS_THAT_NEED_CONTROLS = [212, 218, 262]


class Program:
    """Every value is a 2x2 matrix. Effects add to a counter, whose final value is an output."""

    def __init__(self, seed, functional):
        self.rng = random.Random(seed)
        self.functional = functional
        self.has_effects = self.rng.random() < 0.5

    def __call__(self, x=floats(2, 2), p=FLAG, q=FLAG, n=ints()):
        self.flags, self.count = [p, q], n
        self.counter = raw.VarHandleOp(dtype=tf.int32, shape=[], shared_name="counter")
        if self.has_effects:
            with tf.control_dependencies([raw.AssignVariableOp(resource=self.counter, value=0)]):
                self.counter = tf.identity(self.counter)
        results = self.block([x, self.constant()], depth=0, size=2)
        if self.has_effects:
            with tf.control_dependencies(results):
                results.append(raw.ReadVariableOp(resource=self.counter, dtype=tf.int32))
        return results

    def constant(self):
        return tf.constant(weights(2, 2, seed=self.rng.randrange(2)))

    def block(self, values, depth, size):
        """Its results wait for all of it: TensorFlow leaves open whether other effects happen."""
        values, given = list(values), len(values)
        for _ in range(self.rng.randint(0 if depth else 2, 4)):
            steps = [self.arithmetic] * 3 + [self.ordered] + [self.conditional, self.loop, self.call] * (depth < 3)
            values += self.rng.choice(steps)(values, depth)
        results = [self.rng.choice(values[-3:]) for _ in range(size)]
        if not self.has_effects:
            return results
        with tf.control_dependencies([tf.identity(value) for value in values[given:]]):
            return [tf.identity(result) for result in results]

    def arithmetic(self, values, depth):
        a, b = self.rng.choice(values), self.rng.choice(values)
        choices = [
            lambda: tf.tanh(a),
            lambda: a + b,
            lambda: tf.identity(a),
            lambda: a * 1.0,
            lambda: tf.negative(tf.negative(a)),
            lambda: tf.transpose(tf.transpose(a) + tf.transpose(b)),
            lambda: tf.transpose(a),
            lambda: tf.sin(self.constant()),
            lambda: tf.matmul(a, self.constant()) * 0.5,
            lambda: tf.reshape(tf.reshape(a, [-1]), raw.Shape(input=b)),
            lambda: tf.fill(raw.Shape(input=a), 2.0),
            lambda: tf.where_v2(True, a, b),
            lambda: tf.identity_n([a, b])[0],
        ]
        return [self.rng.choice(choices)()]

    def ordered(self, values, depth):
        before = self.rng.choice(values)
        if self.has_effects:
            with tf.control_dependencies([tf.identity(before)]):
                before = raw.AssignAddVariableOp(resource=self.counter, value=self.rng.randrange(1, 1000))
        elif self.rng.random() < 0.3:
            before = raw.Assert(condition=tf.reduce_max(before) < 1e30, data=[before])
        with tf.control_dependencies([tf.group(before)]):
            return [tf.identity(self.rng.choice([self.rng.choice(values), self.constant()]))]

    def predicate(self, values):
        choices = [
            lambda: self.rng.choice(self.flags),
            lambda: self.rng.choice(self.flags),
            lambda: tf.logical_not(self.rng.choice(self.flags)),
            lambda: tf.less(tf.constant(self.rng.random()), 0.5),
            lambda: tf.equal(raw.Size(input=self.rng.choice(values)), self.rng.choice([3, 4])),
            lambda: tf.reduce_sum(self.rng.choice(values)) > 0.123,
        ]
        return self.rng.choice(choices)()

    def conditional(self, values, depth):
        size = self.rng.randint(1, 2)

        def branch():
            return self.block(values, depth + 1, size)

        return tf.cond(self.predicate(values), branch, branch, strict=True)

    def loop(self, values, depth):
        limit = self.rng.choice([0, 1, 2, self.count, self.count])

        def body(i, j, *state):
            results = self.block([*values, *state], depth + 1, len(state))
            with tf.control_dependencies(results if self.has_effects else []):
                i += 1
            return [i, j + 1, *(self.rng.choice([old, new, new]) for old, new in zip(state, results, strict=True))]

        state = [0, 0, self.rng.choice(values), self.rng.choice(values)]
        shapes = [tf.TensorShape([])] * 2 + [tf.TensorShape(None)] * 2
        _, j, a, b = tf.while_loop(lambda i, *_: i < limit, body, state, shapes)
        return [a, b + tf.cast(j, tf.float32)]

    def call(self, values, depth):
        if not self.functional:
            return self.conditional(values, depth)
        return tf.function(lambda a: self.block([*values, a], depth + 1, 2), autograph=False)(self.rng.choice(values))


def generate(seed, form):
    """With Switch and Merge nodes, with functions, or with functions lowered as freezing does it."""
    graph = build(Program(seed, form != "switches"), functional=form != "switches")
    if form != "lowered":
        return graph
    with tf.Graph().as_default() as imported:
        tf.import_graph_def(graph, name="")
        meta_graph = tf.train.export_meta_graph(graph=imported)
    meta_graph.collection_def["train_op"].node_list.value.extend(outputs_of(graph))
    config = tf.ConfigProto()
    config.graph_options.rewrite_options.optimizers.append("function")
    config.graph_options.rewrite_options.min_graph_nodes = -1
    return tf_optimizer.OptimizeGraph(config, meta_graph)


@pytest.mark.parametrize("form", ["switches", "functions", "lowered"])
@pytest.mark.parametrize("seed", [*range(COUNT), *CALLS_THAT_NEED_CONTROLS])
def test_random_program(seed, form):
    check(generate(seed, form), feeds=[{"n": np.int32(0)}, {"n": np.int32(2)}])


@pytest.mark.parametrize("form", ["switches", "functions"])
@pytest.mark.parametrize("seed", range(COUNT))
def test_a_change_that_is_undone_leaves_no_trace(seed, form, monkeypatch):
    graph, dice = generate(seed, form), random.Random(seed)
    with monkeypatch.context() as patch:
        patch.setattr(Edit, "objection", lambda *_, **__: "refused" if dice.random() < 0.3 else None)
        result = graphfold.optimize(graph, outputs=outputs_of(graph))
    feeds = make_feeds(graph, {"n": np.int32(2)}, 1)
    inputs = {node.name for node in result.node if node.op == "Placeholder"}
    found = run(result, outputs_of(graph), [{name: feed[name] for name in inputs} for feed in feeds])
    for expected, actual in zip(run(graph, outputs_of(graph), feeds), found, strict=True):
        for want, got in zip(expected, actual, strict=True):
            assert_same(want, got, "output")
