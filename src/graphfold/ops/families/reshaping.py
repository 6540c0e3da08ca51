"""Ops that keep every element and change only the shape or the order of the axes."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar

from graphfold.ir import dims
from graphfold.ir.dims import Dim, Shape
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Value
from graphfold.ir.tensor import Tensor
from graphfold.ops.axes import AxisMap, Order, moved, permute, span, without
from graphfold.ops.op import Op, PartialShape, axes_in, vector_length
from graphfold.ops.params import Ints, IntsOperand, Param

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class Transpose(Op):
    follows_types = True
    moves_data = True
    perm: Param[Ints | None]
    """Output axis i is input axis perm[i]. Entries are never negative."""

    def infer_shape(self) -> PartialShape:
        perm, shape = self.perm, self.x.shape
        if perm is None:
            return None if shape is None else [None] * len(shape)
        if sorted(perm) != list(range(len(perm if shape is None else shape))):
            raise ValueError(f"{list(perm)} is not a permutation of its input's axes")
        return [None] * len(perm) if shape is None else permute(shape, perm)

    def evaluate(self, *data: Array) -> Array | None:
        return None if self.perm is None else data[0].transpose(self.perm)

    def defer(self, *data: Tensor) -> Tensor | None:
        return None if self.perm is None else data[0].transposed(self.perm)


class Reshaping(Op):
    """Any op whose result has its input's elements in the same order."""

    follows_types = True
    moves_data = True

    def infer_entries(self) -> Sequence[Shape] | None:
        entries = self.x.entries
        return None if entries is None else [entries]

    def evaluate(self, *data: Array) -> Array | None:
        shape = self.output.static_shape
        return None if shape is None else data[0].reshape(shape)

    def defer(self, *data: Tensor) -> Tensor | None:
        shape = self.output.static_shape
        return None if shape is None else data[0].reshaped(shape)

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        shape = self.output.shape
        target = None if shape is None else build.native(Reshape).constant_target(self.x.shape, shape)
        if target is not None:
            yield [build.reshape(self.x, target)]


class Reshape(Reshaping):
    """One entry of the target may be -1, for whatever is left."""

    target = IntsOperand(1)
    zero_copies: Param[bool]
    """A 0 in the target stands for the input's size on that axis."""
    can_copy: ClassVar[bool]
    """`zero_copies` holds for the Reshapes that graphfold builds."""

    def infer_shape(self) -> PartialShape:
        entries = self.inputs[1].entries
        if entries is None:
            rank = vector_length(self.inputs[1])
            return None if rank is None else [None] * rank
        return resolve_target(entries, self.x.shape, zero_copies=self.zero_copies)

    def nonzero_sizes(self) -> Iterable[Dim]:
        entries = self.inputs[1].entries
        source = self.x.shape
        if entries is None or not self.zero_copies:
            return ()
        if -1 in entries:
            return [size for size in _stated_sizes(entries, source, zero_copies=True) if size is not None]
        # A 0 past the input's last axis has nothing to copy.
        return [] if source is None else [size for size in entries[len(source) :] if dims.at_least(size, 0)]

    @classmethod
    def constant_target(cls, source: Shape | None, result: Shape, nonzero: Collection[Dim] = ()) -> Ints | None:
        """Numbers that reshape `source` to `result` at every size, zero included, if there are any."""
        target = []
        for axis, size in enumerate(result):
            if isinstance(size, int) and (size or not cls.can_copy):
                target.append(size)
            elif cls.can_copy and source is not None and source[axis : axis + 1] == (size,):
                target.append(0)
            else:
                target.append(-1)
        if -1 in target:
            others = [size for size, entry in zip(result, target, strict=True) if entry != -1]
            if len(others) < len(result) - 1 or not all(dims.at_least(size, 1) or size in nonzero for size in others):
                return None
        return tuple(target)


def resolve_target(target: Shape, source: Shape | None, *, zero_copies: bool) -> list[Dim | None]:
    """The shape that a Reshape with this target gives, wherever it does not fail."""
    sizes = _stated_sizes(target, source, zero_copies=zero_copies)
    others = [size for size in sizes if size is not None]
    if source is None or -1 not in target or len(others) != len(sizes) - 1:
        return sizes
    if not zero_copies:
        # Beside a size of 0, runtimes work -1 out from the other sizes on both sides.
        vanishing = [Counter(size for size in shape if not dims.at_least(size, 1)) for shape in (others, source)]
        if vanishing[0] and vanishing[0] != vanishing[1]:
            return sizes
    divisor = dims.product(others)
    if divisor != 0:
        sizes[target.index(-1)] = dims.floor_div(dims.product(source), divisor)
    return sizes


