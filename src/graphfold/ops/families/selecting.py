"""Ops that join, split, pick from, repeat or pad tensors."""

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from graphfold.ir import dims
from graphfold.ir.dims import Dim, Shape
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import MAX_ENTRIES, Value
from graphfold.ir.tensor import Tensor, concatenated
from graphfold.ops.axes import AxisMap, Order, moved, permute, same_axes, span, without
from graphfold.ops.families.slicing import Cut, Slice
from graphfold.ops.op import Op, PartialShape, TensorType, agreed, axis_in, entry_array, flattened, vector_length
from graphfold.ops.params import Ints, IntsOperand, Param

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class AlongAxis(Op):
    """An op whose data and outputs have the same axes, and that works along one of them."""

    follows_types = True
    axis: Param[int | None]

    @property
    def position(self) -> int | None:
        """The axis, counted from the front."""
        axis, rank = self.axis, self.output.rank if self.x.shape is None else self.x.rank
        return None if axis is None or rank is None else axis_in(axis, rank)

    def infer_shape(self) -> PartialShape:
        return self.x.shape

    def axis_map(self) -> AxisMap | None:
        position, rank = self.position, self.output.rank
        if position is None or rank is None or any(value.shape is None for value in self.data):
            return None
        inputs = [*[None] * self.data_slots.start, *[span(rank)] * len(self.data)]
        return AxisMap(rank, inputs, [span(rank)] * len(self.outputs), worked=(position,))

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        return build.clone(self, inputs, axis=order.index(self.position)).outputs


class Concat(AlongAxis):
    data_slots = slice(0, None)
    moves_data = True

    def infer_shape(self) -> PartialShape:
        shapes = [part.shape for part in self.data if part.shape is not None]
        if not shapes:
            return None
        if self.axis is None:
            return [None] * len(shapes[0])
        axis = axis_in(self.axis, len(shapes[0]))
        sizes = list(zip(*shapes, strict=True))
        # Runtimes don't check the other sizes of an empty part, so those count only as a last resort.
        filled = [shape for shape in shapes if shape[axis] != 0] or shapes
        result: list[Dim | None] = [agreed(column) for column in zip(*filled, strict=True)]
        result[axis] = sum(sizes[axis]) if len(shapes) == len(self.data) else None
        return result

    def infer_entries(self) -> Sequence[Sequence[Dim | None]] | None:
        if self.position != 0:
            return super().infer_entries()
        entries: list[Dim | None] = []
        for part in self.data:
            if not isinstance(size := part.size, int) or size > MAX_ENTRIES:
                return None
            entries += part.entries or [None] * size
        return [entries]

    def evaluate(self, *data: Array) -> Array | None:
        return None if self.axis is None else np.concatenate(data, self.axis)

    def defer(self, *data: Tensor) -> Tensor | None:
        axis = self.position
        if axis is None or len({(part.dtype, part.shape[:axis], part.shape[axis + 1 :]) for part in data}) > 1:
            return None
        return concatenated(data, axis) if all(part.size for part in data) else None


class Split(AlongAxis):
    moves_data = True
    sizes: Param[Ints | None]

    def part_sizes(self, size: Dim) -> Sequence[Dim | None]:
        """The length of each output, for an axis of this size."""
        raise NotImplementedError

    def infer(self) -> Sequence[TensorType]:
        dtype, shape, axis = self.x.dtype, self.x.shape, self.position
        if shape is None or axis is None:
            return [(dtype, None if shape is None else [None] * len(shape))] * len(self.outputs)
        return [(dtype, (*shape[:axis], size, *shape[axis + 1 :])) for size in self.part_sizes(shape[axis])]

    def evaluate(self, *data: Array) -> list[Array] | None:
        axis = self.position
        shapes = [part.static_shape for part in self.outputs]
        if axis is None or None in shapes:
            return None
        ends = itertools.accumulate(shape[axis] for shape in shapes[:-1] if shape)
        return np.split(data[0], list(ends), axis)

    def defer(self, *data: Tensor) -> list[Tensor] | None:
        axis, shapes = self.position, [shape for part in self.outputs if (shape := part.static_shape) is not None]
        if axis is None or len(shapes) < len(self.outputs):
            return None
        *starts, end = itertools.accumulate((shape[axis] for shape in shapes), initial=0)
        corners = [[start * (own == axis) for own in range(len(shapes[0]))] for start in starts]
        return list(map(data[0].cropped, corners, shapes)) if end == data[0].shape[axis] else None

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        axis = self.position
        sizes = [part.shape[axis] for part in self.outputs if part.shape is not None and axis is not None]
        if axis is not None and sizes and all(isinstance(size, int) for size in sizes):
            bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
            yield [build.native(Slice).build(build, self.x, {axis: Cut(*pair)}) for pair in bounds]


