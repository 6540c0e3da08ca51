"""Slice, StridedSlice with its five masks, and reversal."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from graphfold.ir import dims
from graphfold.ir.dims import Dim
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Node, Value
from graphfold.ops.axes import AxisMap, Order, moved, permute, same_axes
from graphfold.ops.families import slicing
from graphfold.ops.families.selecting import as_size
from graphfold.ops.families.slicing import Cut, window
from graphfold.ops.graphdef.base import Stated, sizes
from graphfold.ops.op import Op, PartialShape, axes_in, vector_length
from graphfold.ops.params import Attr, IntsOperand

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder

_MASK_BITS = 32
_INT32_MAX = 2**31 - 1


class Subscript(NamedTuple):
    """What stands between two commas of `x[a:b, i, None]`, with the ellipsis spelt out."""

    kind: Literal["cut", "index", "new"]
    cut: Cut | None = Cut()
    """None if it is not known. An index is its `start`."""
    slot: int | None = None
    """Its position in the op's inputs and masks."""

    @property
    def is_whole(self) -> bool:
        return self.kind == "cut" and self.cut == Cut()

    @property
    def is_constant(self) -> bool:
        return self.cut is not None and self.cut.is_constant

    @property
    def as_cut(self) -> Cut:
        """What a constant one takes of its axis."""
        cut = self.cut or Cut()
        return Cut(cut.start, _number(cut.start) + 1 or None) if self.kind == "index" else cut