def copies_safely(target: Shape, source: Shape, result: Shape, nonzero: Collection[Dim]) -> bool:
    """Whether a target whose zeros copy gives `result`, and does not fail where one of its sizes is 0."""
    return tuple(resolve_target(target, source, zero_copies=True)) == result and all(
        axis < len(source) and (entry != result[axis] or dims.zero_implies(entry, source[axis]))
        for axis, entry in enumerate(target)
        if not (entry == -1 or dims.at_least(entry, 1) or entry in nonzero)
    )


def _stated_sizes(target: Shape, source: Shape | None, *, zero_copies: bool) -> list[Dim | None]:
    """The result's sizes, with None for any that may be left to -1."""
    sizes: list[Dim | None] = []
    for axis, entry in enumerate(target):
        if not dims.at_least(entry, 0):
            sizes.append(None)
        elif not zero_copies or dims.at_least(entry, 1):
            sizes.append(entry)
        elif source is None or (entry == 0 and axis >= len(source)):
            sizes.append(None)
        elif entry == 0:
            sizes.append(source[axis])
        elif axis >= len(source) or dims.zero_implies(entry, source[axis]) or _copying_fails(target, source, axis):
            sizes.append(entry)
        else:
            sizes.append(dims.select(entry, entry, source[axis]))
    return sizes


def _copying_fails(target: Shape, source: Shape, axis: int) -> bool:
    """Whether the input is empty but the result is not, if this entry is 0 and copies a size that isn't."""

    def is_nonzero(size: Dim) -> bool:
        return dims.zero_implies(size, source[axis])

    return dims.zero_implies(target[axis], dims.product(source)) and all(
        dims.at_least(entry, 0) and (other >= len(source) or is_nonzero(entry) or is_nonzero(source[other]))
        for other, entry in enumerate(target)
    )


class Squeeze(Reshaping):
    axes: Param[Ints | None]
    """Empty for every axis of size 1."""

    @property
    def dropped(self) -> list[int] | None:
        axes, shape = self.axes, self.x.shape
        if axes is None or shape is None:
            return None
        if axes:
            return sorted(set(axes_in(axes, len(shape))))
        decided = all(size == 1 or dims.differ(size, 1) for size in shape)
        return [axis for axis, size in enumerate(shape) if size == 1] if decided else None

    def infer_shape(self) -> PartialShape:
        dropped, shape = self.dropped, self.x.shape
        if dropped is None or shape is None:
            return None
        if any(dims.differ(shape[axis], 1) for axis in dropped):
            raise ValueError("it drops an axis whose size is not 1")
        return permute(shape, without(len(shape), dropped))

    def axis_map(self) -> AxisMap | None:
        dropped, rank = self.dropped, self.x.rank
        return None if not dropped or rank is None else AxisMap(rank, [span(rank)], [without(rank, dropped)])

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        return [build.squeeze(inputs[0], sorted(moved(self.dropped or (), order)))]


class Unsqueeze(Reshaping):
    axes: Param[Ints | None]
    takes_many: ClassVar[bool] = False
    """One node can add several axes."""

    @classmethod
    def build(cls, build: Builder, x: Value, added: Sequence[int]) -> Value:
        return build.make(Unsqueeze, x, axes=tuple(added))

    @property
    def added(self) -> list[int] | None:
        axes, rank = self.axes, self.x.rank
        return None if axes is None or rank is None else sorted(axes_in(axes, rank + len(axes)))

    def infer_shape(self) -> PartialShape:
        added, shape = self.added, self.x.shape
        if added is None or shape is None:
            return None
        result = list(shape)
        for axis in added:
            result.insert(axis, 1)
        return result

    def axis_map(self) -> AxisMap | None:
        added, rank = self.added, self.output.rank
        return None if added is None or rank is None else AxisMap(rank, [without(rank, added)], [span(rank)])

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        return [build.unsqueeze(inputs[0], moved(self.added or (), order))]


class Flatten(Reshaping):
    """A matrix whose rows are the axes before `axis`."""

    axis: Param[int]

    def infer_shape(self) -> PartialShape:
        shape = self.x.shape
        if shape is None:
            return [None, None]
        return dims.product(shape[: self.axis]), dims.product(shape[self.axis :])


def through_matrix(build: Builder, node: Op, compute: Callable[[Value], Value]) -> Iterator[Sequence[Value]]:
    """An op that works on the last axis alone, computed on a matrix of its input's rows."""
    shape, result = node.x.shape, node.output.shape
    target = None if result is None else build.native(Reshape).constant_target(None, result)
    if shape and target and len(shape) > 2 and isinstance(width := shape[-1], int) and width:
        yield [build.reshape(compute(build.reshape(node.x, (-1, width))), target)]
