"""Sizes for costing. A dynamic dim gets a nominal size here, on which no proof ever rests."""

import math
from collections.abc import Callable
from functools import cached_property

from graphfold.ir.dims import Dim, Expr, Shape
from graphfold.ir.graph import Model, Value

NOMINAL_BATCH = 1
"""For the first axis of one of the model's inputs."""
NOMINAL_SIZE = 128
"""For any other dynamic dim."""

_FUNCTIONS: dict[str, Callable[..., int]] = {
    "floordiv": lambda a, b: a // max(b, 1),
    "product": lambda a, b: a * b,
    "min": min,
    "max": max,
    "broadcast": max,
    "equal": lambda a, b: a == b,
    "less": lambda a, b: a < b,
    "select": lambda condition, a, b: a if condition else b,
}


class Sizes:
    def __init__(self, model: Model) -> None:
        self._space = model.space
        firsts = [(value.shape[0], len(value.shape)) for value in model.graph.inputs if value.shape]
        names = {size.label for size, rank in firsts if rank > 1 and isinstance(size, Expr)} - {""}
        # A vector is taken for a batch only if its size is named like one.
        self._batches = {size for size, rank in firsts if isinstance(size, Expr) and (rank > 1 or size.label in names)}
        self._model = model
        self._atoms: list[int] = []
        self._shapes: dict[Shape, tuple[int, ...]] = {}

    def shape(self, value: Value) -> tuple[int, ...]:
        shape = value.shape or ()
        if shape not in self._shapes:
            self._shapes[shape] = tuple(
                [size if isinstance(size, int) else max(self._evaluate(size), 1) for size in shape]
            )
        return self._shapes[shape]

    def nbytes(self, value: Value) -> int:
        count = math.prod(self.shape(value))
        return 4 * count if value.dtype is None else value.dtype.bytes_for(count)

    @cached_property
    def _sources(self) -> dict[Dim, Dim]:
        """For a size that an op could not derive, the size of the same axis of its input."""
        sources: dict[Dim, Dim] = {}
        for node in self._model.graph.walk():
            before, after = (values[0].shape or () if values else () for values in (node.inputs, node.outputs))
            for old, new in zip(before, after, strict=True) if len(before) == len(after) else ():
                if new not in before:
                    sources.setdefault(new, old)
        return sources

    def _guess(self, symbol: Expr, number: int) -> int:
        source = NOMINAL_SIZE if symbol.label else self._sources.get(symbol, NOMINAL_SIZE)
        return self._evaluate(source) if _newest_atom(source) < number else NOMINAL_SIZE

    def _evaluate(self, size: Dim) -> int:
        if isinstance(size, int):
            return size
        known = self._atoms
        # An atom is made after its arguments, so taking them in order needs no deep recursion.
        for atom in self._space.atoms[len(known) : _newest_atom(size) + 1]:
            if atom.function in _FUNCTIONS:
                known.append(_FUNCTIONS[atom.function](*map(self._evaluate, atom.args)))
            else:
                known.append(NOMINAL_BATCH if atom in self._batches else self._guess(atom, len(known)))
        return sum(factor * math.prod([known[atom] for atom in monomial]) for monomial, factor in size.terms.items())


def _newest_atom(size: Dim) -> int:
    return -1 if isinstance(size, int) else max(max(monomial, default=0) for monomial in size.terms)
