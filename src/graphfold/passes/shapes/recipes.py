"""Finds the cheapest way to compute a small integer tensor from its symbolic value.

A recipe is a tree of nodes that are not built yet. Its leaves are constants, the shapes of tensors,
and values that exist. Its cost is the number of nodes in it that no chosen recipe has already.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from graphfold.ir import dims, dtypes
from graphfold.ir.dims import Dim, Expr, Shape
from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Node, Value
from graphfold.ops.builder import Builder
from graphfold.ops.families import elementwise as ew
from graphfold.ops.families.casts import Cast
from graphfold.ops.families.generating import ShapeOf
from graphfold.ops.families.reshaping import Squeeze
from graphfold.ops.families.selecting import Concat, Gather, Stack
from graphfold.ops.op import Op
from graphfold.passes.analysis.rehearsal import would_refuse
from graphfold.rewrite.rewriter import Rewriter

_MAX_DEPTH = 5
_SOURCES_TRIED = 6


class Form(NamedTuple):
    """All that there is to know about a small integer tensor."""

    dtype: DType
    shape: Shape
    entries: Shape

    def vector(self, entries: Shape) -> Form:
        return Form(self.dtype, (len(entries),), entries)

    def scalar(self, entry: Dim) -> Form:
        return Form(self.dtype, (), (entry,))

    def like(self, entry: Dim) -> Form:
        return Form(self.dtype, () if isinstance(entry, int) else self.shape, (entry,))


def form_of(value: Value) -> Form | None:
    entries = value.entries
    return (
        None
        if entries is None or value.dtype is None or value.shape is None
        else Form(value.dtype, value.shape, entries)
    )


class Recipe:
    def __init__(
        self, form: Form | None, build: Callable[..., Value], parts: list[Recipe], *, nodes: int = 1, ready: int = 0
    ) -> None:
        self.form = form
        self.build = build
        """Makes its value from those of its parts."""
        self.parts = parts
        self.nodes = nodes
        self.ready: int = max([ready, *(part.ready for part in parts)])
        """The order of the last node of the graph that it needs."""
        self.witness: Value | None = None
        """Once it is chosen: a value that exists exactly where this one will."""
        self.existing: Value | None = None

    @cached_property
    def cost(self) -> int:
        counted: dict[object, int] = {}
        stack = [self]
        while stack:
            recipe = stack.pop()
            if recipe.witness is None and (recipe.form or recipe) not in counted:
                counted[recipe.form or recipe] = recipe.nodes
                stack += recipe.parts
        return sum(counted.values())


class Cookbook:
    """The recipes for one place in the graph: before the node with order `deadline`, where `site` runs."""

    def __init__(self, rw: Rewriter) -> None:
        self.rw = rw
        self.sources: dict[Dim, list[Value]] = {}
        """The tensors that may be measured, best first, under each size that they have."""
        self.chosen: dict[Form, list[Recipe]] = {}
        self.site: Node = rw.site
        self.deadline = 0
        self._by_shape: dict[Shape, list[Value]] = {}
        self._offsets: dict[Dim, list[Expr]] = {}
        self._vectors: dict[Dim, list[Recipe]] = {}
        self._found: dict[Form, Recipe | None] = {}
        self._slices_shapes = rw.native(ShapeOf).can_slice(rw.dialect.version) and not _refuses_partial_shapes(rw)
        self._stacks = rw.dialect.native(Stack) is not None

    def add_source(self, tensor: Value) -> None:
        shape = tensor.shape or ()
        alike = self._by_shape.setdefault(shape, [])
        alike.append(tensor)
        for size in dict.fromkeys(shape) if len(alike) <= _SOURCES_TRIED else ():
            if isinstance(size, Expr):
                if size not in self.sources:
                    self._offsets.setdefault(size - size.terms.get((), 0), []).append(size)
                self.sources.setdefault(size, []).append(tensor)

    def move_to(self, site: Node, deadline: int) -> None:
        self.site, self.deadline, self._found = site, deadline, {}

    def choose(self, recipe: Recipe, witness: Value) -> Recipe:
        """Count on this recipe from now on, or on an equal one that is chosen already."""
        form = recipe.form
        if recipe.witness is not None or form is None:
            return recipe
        if recipe.existing is None:
            if (equal := self.at_no_cost(form)) is not None:
                return equal
            recipe.parts = [self.choose(part, witness) for part in recipe.parts]
            recipe.ready = max([recipe.ready, *(part.ready for part in recipe.parts)])
        recipe.witness = recipe.existing or witness
        self.chosen.setdefault(form, []).append(recipe)
        for entry in form.entries if len(form.shape) == 1 else ():
            if isinstance(entry, Expr):
                self._vectors.setdefault(entry, []).append(recipe)
        self.note_chosen(recipe)
        return recipe

    def note_chosen(self, recipe: Recipe) -> None:
        """For a subclass that keeps count."""

    def find(self, form: Form, depth: int = 0) -> Recipe | None:
        if form not in self._found:
            self._found[form] = None  # So that no recipe is made from itself.
            self._found[form] = self.at_no_cost(form) or cheapest(
                self.ways(form, depth + 1) if depth < _MAX_DEPTH else ()
            )
        return self._found[form]

    def at_no_cost(self, form: Form) -> Recipe | None:
        if all(isinstance(entry, int) for entry in form.entries):
            content = np.array(form.entries, form.dtype.numpy).reshape(cast(tuple[int, ...], form.shape))
            return Recipe(None, lambda: self.rw.constant(content), [], nodes=0)
        return next(filter(self._is_usable, self.chosen.get(form, ())[-_SOURCES_TRIED:]), None)

    def _is_usable(self, recipe: Recipe) -> bool:
        witness = recipe.witness
        return recipe.ready < self.deadline and witness is not None and self.rw.gates.reaches(witness, self.site)

    def is_at_hand(self, value: Value) -> bool:
        return value.producer.order < self.deadline and self.rw.gates.reaches(value, self.site)

    def ways(self, form: Form, depth: int) -> Iterator[Recipe | None]:
        if form.dtype is dtypes.BOOL or len(form.shape) > 1:
            return
        if form.dtype is not self.rw.dialect.index_dtype:
            wide = form._replace(dtype=self.rw.dialect.index_dtype)
            if all(map(dims.is_bounded, form.entries)):
                yield self._node(form, Cast, [wide], depth, to=form.dtype)
            return
        yield from self._measured(form)
        if len(form.entries) > 1:
            yield from self._joined(form, depth)
        elif isinstance(size := form.entries[0], Expr):
            yield from self._computed(form, size, depth)
            if form.shape:
                yield self._made(form, [form.scalar(size)], depth, lambda scalar: self.rw.unsqueeze(scalar, [0]))
            else:
                yield self._node(form, Squeeze, [form.vector((size,))], depth, axes=(0,))

    def _measured(self, form: Form) -> Iterator[Recipe]:
        """From the shape of one tensor, or from one vector that is there anyway."""
        entries = form.entries
        size = next(entry for entry in entries if isinstance(entry, Expr))
        whole = self._by_shape.get(entries, []) if form.shape else []
        tensors = [
            t for t in (*whole[:_SOURCES_TRIED], *self.sources.get(size, [])[:_SOURCES_TRIED]) if self.is_at_hand(t)
        ]
        vectors = list(filter(self._is_usable, self._vectors.get(size, [])[:_SOURCES_TRIED]))
        for tensor in tensors:
            shape = tensor.shape or ()
            for start in range(len(shape)) if form.shape and (self._slices_shapes or shape == entries) else ():
                if shape[start : start + len(entries)] == entries:
                    yield self._shape_of(tensor, range(start, start + len(entries)))
            vectors.append(self._shape_of(tensor, range(len(shape))))
        for vector in vectors:
            if vector.form is not None and vector.form.dtype is form.dtype and {*entries} <= {*vector.form.entries}:
                yield self._picked(form, vector, [vector.form.entries.index(entry) for entry in entries])

    def _shape_of(self, tensor: Value, axes: range) -> Recipe:
        rw, dtype = self.rw, self.rw.dialect.index_dtype
        form = Form(dtype, (len(axes),), (tensor.shape or ())[axes.start : axes.stop])
        measure = Recipe(
            form, lambda: rw.native(ShapeOf).build(rw, tensor, axes, dtype), [], ready=tensor.producer.order
        )
        return self.at_no_cost(form) or measure

    def _picked(self, form: Form, vector: Recipe, positions: list[int]) -> Recipe:
        rw, indices = self.rw, positions if form.shape else positions[0]
        return Recipe(form, lambda sizes: rw.make(Gather, sizes, rw.ints(indices), axis=0), [vector])

    def _joined(self, form: Form, depth: int) -> Iterator[Recipe | None]:
        entries = form.entries
        if self._stacks:
            yield self._node(form, Stack, [form.scalar(entry) for entry in entries], depth, axis=0)
        for singly in (True, False):
            runs = [[entries[0]]]
            for entry in entries[1:]:
                if isinstance(entry, int) == isinstance(runs[-1][0], int) and (isinstance(entry, int) or not singly):
                    runs[-1].append(entry)
                else:
                    runs.append([entry])
            if len(runs) > 1:
                yield self._node(form, Concat, [form.vector(tuple(run)) for run in runs], depth, axis=0)

    def _computed(self, form: Form, size: Expr, depth: int) -> Iterator[Recipe | None]:
        if not dims.is_bounded(size):
            return
        near = [other for other in self._offsets.get(size - size.terms.get((), 0), ()) if other != size][:2]
        steps: list[tuple[type[Op], Dim, Dim]] = [(ew.Add, other, size - other) for other in near]
        for family, a, b in [*steps, *_last_steps(size)]:
            if self.rw.supports(family, form.dtype):
                yield self._node(form, family, [form.like(a), form.like(b)], depth)

    def _node(self, form: Form, family: type[Op], parts: list[Form], depth: int, **params: object) -> Recipe | None:
        return self._made(form, parts, depth, lambda *values: self.rw.make(family, *values, **params))

    def _made(self, form: Form, parts: list[Form], depth: int, build: Callable[..., Value]) -> Recipe | None:
        recipes = []
        for part in parts:
            if (recipe := self.find(part, depth)) is None:
                return None
            recipes.append(recipe)
        return Recipe(form, build, recipes)


def _refuses_partial_shapes(rw: Rewriter) -> bool:
    def measure(build: Builder) -> Value:
        return build.native(ShapeOf).build(build, build.ints([[0]]), range(1, 2), rw.dialect.index_dtype)

    return would_refuse(rw, rw.graph.sink, measure)


def cheapest(recipes: Iterable[Recipe | None]) -> Recipe | None:
    """The first of the cheapest. Nothing that is not there already costs less than one node."""
    best, least = None, 0
    for recipe in recipes:
        if recipe is not None and (best is None or recipe.cost < least):
            best, least = recipe, recipe.cost
            if least <= 1:
                break
    return best


def _last_steps(size: Expr) -> Iterator[tuple[type[Op], Dim, Dim]]:
    """Ops, with their operands, that give this size."""
    space, offset = size.space, size.terms.get((), 0)
    if size.function in ("min", "max"):
        yield ew.Minimum if size.function == "min" else ew.Maximum, *size.args  # type: ignore[misc]
    elif size.function == "floordiv":
        if dims.at_least(size.args[0], 0) and dims.at_least(size.args[1], 1):
            yield ew.Div, *size.args  # type: ignore[misc]
    elif offset:
        rest = size - offset
        yield (ew.Sub, offset, -rest) if dims.at_most(rest, 0) else (ew.Add, rest, offset)
    elif len(size.terms) > 1:
        monomial, coefficient = min(size.terms.items(), key=lambda term: term[1])
        term = space.polynomial({monomial: abs(coefficient)})
        yield (ew.Add, size - term, term) if coefficient > 0 else (ew.Sub, size + term, term)
    elif not size.function:
        ((monomial, coefficient),) = size.terms.items()
        first = coefficient if coefficient != 1 else space.atoms[monomial[0]]
        yield ew.Mul, space.polynomial({monomial if coefficient != 1 else monomial[1:]: 1}), first
