"""Axis maps: how an op's axes correspond, which is all that the layout solver knows of it."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

type Labels = tuple[int, ...]
"""A name for each axis of one tensor. Axes with the same name correspond, as in an einsum."""
type Order = tuple[int, ...]
"""A permutation of an op's labels. Each tensor then has its axes in the order of their labels."""


class AxisMap(NamedTuple):
    """Labels run from 0 to `rank`, and ascend along every tensor as the op stands now."""

    rank: int
    inputs: Sequence[Labels | None]
    """None, or no entry, for an input that is the same in every order, such as a parameter."""
    outputs: Sequence[Labels | None]
    broadcasts: bool = False
    """Inputs of lower rank align at the last axis, so in another order they need size-1 axes."""
    worked: Labels = ()
    """The axes that the op works along, whose position decides its speed."""
    accepts: Callable[[Order], bool] | None = None
    """Which orders the op can be written in, if not all."""


@cache
def span(rank: int) -> Labels:
    return tuple(range(rank))


def same_axes(rank: int, inputs: int = 1, outputs: int = 1, worked: Iterable[int] = ()) -> AxisMap:
    """The map of an op whose first inputs and whose outputs all have the same axes."""
    labels = span(rank)
    return AxisMap(rank, [labels] * inputs, [labels] * outputs, worked=tuple(worked))


def ends_with(last: Labels) -> Callable[[Order], bool]:
    return lambda order: order[-len(last) :] == last


def ends_with_any_order_of(last: Labels) -> Callable[[Order], bool]:
    return lambda order: set(order[-len(last) :]) == set(last)


def without(rank: int, dropped: Iterable[int]) -> Labels:
    gone = set(dropped)
    return tuple(axis for axis in range(rank) if axis not in gone)


def moved(axes: Iterable[int], order: Order) -> list[int]:
    """Where these axes, which may count from the end, are in the new order."""
    return [order.index(axis % len(order)) for axis in axes]


def permute[T](items: Sequence[T], perm: Sequence[int]) -> tuple[T, ...]:
    return tuple([items[axis] for axis in perm])


def inverse(perm: Sequence[int]) -> Order:
    return tuple([perm.index(axis) for axis in range(len(perm))])


def is_identity(perm: Sequence[int]) -> bool:
    return tuple(perm) == span(len(perm))


def keeps_elements(perm: Sequence[int], shape: Sequence[object]) -> bool:
    """Whether a tensor of this shape has its elements in the same order once it is transposed."""
    long = [axis for axis in perm if shape[axis] != 1]
    return long == sorted(long)