class StridedSlice(slicing.Slice):
    begin = IntsOperand(1)
    end = IntsOperand(2)
    strides = IntsOperand(3)
    begin_mask = Attr("begin_mask", 0)
    end_mask = Stated("end_mask", 0)
    ellipsis_mask = Attr("ellipsis_mask", 0)
    new_axis_mask = Attr("new_axis_mask", 0)
    shrink_axis_mask = Attr("shrink_axis_mask", 0)

    @classmethod
    def build(cls, build: Builder, x: Value, cuts: Mapping[int, Cut]) -> Value:
        axes = range(x.rank or max(cuts, default=0) + 1)
        return cls.subscript(build, x, [Subscript("cut", cuts.get(axis, Cut())) for axis in axes])

    @classmethod
    def subscript(cls, build: Builder, x: Value, subscripts: Sequence[Subscript]) -> Value:
        """x[subscripts], all of which are constant."""
        cuts = [item.cut or Cut() for item in subscripts]
        ends = [
            _number(cut.start) + 1 if item.kind == "index" else cut.stop
            for item, cut in zip(subscripts, cuts, strict=True)
        ]
        return build.make(
            StridedSlice,
            x,
            begin=[_number(cut.start) for cut in cuts],
            end=list(map(_number, ends)),
            strides=[_number(cut.step) for cut in cuts],
            begin_mask=_mask(
                [item.kind == "cut" and cut.start is None for item, cut in zip(subscripts, cuts, strict=True)]
            ),
            end_mask=_mask(
                [item.kind == "cut" and cut.stop is None for item, cut in zip(subscripts, cuts, strict=True)]
            ),
            new_axis_mask=_mask([item.kind == "new" for item in subscripts]),
            shrink_axis_mask=_mask([item.kind == "index" for item in subscripts]),
        )

    @property
    def subscripts(self) -> list[Subscript] | None:
        """One for each axis of the input and each new axis."""
        rank, count = self.x.rank, vector_length(self.inputs[1])
        if rank is None or count is None:
            return None
        ellipsis = next((slot for slot in range(count) if self.ellipsis_mask >> slot & 1), count)
        given = [self._subscript_at(slot) for slot in range(count) if slot != ellipsis]
        rest = rank - sum(item.kind != "new" for item in given)
        if rest < 0 or self.ellipsis_mask.bit_count() > 1:
            raise ValueError("it has too many subscripts")
        return [*given[:ellipsis], *[Subscript("cut")] * rest, *given[ellipsis:]]

    def _subscript_at(self, slot: int) -> Subscript:
        if self.new_axis_mask >> slot & 1:
            return Subscript("new", slot=slot)
        start, stop, step = (None if value.entries is None else value.entries[slot] for value in self.inputs[1:4])
        if self.shrink_axis_mask >> slot & 1:
            return Subscript("index", None if start is None else Cut(start), slot)
        from_start, to_end = self.begin_mask >> slot & 1, self.end_mask >> slot & 1
        if not isinstance(step, int) or (start is None and not from_start) or (stop is None and not to_end):
            return Subscript("cut", None, slot)
        return Subscript("cut", Cut(None if from_start else start, None if to_end else stop, step), slot)

    @property
    def picked(self) -> tuple[int, int] | None:
        """The axis and the position, where all that it does is to take one position of an axis of known size."""
        subscripts = self.subscripts if self.shrink_axis_mask.bit_count() == 1 else None
        partial = [(axis, item) for axis, item in enumerate(subscripts or ()) if not item.is_whole]
        if len(partial) != 1 or partial[0][1].kind != "index":
            return None
        axis, item = partial[0]
        position, size = item.cut and item.cut.start, (self.x.shape or ())[axis]
        is_inside = isinstance(position, int) and isinstance(size, int) and -size <= position < size
        return (axis, position % size) if is_inside else None  # type: ignore[operator]

    @property
    def cuts(self) -> Mapping[int, Cut | None] | None:
        subscripts = self.subscripts
        if subscripts is None or any(item.kind != "cut" for item in subscripts):
            return None
        return {axis: item.cut for axis, item in enumerate(subscripts) if not item.is_whole}

    @property
    def subscripted(self) -> Mapping[int, Cut | Dim | None] | None:
        taken = enumerate(item for item in self.subscripts or () if item.kind != "new")
        partial = {axis: item for axis, item in taken if not item.is_whole}
        return {axis: item.cut if item.kind == "cut" else item.cut and item.cut.start for axis, item in partial.items()}

    def infer_shape(self) -> PartialShape:
        subscripts = self.subscripts
        if subscripts is None:
            return None
        remaining = iter(self.x.shape or ())
        shape: list[Dim | None] = []
        for kind, cut, _ in subscripts:
            size = 1 if kind == "new" else next(remaining)
            if kind != "index":
                taken = cut and window(cut, size)
                shape.append(None if taken is None else taken.length)
        return shape

    def evaluate(self, *data: Array) -> Array | None:
        subscripts = self.subscripts
        if subscripts is None or not all(item.is_constant for item in subscripts):
            return None
        keys: list[Any] = [
            None if kind == "new" or cut is None else cut.start if kind == "index" else cut.as_slice()
            for kind, cut, _ in subscripts
        ]
        return data[0][(*keys, ...)]

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        """A plain cut of each axis, then the axes that go and those that come."""
        subscripts = self.subscripts
        if subscripts is None or not all(item.is_constant for item in subscripts):
            return
        taken = [item for item in subscripts if item.kind != "new"]
        cuts = {axis: item.as_cut for axis, item in enumerate(taken) if not item.is_whole}
        result = StridedSlice.build(build, self.x, cuts) if cuts else self.x
        result = build.squeeze(result, [axis for axis, item in enumerate(taken) if item.kind == "index"])
        kept = [item for item in subscripts if item.kind != "index"]
        yield [build.unsqueeze(result, [axis for axis, item in enumerate(kept) if item.kind == "new"])]

    def axis_map(self) -> AxisMap | None:
        subscripts = self.subscripts
        if not subscripts or len(subscripts) > _MASK_BITS or self.strides is None:
            return None
        source = tuple(label for label, item in enumerate(subscripts) if item.kind != "new")
        result = tuple(label for label, item in enumerate(subscripts) if item.kind != "index")
        worked = tuple(label for label in source if not subscripts[label].is_whole)
        return AxisMap(len(subscripts), [source], [result], worked=worked)

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        subscripts = permute(self.subscripts or (), order)
        if all(item.is_constant for item in subscripts):
            return [self.subscript(build, inputs[0], subscripts)]
        # An axis that had no slot borrows the bounds of the first, and masks them.
        slots = [item.slot for item in subscripts]
        bounds = [build.pick(vector, [slot or 0 for slot in slots]) for vector in inputs[1:3]]
        masks = {
            name: _mask([absent if slot is None else getattr(self, name) >> slot & 1 for slot in slots])
            for name, absent in {"begin_mask": 1, "end_mask": 1, "new_axis_mask": 0, "shrink_axis_mask": 0}.items()
        }
        strides = [1 if slot is None else (self.strides or ())[slot] for slot in slots]
        return build.clone(self, [inputs[0], *bounds, inputs[3]], strides=strides, ellipsis_mask=0, **masks).outputs


