"""Symbolic sizes agree with plain integers, whatever the symbols stand for."""

import functools
import math
import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphfold.ir import dims

BINARY = {
    "add": (operator.add, operator.add),
    "sub": (operator.sub, operator.sub),
    "mul": (operator.mul, operator.mul),
    "min": (dims.minimum, min),
    "max": (dims.maximum, max),
    "equal": (dims.equal, lambda a, b: int(a == b)),
    "less": (dims.less, lambda a, b: int(a < b)),
}
BY_CONSTANT = {"div": (dims.floor_div, operator.floordiv), "mod": (dims.floor_mod, operator.mod)}
FUNCTIONS = {name: plain for name, (_, plain) in BINARY.items()} | {
    "floordiv": operator.floordiv,
    "product": operator.mul,
}

trees = st.recursive(
    st.integers(-4, 9) | st.sampled_from("ab"),
    lambda inner: (
        st.tuples(st.sampled_from(list(BINARY)), inner, inner)
        | st.tuples(st.sampled_from(list(BY_CONSTANT)), inner, st.integers(1, 8))
    ),
    max_leaves=8,
)


def compute(tree, leaves, side):
    if not isinstance(tree, tuple):
        return leaves.get(tree, tree)
    name, a, b = tree
    return (BINARY | BY_CONSTANT)[name][side](compute(a, leaves, side), compute(b, leaves, side))


def substitute(size, numbers):
    if isinstance(size, int):
        return size
    if size.function:
        return (
            numbers[size.label]
            if size.label
            else FUNCTIONS[size.function](*(substitute(x, numbers) for x in size.args))
        )
    terms = size.terms.items()
    return sum(c * math.prod(substitute(size.space.atoms[n], numbers) for n in monomial) for monomial, c in terms)


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(trees, st.integers(0, 12), st.integers(0, 12))
def test_an_expression_has_the_value_and_the_bounds_of_its_arithmetic(tree, a, b):
    space, numbers = dims.Space(), {"a": a, "b": b}
    size = compute(tree, {name: space.dim(name) for name in numbers}, 0)
    expected = compute(tree, numbers, 1)
    low, high = dims.bounds(size)
    assert low <= substitute(size, numbers) == expected <= high


def test_equal_polynomials_are_one_object():
    space = dims.Space()
    a, b = space.dim(), space.dim()
    assert (a + b) * (a - b) is a * a - b * b
    assert dims.floor_div(a * b * 6, b * 2) is a * 3


def test_either_side_of_a_broadcast_may_be_one():
    space = dims.Space()
    a, b = space.dim(), space.dim()
    assert dims.broadcast(a, b) not in (a, b)
    assert dims.broadcast(dims.broadcast(a, b), a) is dims.broadcast(b, a)


@pytest.mark.parametrize("step", [operator.add, operator.mul, dims.broadcast])
def test_an_expression_of_many_sizes_stays_short(step):
    space = dims.Space()
    sizes = [space.dim() for _ in range(300)]
    total = functools.reduce(step, sizes)
    assert max(len(total.terms), len(total.args), *map(len, total.terms)) <= 64
    assert total == functools.reduce(step, sizes)
    assert dims.at_least(total, 0)
