"""The questions that every known op can answer."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from graphfold.ir.dims import Dim, Shape
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import Node, Value
from graphfold.ir.tensor import Tensor

if TYPE_CHECKING:
    from graphfold.ops.axes import AxisMap, Order
    from graphfold.ops.builder import Builder

type PartialShape = Sequence[Dim | None] | None
"""None, whole or for one dim, is unknown."""
type TensorType = tuple[DType | None, PartialShape]


class Op(Node):
    """A node whose meaning is known. Every answer may be None, for "not known"."""

    pure = True
    data_slots: ClassVar[slice] = slice(0, 1)
    """Which inputs are data. The others are parameters, such as axes."""
    moves_data: ClassVar[bool] = False
    """It only selects and rearranges elements, so `evaluate` works on elements of any kind."""
    has_news = False
    """Its last inference learnt something that no value shows, such as the items of a sequence."""
    follows_types: ClassVar[bool] = False
    """What is inferred depends on its attributes and its inputs' types, shapes and entries, and on nothing else."""

    @property
    def foldable(self) -> bool:
        """False where the node tells a runtime something that its value does not."""
        return True

    @property
    def data(self) -> list[Value]:
        return self.inputs[self.data_slots]

    @property
    def x(self) -> Value:
        """The first data input."""
        first: int = self.data_slots.start
        return self.inputs[first]

    def infer(self) -> Sequence[TensorType]:
        """The type of each output. Raising ValueError or IndexError says that the node can't run."""
        return [(self.infer_dtype(), self.infer_shape())]

    def infer_dtype(self) -> DType | None:
        return self.x.dtype

    def infer_shape(self) -> PartialShape:
        return None

    def infer_entries(self) -> Sequence[Sequence[Dim | None]] | None:
        """The flattened elements of each output. Asked only when those are few and integers."""
        if not self.moves_data:
            return None
        arrays = [entry_array(value) for value in self.data]
        if any(array is None for array in arrays):
            return None
        return flattened(self.evaluate(*arrays))  # type: ignore[arg-type]

    def forwarded(self, index: int) -> Value | None:
        """The input that output `index` is a copy of, whenever it is computed."""
        return None

    def nonzero_sizes(self) -> Iterable[Dim]:
        """Sizes for which the op fails if they are zero."""
        return ()

    def multiply_adds(self) -> Sequence[Shape]:
        """How many its products take, as a sum of terms, each the sizes to multiply. Empty if that is not known."""
        return ()

    def evaluate(self, *data: Array) -> Array | list[Array] | None:
        """The outputs for these values of the data inputs."""
        return None

    def defer(self, *data: Tensor) -> Tensor | list[Tensor] | None:
        """The outputs as tensors that are computed when they are written, for large weights."""
        return None

    def decompositions(self, build: Builder) -> Iterable[Sequence[Value]]:
        """Its outputs from other ops, in each way that there is, the best first.

        Each is built when it is asked for, and is gone again if the next is, so they share no node.
        """
        return ()

    def axis_map(self) -> AxisMap | None:
        """How axes pass through the op. None pins the layout of its inputs and outputs."""
        return None

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        """The same op with its axes in another order.

        `inputs` are all its inputs, those that the axis map labels already laid out in `order`.
        """
        return build.clone(self, inputs).outputs


def origin(value: Value) -> Value:
    """The value that this one is a copy of."""
    while isinstance(value.producer, Op) and (source := value.producer.forwarded(value.index)) is not None:
        value = source
    return value


def entry_array(value: Value) -> Array | None:
    """A value's entries as an array of objects, on which NumPy's data movement works as it is."""
    entries, shape = value.entries, value.static_shape
    if entries is None or shape is None:
        return None
    array = np.empty(len(entries), object)
    array[:] = entries
    return array.reshape(shape)


def flattened(results: Array | list[Array] | None) -> list[Shape] | None:
    if results is None:
        return None
    return [tuple(np.ravel(result).tolist()) for result in (results if isinstance(results, list) else [results])]


def axis_in(axis: int, rank: int) -> int:
    """An axis that may count from the end, as a position."""
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def axes_in(axes: Iterable[int], rank: int) -> list[int]:
    return [axis_in(axis, rank) for axis in axes]


def agreed(sizes: Iterable[Dim]) -> Dim:
    """One of several sizes that an op forces to be equal: a number if there is one."""
    return min(sizes, key=lambda size: not isinstance(size, int))


def vector_length(value: Value) -> int | None:
    shape = value.static_shape
    return shape[0] if shape is not None and len(shape) == 1 else None
