"""ONNX's ops that move elements about, read shapes, or make tensors from sizes."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from graphfold.ir import dims, dtypes
from graphfold.ir.dims import Dim, Shape
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import ABSENT, Node, Value
from graphfold.ir.tensor import ArrayTensor, Tensor
from graphfold.ops.axes import AxisMap, Order, moved, same_axes, span
from graphfold.ops.families import generating, reshaping, selecting, slicing
from graphfold.ops.families.slicing import Cut
from graphfold.ops.onnx.images import as_image
from graphfold.ops.op import axes_in, vector_length
from graphfold.ops.params import Attr, Fixed, Ints, IntsOperand, Param, RealAttr, StatedAttr

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder

_FAR = 2**63 - 1
_MOST_RUNS = 16


class _Perm(Attr[Ints | None]):
    """Without the attribute, the axes are reversed."""

    def read(self, node: Node) -> Ints | None:
        perm: Ints | None = node.attrs.get("perm")
        rank = node.inputs[0].rank
        return span(rank)[::-1] if perm is None and rank is not None else perm


class Transpose(reshaping.Transpose):
    perm = _Perm("perm", None)


class _ZeroCopies(Param[bool]):
    def read(self, node: Node) -> bool:
        return not node.attrs.get("allowzero", 0)

    def write(self, build: Builder, node: Node, setting: bool) -> None:
        Attr("allowzero", 0).write(build, node, int(not setting))


class Reshape(reshaping.Reshape):
    zero_copies = _ZeroCopies()
    can_copy = True


class Squeeze(reshaping.Squeeze):
    axes = IntsOperand(1, (), attr="axes", since=13)


class Unsqueeze(reshaping.Unsqueeze):
    axes = IntsOperand(1, attr="axes", since=13)
    takes_many = True

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        yield from super().decompositions(build)
        if added := self.added:
            yield [reduce(lambda x, axis: build.unsqueeze(x, [axis]), added, self.x)]


class Flatten(reshaping.Flatten):
    axis = Attr("axis", 1)


class Slice(slicing.Slice):
    starts = IntsOperand(1, attr="starts", since=10)
    ends = IntsOperand(2, attr="ends", since=10)
    axes = IntsOperand(3, (), attr="axes", since=10)
    steps = IntsOperand(4, (), attr="steps", since=10)

    @classmethod
    def build(cls, build: Builder, x: Value, cuts: Mapping[int, Cut]) -> Value:
        starts = [(0 if step > 0 else -1) if start is None else start for start, _, step in cuts.values()]
        ends = [(_FAR if step > 0 else -_FAR) if stop is None else stop for _, stop, step in cuts.values()]
        steps = [cut.step for cut in cuts.values()]
        return build.make(Slice, x, starts=starts, ends=ends, axes=list(cuts), steps=() if set(steps) == {1} else steps)

    @property
    def sliced(self) -> list[int] | None:
        rank, axes = self.x.rank, self.axes
        if axes == ():
            count = len(self.attrs["starts"]) if self.version < 10 else vector_length(self.inputs[1])
            axes = None if count is None else span(count)
        return None if rank is None or axes is None else axes_in(axes, rank)

    @property
    def cuts(self) -> Mapping[int, Cut | None] | None:
        axes, shape, steps = self.sliced, self.x.shape, self.steps
        if axes is None or shape is None:
            return None
        starts, ends = (self.starts, self.ends) if self.version < 10 else (value.entries for value in self.inputs[1:3])
        if starts is None or ends is None or steps is None:
            return dict.fromkeys(axes)
        bounds = zip(axes, starts, ends, steps or [1] * len(axes), strict=True)
        return {axis: _as_python_cut(start, end, step, shape[axis]) for axis, start, end, step in bounds}

    def axis_map(self) -> AxisMap | None:
        rank, axes = self.x.rank, self.sliced
        return None if rank is None or axes is None else same_axes(rank, worked=axes)

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        axes = moved(self.sliced or (), order)
        return build.clone(self, inputs, axes=axes if self.version < 10 else build.ints(axes, inputs[1].dtype)).outputs

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        yield from super().decompositions(build)
        if self.axes == () and (sliced := self.sliced):
            yield build.clone(
                self, axes=sliced if self.version < 10 else build.ints(sliced, self.inputs[1].dtype)
            ).outputs
        windows, cuts, x = self.windows, (self.cuts or {}).values(), self.x
        if windows and self.output.static_shape and x.static_shape and all(cut and cut.is_constant for cut in cuts):
            for axis, (first, length, step) in cast(dict[int, tuple[int, int, int]], windows).items():
                x = build.make(Gather, x, build.ints(range(first, first + length * step, step)), axis=axis)
            yield [x]


def _as_python_cut(start: Dim, end: Dim, step: int, size: Dim) -> Cut | None:
    if step > 0:
        return Cut(start, None if isinstance(end, int) and end >= dims.MAX_DIM and _covers(end, size) else end, step)
    # Going backward, ONNX Runtime and the standard disagree on a very large end.
    if not isinstance(start, int) or not isinstance(end, int) or end >= dims.MAX_DIM:
        return None
    if start < -1 and not dims.at_least(size, -start):  # ONNX moves it up to the first element.
        if not isinstance(size, int):
            return None
        start = 0
    return Cut(start, None if end <= -dims.MAX_DIM and _covers(-end, size) else end, step)


def _covers(bound: int, size: Dim) -> bool:
    return not isinstance(size, int) or size < bound


class Concat(selecting.Concat):
    axis = Attr("axis", None)


class Split(selecting.Split):
    axis = StatedAttr("axis", 0)
    sizes = IntsOperand(1, (), attr="split", since=13)

    def part_sizes(self, size: Dim) -> Sequence[Dim | None]:
        count = len(self.outputs)
        if (given := Split.sizes.value(self)) is not None and given.shape != (0,):
            stated = given.entries or given.ints
            return [None] * count if stated is None else list(map(selecting.as_size, stated))
        if self.sizes:
            return self.sizes
        part = dims.ceil_div(size, count) if "num_outputs" in self.attrs else dims.floor_div(size, count)
        last = selecting.as_size(size - part * (count - 1)) if "num_outputs" in self.attrs else part
        return [*[part] * (count - 1), last]

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        yield build.clone(self, axis=self.axis).outputs
        yield from super().decompositions(build)


class _GatheredAxis(StatedAttr[int]):
    def write(self, build: Builder, node: Node, setting: Any) -> None:
        """A vector of sizes, which consumers fold, is spared the attribute."""
        (Attr if node.inputs[0].rank == 1 else StatedAttr).write(self, build, node, setting)


class Gather(selecting.Gather):
    axis = _GatheredAxis("axis", 0)
    wraps = True

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        """With its axis stated. A few constant positions are slices, one for each run of neighbours."""
        yield build.clone(self, axis=self.axis).outputs
        axis, positions = self.position, self.indices.ints
        size = None if axis is None else (self.x.shape or ())[axis]
        if axis is None or not positions or self.indices.rank != 1 or not isinstance(size, int) or not size:
            return
        runs: list[range] = []
        for position in (position % size for position in positions):
            first = runs.pop().start if runs and runs[-1].stop == position else position
            runs.append(range(first, position + 1))
        if len(runs) <= _MOST_RUNS:
            parts = [Slice.build(build, self.x, {axis: Cut(run.start, run.stop)}) for run in runs]
            yield [build.make(Concat, *parts, axis=axis) if parts[1:] else parts[0]]


class Pad(selecting.Pad):
    pads = IntsOperand(1, attr="pads", since=11)
    axes = IntsOperand(3, ())
    stated_mode = StatedAttr("mode", "constant")
    stated_fill = RealAttr("value", 0)

    @classmethod
    def build(cls, build: Builder, x: Value, amounts: Sequence[tuple[Dim, Dim]], fill: float) -> Value:
        params = {"pads": [pair[side] for side in (0, 1) for pair in amounts], "stated_mode": "constant"}
        if build.dialect.version < 11:
            return build.make(Pad, x, stated_fill=fill, **params)
        assert x.dtype is not None
        return build.make(Pad, x, ABSENT, build.scalar(fill, x.dtype) if fill else ABSENT, **params)

    @property
    def amounts(self) -> Sequence[tuple[Dim, Dim]] | None:
        pads: Shape | None = self.pads if self.version < 11 else self.inputs[1].entries
        rank, axes = self.x.rank, self.axes
        if pads is None or rank is None or axes is None:
            return None
        padded = axes_in(axes, rank) if axes else span(rank)
        pairs = dict(zip(padded, zip(pads[: len(padded)], pads[len(padded) :], strict=True), strict=True))
        return [pairs.get(axis, (0, 0)) for axis in range(rank)]

    @property
    def mode(self) -> str:
        return self.stated_mode

    @property
    def fill(self) -> float | None:
        given = self.operand(2)
        fill: float | None = self.attrs.get("value", 0) if given is None else given.scalar
        return fill

    def with_amounts(self, build: Builder, x: Value, amounts: Sequence[tuple[Dim, Dim]]) -> Value | None:
        pads = [pair[side] for side in (0, 1) for pair in amounts]
        is_constant = all(isinstance(amount, int) for amount in pads)
        return build.with_data(self, x, pads=pads, axes=(), stated_mode=self.mode) if is_constant else None

    def axis_map(self) -> AxisMap | None:
        return None if self.axes is None else super().axis_map()

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        if self.axes:
            return build.clone(self, inputs, axes=moved(self.axes, order)).outputs
        positions = [*order, *(len(order) + axis for axis in order)]
        pads = build.pick(inputs[1], positions) if self.pads is None else [self.pads[i] for i in positions]
        return build.clone(self, inputs, pads=pads).outputs

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        yield build.clone(self, stated_mode=self.mode).outputs
        amounts = [(a, b) for a, b in self.amounts or () if isinstance(a, int) and isinstance(b, int)]
        if not amounts or len(amounts) != self.x.rank:
            return
        cuts = {axis: Cut(max(-a, 0), min(b, 0) or None) for axis, (a, b) in enumerate(amounts) if min(a, b) < 0}
        added = [(max(a, 0), max(b, 0)) for a, b in amounts]
        padded = [axis for axis, pair in enumerate(added) if any(pair)]
        if cuts and {*cuts} & {*padded} and self.mode != "constant":
            return  # Runtimes differ on whether they mirror what is cropped.

        def pad(x: Value, amounts: Sequence[tuple[int, int]]) -> Value:
            return (self.with_amounts(build, x, amounts) if padded else None) or x

        def cropped() -> Value:
            return Slice.build(build, self.x, cuts) if cuts else self.x

        yield [pad(cropped(), added)]
        yield from as_image(
            build, cropped(), padded, lambda x, axes: pad(x, [(0, 0) if a is None else added[a] for a in axes])
        )


class ShapeOf(generating.ShapeOf):
    dtype = Fixed(dtypes.INT64)
    start = Attr("start", 0)
    end = Attr[int | None]("end", None)

    @classmethod
    def can_slice(cls, version: int) -> bool:
        return version >= 15

    @classmethod
    def build(cls, build: Builder, x: Value, axes: range, dtype: DType) -> Value:
        return build.make(ShapeOf, x, dtype=dtype, start=axes.start, end=None if axes.stop == x.rank else axes.stop)

    @property
    def axes(self) -> range | None:
        rank = self.x.rank
        return None if rank is None else range(rank)[self.start : self.end]


class SizeOf(generating.SizeOf):
    dtype = Fixed(dtypes.INT64)


class ConstantOfShape(generating.Fill):
    value = Attr[Tensor | None]("value", None)

    @classmethod
    def build(cls, build: Builder, target: Value, element: Array) -> Value:
        return build.make(ConstantOfShape, target, value=ArrayTensor(element.reshape(1)))

    @property
    def element(self) -> Array:
        tensor = self.value
        if tensor is not None and not isinstance(tensor, Tensor):
            raise ValueError("its value is no tensor that is known here")
        return np.zeros((), np.float32) if tensor is None else np.reshape(tensor.array(), ())

    def infer_dtype(self) -> DType:
        return dtypes.of(self.element)


TABLE: dict[str, type[Node]] = {
    "Transpose": Transpose,
    "Reshape": Reshape,
    "Squeeze": Squeeze,
    "Unsqueeze": Unsqueeze,
    "Flatten": Flatten,
    "Slice": Slice,
    "Concat": Concat,
    "Split": Split,
    "Gather": Gather,
    "Expand": selecting.Expand,
    "Tile": selecting.Tile,
    "Pad": Pad,
    "Shape": ShapeOf,
    "Size": SizeOf,
    "ConstantOfShape": ConstantOfShape,
    "Range": generating.Range,
}
