"""Builds the nodes that take a part of a tensor, and those that give it a shape."""

from collections.abc import Iterable, Sequence

import numpy as np

from graphfold.ir.dims import Dim, Shape
from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Value
from graphfold.ir.tensor import ArrayTensor, Tensor
from graphfold.ops.families.indexing import Lookup
from graphfold.ops.families.reshaping import Reshape, Reshaping
from graphfold.ops.families.selecting import Gather
from graphfold.ops.families.slicing import Cut, Slice
from graphfold.passes.demand.parts import Computed, Demand, Part, Positions
from graphfold.passes.shapes.recipes import Cookbook, Form, Recipe
from graphfold.passes.shapes.targets import equal_targets, reshape_by_constants
from graphfold.rewrite.rewriter import Rewriter


class UnbuildableError(Exception):
    """The format has no way to say it, or a size that it needs is nowhere to be had."""


def built[T](result: T | None) -> T:
    if result is None:
        raise UnbuildableError
    return result


class Workshop:
    """Builds for one change. Sizes are measured on the tensors that it has been shown."""

    def __init__(self, rw: Rewriter) -> None:
        self.rw = rw
        self._holders: dict[Dim, Value] = {}
        self._taken: dict[tuple[Value, Demand], Value] = {}

    def show(self, values: Iterable[Value]) -> None:
        """Offer tensors that stay in the graph."""
        for value in values:
            for size in value.shape or ():
                if not isinstance(size, int):
                    self._holders.setdefault(size, value)

    def settle(self, value: Value, shape: Shape) -> Value:
        """State a new value's shape in the sizes of the old one, which inference may spell in another way."""
        if value.shape != shape and not value.uses:
            self.rw.assign(value, shape=shape)
        self.show([value])
        return value

    def take(self, x: Value, demand: Demand) -> Value:
        """`x`, narrowed."""
        if (x, demand) not in self._taken:
            self.show([x])
            self._taken[x, demand] = self._take(x, built(x.shape), demand)
        return self._taken[x, demand]

    def _take(self, x: Value, shape: Shape, demand: Demand) -> Value:
        axis, size, part, width, outer, inner = demand
        before, after = (*shape[:axis], *[outer] * (outer != 1)), (*[inner] * (inner != 1), *shape[axis + width :])
        view = (*before, *(part.sizes if isinstance(part, Computed) else [size]), *after)
        result = demand.narrowed(shape)
        if x.tensor is not None and isinstance(part, Positions) and not x.tensor.is_vast:
            whole = x.tensor if view == shape else x.tensor.reshaped(_numbers(view))
            kept = _rows(whole, len(before), part.items)
            return self.rw.constant(kept if kept.shape == result else kept.reshaped(_numbers(result)))
        taken = self._part_of(self.reshape(x, view), len(before), part)
        return self.settle(self.reshape(taken, result), result)

    def _part_of(self, x: Value, axis: int, part: Part) -> Value:
        rw = self.rw
        if isinstance(part, Computed) and isinstance(part.node, Lookup):
            return built(None if axis else part.node.look_up(rw, x))
        if isinstance(part, Positions) and isinstance(part.items, range) and isinstance((x.shape or ())[axis], int):
            part = Cut(part.items.start, part.items.stop, part.items.step)
        if not rw.supports(Slice if isinstance(part, Cut) else Gather, x.dtype):
            raise UnbuildableError
        if isinstance(part, Cut):
            return rw.native(Slice).build(rw, x, {axis: part})
        return rw.make(Gather, x, part.node.inputs[1] if isinstance(part, Computed) else rw.ints(part.items), axis=axis)

    def reshape(self, x: Value, shape: Shape) -> Value:
        rw = self.rw
        if (before := x.made_by(Reshaping)) and before.x.shape == shape and not before.is_pinned:
            return before.x
        result = reshape_by_constants(rw, x, shape)
        if result is None:
            self.show([x])
            targets = equal_targets(x.shape, shape, zero_copies=rw.native(Reshape).can_copy)
            vectors = (self.vector(target, rw.dialect.index_dtype, x) for target in targets)
            result = rw.make(Reshape, x, target=built(next(filter(None, vectors), None)))
        return result if result is x else self.settle(result, shape)

    def vector(self, sizes: Shape, dtype: DType, beside: Value | None = None) -> Value | None:
        """These sizes as a tensor, from what is computed before the Rewriter's site, or no later than `beside`."""
        rw, cookbook = self.rw, Cookbook(self.rw)
        cookbook.move_to(rw.site, max(rw.site.order, beside.producer.order + 1 if beside else 0))
        for holder in dict.fromkeys([*filter(None, [beside]), *self._holders.values()]):
            cookbook.add_source(holder)
        made: dict[Recipe, Value] = {}

        def build(recipe: Recipe) -> Value:
            if recipe not in made:
                made[recipe] = recipe.build(*map(build, recipe.parts))
            return made[recipe]

        recipe = cookbook.find(Form(dtype, (len(sizes),), sizes))
        return build(recipe) if recipe else None


def _numbers(shape: Shape) -> list[int]:
    return [built(size if isinstance(size, int) else None) for size in shape]


def _rows(tensor: Tensor, axis: int, items: Sequence[int]) -> Tensor:
    """These positions of an axis. Scattered ones are collected in one pass over the tensor."""
    shape = (*tensor.shape[:axis], len(items), *tensor.shape[axis + 1 :])
    if items[-1] - items[0] == len(items) - 1:
        return tensor.cropped([items[0] * (own == axis) for own in range(len(shape))], shape)
    result, wanted = np.empty(shape, tensor.dtype.numpy), np.array(items)
    for box in tensor.boxes():
        first, last = np.searchsorted(wanted, [box[axis].start, box[axis].stop])
        if first < last:
            place = (*box[:axis], slice(first, last), *box[axis + 1 :])
            result[place] = tensor.region(box).take(wanted[first:last] - box[axis].start, axis)
    return ArrayTensor(result, tensor.dtype)
