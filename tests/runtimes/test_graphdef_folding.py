import numpy as np

import graphfold
from support.graphdef import build, check, counts, raw, tf, weights


def test_ops_without_a_kernel_fold_in_tensorflow():
    def model():
        values, positions = tf.math.top_k(tf.math.lgamma(weights(2, 5)), 2)
        return values, positions, tf.strings.join(["a", "b\0"])

    assert set(counts(check(model))) <= {"Identity"}


def test_a_node_that_fails_does_not_hold_up_the_others():
    graph = build(lambda: (raw.MatrixInverse(input=np.zeros((2, 2))), tf.math.lgamma(weights(3))))
    left = counts(graphfold.optimize(graph, outputs=["y", "y1"]))
    assert (left["MatrixInverse"], left["Lgamma"]) == (1, 0)
