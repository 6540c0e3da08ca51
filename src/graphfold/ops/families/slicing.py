"""Slices, and the sizes that they give at every size of their input."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from graphfold.ir import dims
from graphfold.ir.dims import Dim
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Value
from graphfold.ir.tensor import Tensor
from graphfold.ops.op import Op, PartialShape

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class Cut(NamedTuple):
    """The bounds of a Python slice, which may be symbolic."""

    start: Dim | None = None
    stop: Dim | None = None
    step: int = 1

    @property
    def is_constant(self) -> bool:
        return not isinstance(self.start, dims.Expr) and not isinstance(self.stop, dims.Expr)

    def as_slice(self) -> slice:
        return slice(*self)


class Window(NamedTuple):
    """The positions that a cut takes. `first` means nothing if `length` is 0."""

    first: Dim
    length: Dim
    step: int


def window(cut: Cut, size: Dim) -> Window | None:
    """None if the sign of a bound is not known."""
    start, stop, step = cut
    if isinstance(size, int) and cut.is_constant:
        taken = range(size)[cut.as_slice()]
        return Window(taken.start, len(taken), step)
    if not all(bound is None or dims.at_least(bound, 0) or dims.at_most(bound, -1) for bound in (start, stop)):
        return None
    if step < 0:  # Counted from the other end, it is a forward cut.
        start, stop = (None if bound is None else -1 - bound for bound in (start, stop))
        mirrored = window(Cut(start, stop, -step), size)
        return mirrored and Window(size - 1 - mirrored.first, mirrored.length, step)
    first = 0 if start is None else start if dims.at_least(start, 0) else dims.maximum(size + start, 0)
    end = size if stop is None else dims.minimum(stop, size) if dims.at_least(stop, 0) else size + stop
    if end == size and start is not None and not dims.at_least(start, 0):
        reach = dims.minimum(-start, size)
    else:
        reach = dims.maximum(end - first, 0)
    return Window(first, dims.ceil_div(reach, step), step)


class Slice(Op):
    follows_types = True
    moves_data = True

    @classmethod
    def build(cls, build: Builder, x: Value, cuts: Mapping[int, Cut]) -> Value:
        """A slice with constant cuts. One that steps backward must not start before the axis does."""
        raise NotImplementedError

    @property
    def cuts(self) -> Mapping[int, Cut | None] | None:
        """The axes that are cut, with None for a cut that is not known.

        None if the axes are not known, or if the op also adds or drops some.
        """
        raise NotImplementedError

    @property
    def subscripted(self) -> Mapping[int, Cut | Dim | None] | None:
        """The `cuts`, also where it adds or drops axes. An index stands for an axis that is dropped."""
        return self.cuts

    @property
    def windows(self) -> dict[int, Window | None] | None:
        cuts, shape = self.cuts, self.x.shape
        if cuts is None or shape is None:
            return None
        return {axis: cut and window(cut, shape[axis]) for axis, cut in cuts.items()}

    def infer_shape(self) -> PartialShape:
        windows, shape = self.windows, self.x.shape
        if shape is None:
            return None
        if windows is None:
            return [None] * len(shape)
        result: list[Dim | None] = list(shape)
        for axis, taken in windows.items():
            result[axis] = None if taken is None else taken.length
        return result

    def evaluate(self, *data: Array) -> Array | None:
        (x,) = data
        cuts = self.cuts
        if cuts is None or not all(cut is not None and cut.is_constant for cut in cuts.values()):
            return None
        return x[tuple((cuts.get(axis) or Cut()).as_slice() for axis in range(x.ndim))] if x.ndim else x

    def defer(self, *data: Tensor) -> Tensor | None:
        windows, shape = self.windows, self.output.static_shape
        if windows is None or shape is None or 0 in shape:
            return None
        starts = [0] * len(shape)
        for axis, taken in windows.items():
            if taken is None or taken.step != 1 or not isinstance(taken.first, int):
                return None
            starts[axis] = taken.first
        return data[0].cropped(starts, shape)