class Stack(Op):
    """Joins tensors of one shape along a new axis."""

    follows_types = True
    data_slots = slice(0, None)
    moves_data = True
    axis: Param[int]

    def infer_shape(self) -> PartialShape:
        shapes = [part.shape for part in self.data if part.shape is not None]
        if not shapes:
            return None
        result = [agreed(column) for column in zip(*shapes, strict=True)]
        result.insert(axis_in(self.axis, len(result) + 1), len(self.data))
        return result

    def evaluate(self, *data: Array) -> Array:
        return np.stack(data, self.axis)

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        if (rank := self.output.rank) is not None:
            axis = axis_in(self.axis, rank)
            yield [build.make(Concat, *(build.unsqueeze(part, [axis]) for part in self.data), axis=axis)]

    def axis_map(self) -> AxisMap | None:
        rank = self.output.rank
        if rank is None or any(part.shape is None for part in self.data):
            return None
        axis = axis_in(self.axis, rank)
        return AxisMap(rank, [without(rank, [axis])] * len(self.data), [span(rank)], worked=(axis,))

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        return build.clone(self, inputs, axis=moved([self.axis], order)[0]).outputs


class Unstack(Op):
    """One output for each position along an axis, which is dropped."""

    moves_data = True
    axis: Param[int]

    def infer(self) -> Sequence[TensorType]:
        shape = self.x.shape
        if shape is not None:
            shape = permute(shape, without(len(shape), [axis_in(self.axis, len(shape))]))
        return [(self.x.dtype, shape)] * len(self.outputs)

    def evaluate(self, *data: Array) -> list[Array]:
        parts = np.moveaxis(data[0], self.axis, 0)
        return [parts[index, ...] for index in range(len(parts))]

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        if (rank := self.x.rank) is not None:
            axis = axis_in(self.axis, rank)
            cuts = [{axis: Cut(index, index + 1)} for index in range(len(self.outputs))]
            yield [build.squeeze(build.native(Slice).build(build, self.x, cut), [axis]) for cut in cuts]

    def axis_map(self) -> AxisMap | None:
        rank = self.x.rank
        if rank is None:
            return None
        axis = axis_in(self.axis, rank)
        return AxisMap(rank, [span(rank)], [without(rank, [axis])] * len(self.outputs), worked=(axis,))

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        return build.clone(self, inputs, axis=moved([self.axis], order)[0]).outputs


class Gather(Op):
    """Its data are a tensor and indices, whose axes take the place of `axis`."""

    follows_types = True
    data_slots = slice(0, 2)
    moves_data = True
    axis: Param[int | None]
    wraps: ClassVar[bool]
    """A negative index counts from the end."""

    @property
    def indices(self) -> Value:
        return self.inputs[1]

    @property
    def position(self) -> int | None:
        axis, rank = self.axis, self.x.rank
        return None if axis is None or rank is None else axis_in(axis, rank)

    def infer_shape(self) -> PartialShape:
        shape, picked, axis = self.x.shape, self.indices.shape, self.position
        if shape is None or picked is None or axis is None:
            return None
        return (*shape[:axis], *picked, *shape[axis + 1 :])

    def infer_entries(self) -> Sequence[Shape] | None:
        source, indices = entry_array(self.x), self.indices.ints
        if source is None or indices is None:
            return None
        return flattened(self.evaluate(source, np.array(indices, np.int64)))

    def evaluate(self, *data: Array) -> Array | None:
        x, indices = data
        if self.axis is None:
            return None
        size = x.shape[self.axis]
        if not ((indices >= (-size if self.wraps else 0)) & (indices < size)).all():
            return None
        return np.asarray(np.take(x, indices, self.axis), x.dtype)

    def axis_map(self) -> AxisMap | None:
        axis, rank, count = self.position, self.x.rank, self.indices.rank
        if axis is None or rank is None or count is None:
            return None
        if count == 0:
            return AxisMap(rank, [span(rank)], [without(rank, [axis])], worked=(axis,))
        total = rank + count - 1
        picked = tuple(range(axis, axis + count))

        def stay_together(order: Order) -> bool:
            places = moved(picked, order)
            return max(places) - min(places) < count

        inputs = [without(total, picked[1:]), picked]
        return AxisMap(total, inputs, [span(total)], worked=picked, accepts=stay_together)

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        axis = self.position or 0
        picked = range(axis, axis + (self.indices.rank or 1))
        return build.clone(self, inputs, axis=min(moved(picked, order))).outputs