def _mask(bits: Sequence[int]) -> int:
    return sum(bit << position for position, bit in enumerate(bits))


def _number(bound: Dim | None) -> int:
    """No axis is longer than an int32 counts, so a bound further out means the same as the furthest."""
    assert not isinstance(bound, dims.Expr)
    return max(-_INT32_MAX - 1, min(bound or 0, _INT32_MAX))


class Slice(slicing.Slice):
    """A start and a length for every axis, which must lie inside it. A length of -1 takes the rest."""

    @property
    def cuts(self) -> Mapping[int, Cut | None] | None:
        rank = self.x.rank
        if rank is None:
            return None
        starts, lengths = (value.entries or [None] * rank for value in self.inputs[1:3])
        return {axis: _as_cut(*pair) for axis, pair in enumerate(zip(starts, lengths, strict=True)) if pair != (0, -1)}

    def infer_shape(self) -> PartialShape:
        starts, lengths = (value.entries for value in self.inputs[1:3])
        if lengths is None:
            return super().infer_shape()
        shape: list[Dim | None] = []
        for axis, (length, size) in enumerate(zip(lengths, sizes(self.x, len(lengths)), strict=True)):
            if length == -1 and starts is not None and size is not None:
                shape.append(as_size(size - starts[axis]))
            else:
                shape.append(length if dims.at_least(length, 0) else None)
        return shape

    def axis_map(self) -> AxisMap | None:
        shape, result = self.x.shape, self.output.shape
        if shape is None or result is None:
            return None
        return same_axes(len(shape), worked=[axis for axis, size in enumerate(shape) if size != result[axis]])

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        return build.clone(self, [inputs[0], *(build.pick(vector, order) for vector in inputs[1:])]).outputs


def _as_cut(start: Dim | None, length: Dim | None) -> Cut | None:
    if start is None or length is None or not dims.at_least(start, 0):
        return None
    return Cut(start) if length == -1 else Cut(start, start + length) if dims.at_least(length, 0) else None


class Reverse(Op):
    moves_data = True
    axes = IntsOperand(1)

    def infer_shape(self) -> PartialShape:
        return self.x.shape

    def forwarded(self, index: int) -> Value | None:
        axes, shape = self.axes, self.x.shape
        return self.x if axes is not None and shape is not None and all(shape[axis] == 1 for axis in axes) else None

    def evaluate(self, *data: Array) -> Array | None:
        return None if self.axes is None else np.flip(data[0], self.axes)

    def axis_map(self) -> AxisMap | None:
        axes, rank = self.axes, self.x.rank
        return None if axes is None or rank is None else same_axes(rank, worked=axes_in(axes, rank))

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        return build.clone(self, inputs, axes=moved(self.axes or (), order)).outputs


class ReverseSequence(Op):
    batch_axis = Attr("batch_dim", 0)
    time_axis = Attr("seq_dim", -1)

    def infer_shape(self) -> PartialShape:
        return self.x.shape

    def axis_map(self) -> AxisMap | None:
        rank = self.x.rank
        return None if rank is None else same_axes(rank, worked=axes_in([self.time_axis], rank))

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        batch_axis, time_axis = moved([self.batch_axis, self.time_axis], order)
        return build.clone(self, inputs, batch_axis=batch_axis, time_axis=time_axis).outputs


TABLE: dict[str, type[Node]] = {
    "StridedSlice": StridedSlice,
    "Slice": Slice,
    "ReverseV2": Reverse,
    "ReverseSequence": ReverseSequence,
}
