import pytest

import graphfold

tf = pytest.importorskip("tensorflow")
from support.graphdef import FLAG, build, check, floats, ints, weights  # noqa: E402

TOKENS, IMAGE = floats(None, None, 32), floats(None, 32, 32, 16)


def left(function, **arguments):
    graph = build(function)
    reports = [graphfold.inspect(each, outputs=["y"]) for each in (check(graph, **arguments), graph)]
    return reports[0].before.multiply_adds / reports[1].before.multiply_adds


def dense(x):
    return tf.nn.softmax(tf.nn.bias_add(tf.tensordot(x, weights(32, 32), 1), weights(32))) + x


def convolved(x, seed=0):
    return tf.nn.relu(tf.nn.conv2d(x, weights(3, 3, 16, 16, seed=seed) / 12, 1, "SAME"))


@pytest.mark.parametrize(
    "function",
    [
        lambda x=TOKENS: dense(x)[:, 0],
        lambda x=TOKENS: dense(x)[:, -1],
        lambda x=TOKENS: tf.squeeze(dense(x)[:, 0:1, :], 1),
        lambda x=TOKENS: tf.gather(dense(x), tf.shape(x)[1] - 1, axis=1),
        lambda x=TOKENS, ids=ints(None, None): tf.gather(dense(x), tf.argmax(ids, 1), batch_dims=1),
    ],
)
def test_one_token_alone_is_computed(function):
    assert left(function) == 1 / 128


def test_an_empty_sequence_stays_empty():
    assert left(lambda x=TOKENS: (tf.tanh(x) @ weights(32, 32))[:, -1:], sizes=(3, 1, 0)) == 1 / 128


@pytest.mark.parametrize(
    ("function", "share"),
    [
        (lambda x=IMAGE: convolved(convolved(x), 1)[:, 10:14, 10:14], 0.03),
        (lambda x=IMAGE: convolved(x)[..., :4], 0.25),
        (lambda x=IMAGE: tf.nn.max_pool2d(convolved(x), 1, 2, "VALID"), 0.25),
        (lambda x=IMAGE: tf.nn.conv2d(convolved(x), weights(1, 1, 16, 16), 2, "SAME"), 0.28),
    ],
)
def test_a_part_of_an_image(function, share):
    assert left(function) <= share


def test_a_position_that_only_a_branch_reads_need_not_exist():
    def function(x=TOKENS, p=FLAG):
        whole = dense(x)
        return tf.cond(p, lambda: whole[:, 2], lambda: tf.reduce_sum(whole[:, :1], 1))

    check(function, feeds=[{"p": False}], sizes=(1,))