class Expand(Op):
    """Broadcasts its input against a shape."""

    follows_types = True
    moves_data = True
    target = IntsOperand(1)

    def infer_shape(self) -> PartialShape:
        shape, target = self.x.shape, self.inputs[1].entries
        if shape is None or target is None:
            count = vector_length(self.inputs[1])
            return None if shape is None or count is None else [None] * max(count, len(shape))
        return dims.broadcast_shapes([shape, tuple(map(as_size, target))])

    def evaluate(self, *data: Array) -> Array | None:
        shape = self.output.static_shape
        return None if shape is None else np.broadcast_to(data[0], shape)

    def axis_map(self) -> AxisMap | None:
        rank, own = self.output.rank, self.x.rank
        if rank is None or own is None or (self.target is None and vector_length(self.inputs[1]) != rank):
            return None
        return AxisMap(rank, [span(rank)[rank - own :]], [span(rank)], broadcasts=True)

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        if self.target is None:
            return build.clone(self, inputs, target=build.pick(inputs[1], order)).outputs
        padded = (1,) * (len(order) - len(self.target)) + self.target
        return build.clone(self, inputs, target=permute(padded, order)).outputs


class Tile(Op):
    moves_data = True
    repeats = IntsOperand(1)

    def infer_shape(self) -> PartialShape:
        shape, repeats = self.x.shape, self.inputs[1].entries
        if shape is None or repeats is None:
            return None if shape is None else [None] * len(shape)
        return [size * as_size(times) for size, times in zip(shape, repeats, strict=True)]

    def evaluate(self, *data: Array) -> Array | None:
        return None if self.repeats is None else np.tile(data[0], self.repeats)

    def axis_map(self) -> AxisMap | None:
        return None if self.x.rank is None else same_axes(self.x.rank)

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        return build.clone(self, inputs, repeats=build.pick(inputs[1], order)).outputs


class Pad(Op):
    @property
    def amounts(self) -> Sequence[tuple[Dim, Dim]] | None:
        """What is added before and after, for every axis. A negative amount crops."""
        raise NotImplementedError

    @property
    def mode(self) -> str:
        """As NumPy names it: constant, reflect, symmetric, edge or wrap."""
        raise NotImplementedError

    @property
    def fill(self) -> float | None:
        """What the constant mode pads with, if that is known."""
        raise NotImplementedError

    def with_amounts(self, build: Builder, x: Value, amounts: Sequence[tuple[Dim, Dim]]) -> Value | None:
        """The same kind of padding on `x`, if the amounts are constant."""
        return None

    def infer_shape(self) -> PartialShape:
        shape, amounts = self.x.shape, self.amounts
        if shape is None or amounts is None:
            return None if shape is None else [None] * len(shape)
        return [as_size(size + before + after) for size, (before, after) in zip(shape, amounts, strict=True)]

    def evaluate(self, *data: Array) -> Array | None:
        (x,) = data
        amounts = self.amounts
        if not amounts or not all(isinstance(amount, int) and amount >= 0 for pair in amounts for amount in pair):
            return None
        if self.mode != "constant" or self.fill is None or x.dtype.kind == "O":
            return None
        return np.pad(x, np.array(amounts), constant_values=np.array(self.fill, x.dtype))

    def axis_map(self) -> AxisMap | None:
        return None if self.x.rank is None else same_axes(self.x.rank)


def as_size(entry: Dim) -> Dim:
    """An integer that an op uses as a size, and would fail on if it were negative."""
    if isinstance(entry, int) or (dims.is_bounded(entry) and dims.at_least(entry, 0)):
        return entry
    if dims.is_bounded(entry):
        return dims.maximum(entry, 0)
    return entry.space.atom("size", (entry,), 0, dims.MAX_DIM)
