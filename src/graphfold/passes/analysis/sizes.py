"""Sizes for costing. A dynamic dim gets a nominal size here, on which no proof ever rests."""

import copy
import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property

from graphfold.ir import dims
from graphfold.ir.dims import Dim, Expr, Shape
from graphfold.ir.graph import Model, Value

NOMINAL_BATCH = 1
"""For the first axis of one of the model's inputs."""
NOMINAL_SIZE = 128
"""For any other dynamic dim."""
BATCH = ("batch",)
"""What all batch sizes are called among the free sizes."""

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
        self._given = {size for value in model.graph.inputs for size in value.shape or ()}
        self._model = model
        self.equal: dict[Dim, Dim] = {}
        """Symbols that the model forces to equal other sizes. It is filled before any number is asked for."""
        self._assumed: Mapping[Hashable, int] = {}
        self._atoms: list[int] = []
        self._shapes: dict[Shape, tuple[int, ...]] = {}

    def assuming(self, numbers: Mapping[Hashable, int]) -> Sizes:
        """With these numbers for some of the `free` sizes."""
        other = copy.copy(self)
        other._assumed, other._atoms, other._shapes = numbers, [], {}
        return other

    def free(self, sizes: Iterable[Dim]) -> list[Hashable]:
        """What the numbers for these sizes follow from. Sizes of one name count as one."""
        found = list(dict.fromkeys(atom for size in sizes for atom in dims.atoms(size)))
        seen, names = set(found), []
        for atom in found:  # The list grows.
            parts = atom.args if atom.function in _FUNCTIONS else self._source(atom)
            if not parts:
                names.append(self._name(atom))
            fresh = dict.fromkeys(each for part in parts for each in dims.atoms(part) if each not in seen)
            seen.update(fresh)
            found += fresh
        return list(dict.fromkeys(names))

    def shape(self, value: Value) -> tuple[int, ...]:
        return self._numbers(value.shape or ())

    def count(self, factors: Shape) -> int:
        return math.prod(self._numbers(factors))

    def _numbers(self, shape: Shape) -> tuple[int, ...]:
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

    def _source(self, symbol: Expr) -> Shape:
        """The older size that a symbol is taken to equal, if there is one."""
        source = self.equal.get(symbol) if symbol.label or symbol in self._given else self._sources.get(symbol)
        return (source,) if source is not None and _newest_atom(source) < _newest_atom(symbol) else ()

    def _name(self, symbol: Expr) -> Hashable:
        if symbol in self._batches:
            return BATCH
        # The same axis of several inputs, such as tokens and their mask, mostly has one size.
        shapes = (value.shape or () for value in self._model.graph.inputs)
        return symbol.label or next((shape.index(symbol) for shape in shapes if symbol in shape), symbol)

    def _guess(self, symbol: Expr) -> int:
        if source := self._source(symbol):
            return self._evaluate(source[0])
        name = self._name(symbol)
        return self._assumed.get(name, NOMINAL_BATCH if name == BATCH else NOMINAL_SIZE)

    def _evaluate(self, size: Dim) -> int:
        if isinstance(size, int):
            return size
        known = self._atoms
        # An atom is made after its arguments, so taking them in order needs no deep recursion.
        for atom in self._space.atoms[len(known) : _newest_atom(size) + 1]:
            if atom.function == "broadcast" and (batches := self._batches.intersection(atom.args)):
                known.append(self._evaluate(batches.pop()))  # It says more than a guess for another size does.
            elif atom.function in _FUNCTIONS:
                known.append(_FUNCTIONS[atom.function](*map(self._evaluate, atom.args)))
            else:
                known.append(self._guess(atom))
        return sum(factor * math.prod([known[atom] for atom in monomial]) for monomial, factor in size.terms.items())


def _newest_atom(size: Dim) -> int:
    return -1 if isinstance(size, int) else max(max(monomial, default=0) for monomial in size.terms)
