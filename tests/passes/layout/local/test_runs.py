import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphfold.passes.layout.local.shuffle import Shuffle
from support.onnx import assert_stays, check, counts, ops, parse, weights


def run(source, *steps, opset=18):
    """Lists are Reshape targets, tuples are perms, and strings are unary ops."""
    lines, targets, rank = [], {}, source.count(",") + 1
    for index, step in enumerate(steps):
        if isinstance(step, list):
            lines.append(f"v{index + 1} = Reshape (v{index}, target{index})")
            targets[f"target{index}"], rank = step, len(step)
        else:
            op = step if isinstance(step, str) else f"Transpose <perm={list(step)}>"
            lines.append(f"v{index + 1} = {op} (v{index})")
    result = f"float[{','.join('?' * rank)}] y"
    return parse(
        f"g (float[{source}] v0) => ({result}) {{ {' '.join(lines)} y = Trilu (v{len(steps)}) }}", opset, **targets
    )


def test_heads_that_are_transposed_twice():
    model = run("N,5,12", [0, 5, 3, 4], (0, 2, 1, 3), [-1, 5, 4], (0, 2, 1), [-1, 3, 4, 5])
    assert ops(check(model)) == "Reshape Transpose Trilu"


def test_a_window_partition_and_its_reverse_cancel():
    there, back = [[-1, 2, 3, 2, 3, 4], (0, 1, 3, 2, 4, 5), [-1, 9, 4]], [[-1, 2, 2, 3, 3, 4], (0, 1, 3, 2, 4, 5)]
    assert ops(check(run("N,6,6,4", *there, "Relu", *back, [-1, 6, 6, 4]))) == "Relu Trilu"


def test_a_blocked_layout_is_packed_and_unpacked_for_nothing():
    pack, unpack = [[0, 2, 4, 3, 5], (0, 1, 3, 4, 2), [0, 2, 3, 20]], [[0, 2, 3, 5, 4], (0, 1, 4, 2, 3), [0, 8, 3, 5]]
    assert ops(check(run("N,8,3,5", *pack, "Tanh", *unpack))) == "Tanh Trilu"


def test_two_channel_shuffles_are_one():
    shuffle = [[0, 2, 4, 3], (0, 2, 1, 3), [0, 8, 3]]
    assert ops(check(run("N,8,3", *shuffle, *shuffle))) == "Reshape Reshape Transpose Trilu"


def test_factors_that_do_not_line_up_stay():
    assert_stays(run("2,3,5", (1, 0, 2), [2, 3, 5], (1, 0, 2)))


@pytest.mark.parametrize(
    ("source", "steps", "op"),
    [
        ("N,8,3,5", [[0, 2, 2, 2, 3, 5], (0, 1, 4, 2, 5, 3), [0, 2, 6, 10]], "DepthToSpace"),
        ("N,8,3,5", [[0, 2, 2, 2, 3, 5], (0, 3, 4, 1, 5, 2), [0, 2, 6, 10]], "DepthToSpace"),
        ("N,3,4,6", [[0, 3, 2, 2, 3, 2], (0, 3, 5, 1, 2, 4), [0, 12, 2, 3]], "SpaceToDepth"),
    ],
)
def test_pixel_shuffles(source, steps, op):
    assert ops(check(run(source, *steps))) == f"{op} Trilu"


@pytest.mark.parametrize(
    ("source", "steps"),
    [
        ("N,8,3,5", [[0, 2, 2, 2, 3, 5], (0, 1, 4, 3, 5, 2), [0, 2, 6, 10]]),  # Rows and columns of a block swapped.
        ("N,3,4,6", [[0, 3, 2, 2, 3, 2], (0, 1, 3, 5, 2, 4), [0, 12, 2, 3]]),  # SpaceToDepth has one channel order.
    ],
)
def test_near_pixel_shuffles_stay(source, steps):
    assert counts(check(run(source, *steps)))["Transpose"] == 1


@st.composite
def shuffles(draw):
    shape, rest = [], 48
    while rest > 1:
        shape.append(draw(st.sampled_from([size for size in range(2, rest + 1) if rest % size == 0])))
        rest //= shape[-1]
    return tuple(shape), tuple(draw(st.permutations(range(len(shape)))))


@given(shuffles(), shuffles())
def test_shuffles_compose_as_numpy_does(first, second):
    both = Shuffle.of(*first).then(Shuffle.of(*second))
    if both is not None:
        elements = np.arange(math.prod(first[0]))
        expected = elements.reshape(first[0]).transpose(first[1]).reshape(second[0]).transpose(second[1])
        found = elements.reshape(both.factors).transpose(both.perm) if both.moves else elements
        assert found.ravel().tolist() == expected.ravel().tolist()


def around_a_layer(source, before, after, **constants):
    steps = f"{before}  m = MatMul (r, w)  n = Add (k, m)  {after}"
    return parse(f"g (float[{source}] x) => (float[?,?,?,?] y) {{ {steps} }}", **constants)


WINDOWS = "a = Reshape (x, s)  b = Transpose <perm=[0,1,3,2,4,5]> (a)  r = Reshape (b, rows)"
HEADS = "h = Reshape (n, heads)  y = Transpose <perm=[0,2,1,3]> (h)"
SPLIT = {"s": [0, 2, 3, 2, 3, 4], "heads": [0, 9, 2, 3], "k": weights(6)}


def test_a_window_partition_joins_the_split_into_heads():
    model = around_a_layer("N,6,6,4", WINDOWS, HEADS, **SPLIT, rows=[-1, 9, 4], w=weights(4, 6))
    assert ops(check(model)) == "Add MatMul Reshape Reshape Transpose"


def test_merging_heads_joins_the_reverse_of_a_window_partition():
    before = "t = Transpose <perm=[0,2,1,3]> (x)  r = Reshape (t, rows)"
    after = "a = Reshape (n, s)  b = Transpose <perm=[0,1,3,2,4,5]> (a)  y = Reshape (b, image)"
    shapes = {"rows": [0, 9, 4], "s": [-1, 2, 2, 3, 3, 6], "image": [-1, 6, 6, 6]}
    assert (
        counts(check(around_a_layer("8,2,9,2", before, after, **shapes, w=weights(4, 6), k=weights(6))))["Transpose"]
        == 1
    )


def test_transposes_that_both_take_rows_apart_stay():
    before = "t = Transpose <perm=[0,2,1,3]> (x)  r = Reshape (t, rows)"
    model = around_a_layer("N,2,9,2", before, HEADS, **SPLIT, rows=[0, 9, 4], w=weights(4, 6))
    assert counts(check(model))["Transpose"] == 2
