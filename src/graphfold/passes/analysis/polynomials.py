"""Reads elementwise arithmetic as a polynomial, so that a pattern matches however it is spelt.

`x * 0.5 * (1 + g)`, `(g + 1) * x / 2` and `0.5 * x + 0.5 * x * g` all expand to the same terms.
A term that cancels stays, with a coefficient of 0: `x - x` is not nothing when x is infinite.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from graphfold.ir.coefficients import numbers
from graphfold.ir.graph import Node, Value
from graphfold.ops.families.elementwise import Add, Div, Mul, Neg, Pow, Reciprocal, Square, Sub
from graphfold.ops.families.fused import SquaredDifference
from graphfold.passes.analysis import rounding
from graphfold.passes.analysis.commuting import data_uses

type Powers = tuple[int, ...]
type Polynomial = dict[Powers, Any]
"""A coefficient, a float or an array, for each product of the variables' powers."""

ARITHMETIC = (Add, Sub, Mul, Div, Neg, Pow, Square, Reciprocal, SquaredDifference)
_TOLERANCE = 4e-6
"""Exporters write constants with six digits or more."""
_MAX_NODES = 10
_MAX_COEFFICIENT = 2.0**16


class Expander:
    def __init__(self, variables: Sequence[Value], *, arrays: bool = False) -> None:
        """The first variable has the full rank. With `arrays`, constants need not be scalars."""
        count = len(variables)
        self.one: Powers = (0,) * count
        self.arrays = arrays
        self.rank = variables[0].rank or 0
        self.known: dict[Value, Polynomial | None] = {
            value: {tuple([int(other == index) for other in range(count)]): 1.0}
            for index, value in enumerate(variables)
        }

    def expand(self, value: Value, depth: int = 6) -> Polynomial | None:
        if value in self.known:
            return self.known[value]
        if value.tensor is not None:
            return self._constant(value)
        node = value.producer
        if not depth or not isinstance(node, ARITHMETIC) or len(node.inputs) > 2:
            return None
        operands = []
        for operand in node.inputs:
            expanded = self.expand(operand, depth - 1)
            if expanded is None:
                return None
            operands.append(expanded)
        result = self.known[value] = self._apply(node, operands[0], operands[-1])
        return result

    def _constant(self, value: Value) -> Polynomial | None:
        if (value.rank or 0) > self.rank:
            return None
        if value.size == 1:
            number = value.scalar
            return (
                {self.one: float(number)}
                if isinstance(number, (int, float)) and abs(number) <= _MAX_COEFFICIENT
                else None
            )
        array = numbers(value) if self.arrays else None
        # A constant that repeats one number may still broadcast the result; the caller compares shapes.
        return None if array is None else {self.one: array}

    def _apply(self, node: Node, a: Polynomial, b: Polynomial) -> Polynomial | None:
        joins_constants = isinstance(node, (Add, Sub)) and self.one in a and self.one in b
        if joins_constants and rounding.loses_addend(a[self.one], b[self.one]):
            return None
        if isinstance(node, Add):
            return _sum(a, b, 1) if len(node.inputs) == 2 else a
        if isinstance(node, Sub):
            return _sum(a, b, -1)
        if isinstance(node, Neg):
            return _sum({}, a, -1)
        if isinstance(node, (Mul, Square)):
            return _product(a, b)
        if isinstance(node, SquaredDifference):
            return _product(_sum(a, b, -1), _sum(a, b, -1))
        if isinstance(node, Reciprocal):
            return _inverse(a)
        if isinstance(node, Div):
            inverse = _inverse(b)
            return inverse and _product(a, inverse)
        exponent = node.inputs[1].scalar
        if exponent in (2, 3):
            return _product(a, a if exponent == 2 else _product(a, a))
        return _inverse(a) if exponent == -1 else None


def _sum(a: Polynomial, b: Polynomial, sign: int) -> Polynomial:
    total = dict(a)
    for powers, coefficient in b.items():
        total[powers] = total[powers] + sign * coefficient if powers in total else sign * coefficient
    return total


def _product(a: Polynomial, b: Polynomial) -> Polynomial:
    total: Polynomial = {}
    for left, x in a.items():
        for right, y in b.items():
            powers = tuple([p + q for p, q in zip(left, right, strict=True)])
            total[powers] = total[powers] + x * y if powers in total else x * y
    return total


def _inverse(a: Polynomial) -> Polynomial | None:
    (powers, coefficient), *others = a.items()
    if others or not isinstance(coefficient, float) or not coefficient:
        return None
    return {tuple([-power for power in powers]): 1 / coefficient}


def is_close(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=_TOLERANCE)


def ratio(found: Polynomial | None, wanted: Mapping[Powers, float]) -> float | None:
    """The number r with found = r * wanted, for scalar coefficients."""
    if found is None or found.keys() != wanted.keys():
        return None
    first, *others = (found[powers] / coefficient for powers, coefficient in wanted.items())
    return first if first and all(is_close(first, other) for other in others) else None


def matches(found: Polynomial | None, wanted: Mapping[Powers, float]) -> bool:
    return is_close(ratio(found, wanted) or 0.0, 1.0)


def sources(value: Value) -> Iterator[Value]:
    """The value, and those that it is computed from by arithmetic, nearest first."""
    found = [value]
    for near in found:
        yield near
        if isinstance(near.producer, ARITHMETIC) and len(found) < _MAX_NODES and len(near.producer.inputs) <= 2:
            found += [x for x in dict.fromkeys(near.producer.inputs) if x.tensor is None and x not in found]


def results(value: Value) -> list[Value]:
    """The value, and those that are computed from it by arithmetic, nearest first."""
    found = [value]
    for near in found:
        for reader in data_uses(near):
            is_new = isinstance(reader, ARITHMETIC) and reader.output not in found
            if is_new and len(found) < _MAX_NODES and reader.graph is value.producer.graph:
                found.append(reader.output)
    return found


def private_nodes(result: Value, *kept: Value) -> list[Node]:
    """The nodes that go when `result` is computed from the `kept` values in another way."""
    gone = [result.producer]
    for node in gone:
        for value in node.inputs:
            source = value.producer
            if value.tensor is None and value not in kept and source not in gone and len(gone) < 4 * _MAX_NODES:
                is_private = len(source.outputs) == 1 and all(reader in gone for reader in data_uses(value))
                if is_private and source.pure and not source.dependents:
                    gone.append(source)
    return gone
