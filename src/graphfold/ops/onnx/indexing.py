"""ONNX's ops that read, write or find elements by position."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from graphfold.ir import dims, dtypes
from graphfold.ir.dims import Dim
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import Node, Value
from graphfold.ir.tensor import SMALL_BYTES
from graphfold.ops.axes import AxisMap, Order, moved, same_axes, span, without
from graphfold.ops.families import indexing
from graphfold.ops.families.selecting import AlongAxis, Expand, Tile
from graphfold.ops.onnx.signal import stated_size
from graphfold.ops.op import Op, PartialShape, TensorType, axis_in
from graphfold.ops.params import Attr, real

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


def _positions(indices: Array, axis: int) -> tuple[Array, ...]:
    """For each of the indices, the element that it names: its own position, but for one axis."""
    grid: list[Array] = list(np.indices(indices.shape, sparse=True))
    grid[axis] = indices
    return tuple(grid)


def _scattered(node: Node, x: Array, positions: tuple[Array, ...], updates: Array) -> Array | None:
    """None where the order of the writes could matter."""
    targets = np.arange(x.size).reshape(x.shape)[positions]
    if node.attrs.get("reduction", "none") != "none" or np.unique(targets).size != targets.size:
        return None
    result = x.copy()
    result[positions] = updates
    return result


class GatherElements(AlongAxis, indexing.Lookup):
    data_slots = slice(0, 2)
    axis = Attr("axis", 0)

    def infer_shape(self) -> PartialShape:
        return self.inputs[1].shape

    @property
    def indexed_axes(self) -> int | None:
        """It takes whole rows where its indices are repeated along the axes behind its own."""
        indices, axis = self.inputs[1], self.position
        repeat = indices.made_by(Expand) or indices.made_by(Tile)
        if repeat is None or axis is None or not indices.shape or not self.x.shape:
            return None
        front, back = indices.shape[: axis + 1], indices.shape[axis + 1 :]
        return axis + 1 if repeat.x.shape == (*front, *[1] * len(back)) and self.x.shape[axis + 1 :] == back else None

    def look_up(self, build: Builder, x: Value) -> Value | None:
        count, rows = self.indexed_axes or 0, self.inputs[1].producer.inputs[0]
        back, rank, own = (x.shape or ())[count:], x.rank or 0, rows.rank or 0
        if not all(isinstance(size, int) for size in back):
            return None
        rows = build.unsqueeze(build.squeeze(rows, range(rank, own)), range(own, rank))
        return build.with_data(self, x, build.make(Expand, rows, target=(*[1] * count, *back)), axis=count - 1)

    def evaluate(self, *data: Array) -> Array:
        x, indices = data
        return np.asarray(x[_positions(indices, self.axis)])


class ScatterElements(AlongAxis):
    data_slots = slice(0, 3)
    axis = Attr("axis", 0)

    def evaluate(self, *data: Array) -> Array | None:
        x, indices, updates = data
        return _scattered(self, x, _positions(indices, self.axis), updates)


def _map_of_slices(indices: Value, x: Value, batch_dims: int) -> AxisMap | None:
    """The map from a tensor to the slices that `indices` name in it. Only a slice's axes can change places."""
    if x.rank is None or not indices.shape or not isinstance(depth := indices.shape[-1], int):
        return None
    indexed, listed = batch_dims + depth, len(indices.shape) - 1
    first = indexed + listed
    labels = span(first + x.rank - indexed)
    whole, slices = labels[:indexed] + labels[first:], labels[indexed:]
    return AxisMap(len(labels), [whole], [slices], accepts=lambda order: order[:first] == labels[:first])


class GatherND(indexing.GatherND):
    batch_dims = Attr("batch_dims", 0)

    def axis_map(self) -> AxisMap | None:
        return _map_of_slices(self.inputs[1], self.x, self.batch_dims)


class ScatterND(indexing.ScatterND):
    @property
    def overwrites(self) -> bool:
        return bool(self.attrs.get("reduction", "none") == "none")

    def evaluate(self, *data: Array) -> Array | None:
        x, indices, updates = data
        return _scattered(self, x, tuple(np.moveaxis(indices, -1, 0)), updates) if indices.shape[-1] else None

    def axis_map(self) -> AxisMap | None:
        gather = _map_of_slices(self.inputs[1], self.x, 0)
        return gather and gather._replace(inputs=[*gather.inputs, None, *gather.outputs], outputs=gather.inputs)


class TensorScatter(AlongAxis):
    """Writes an update into a cache, at a position for each item of the batch."""

    data_slots = slice(0, 2)
    axis = Attr("axis", -2)

    def axis_map(self) -> AxisMap | None:
        """The first axis must be the batch. Without positions, it is any but the one that is written along."""
        if (axis_map := super().axis_map()) is None:
            return None
        has_positions, written = self.operand(2) is not None, self.position
        return axis_map._replace(
            inputs=[*axis_map.inputs, None],
            accepts=lambda order: order[0] == 0 if has_positions else order[0] != written,
        )


def _small_array(value: Value) -> Array | None:
    """The elements of a constant that is cheap to look at whenever a shape is inferred."""
    tensor = value.tensor
    return tensor.array() if tensor is not None and tensor.dtype.native and tensor.nbytes <= SMALL_BYTES else None


class OneHot(indexing.OneHot):
    data_slots = slice(0, 3)

    @property
    def depth(self) -> Dim | None:
        depth = real(self.inputs[1])
        return stated_size(depth) if depth.scalar is None else int(depth.scalar)

    def evaluate(self, *data: Array) -> Array | None:
        indices, depth, values = data
        if indices.dtype.kind != "i" or (self.version < 11 and (indices < 0).any()):
            return None
        count, wide = int(depth.item()), indices.astype(np.int64)
        is_hot = np.where(wide < 0, wide + count, wide)[..., None] == np.arange(count)
        return np.asarray(np.moveaxis(np.take(values, is_hot.astype(np.uint8)), -1, self.axis))


class NonZero(Op):
    def infer_dtype(self) -> DType:
        return dtypes.INT64

    def infer_shape(self) -> PartialShape:
        known = _small_array(self.x)
        # Of a scalar, the standard gives no rows and ONNX Runtime one.
        return self.x.rank or None, None if known is None else int(np.count_nonzero(known))

    def evaluate(self, *data: Array) -> Array | None:
        return np.array(np.nonzero(data[0]), np.int64) if data[0].ndim else None


class _Filter(Op):
    """Keeps some of the items along an axis, or without one, some of all the elements."""

    axis = Attr[int | None]("axis", None)

    def axis_map(self) -> AxisMap | None:
        rank = self.x.rank
        return None if rank is None or self.axis is None else same_axes(rank, worked=[axis_in(self.axis, rank)])

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        return build.clone(self, inputs, axis=moved([self.axis or 0], order)[0]).outputs


class Compress(_Filter):
    data_slots = slice(0, 2)

    def infer_shape(self) -> PartialShape:
        shape, axis, condition = self.x.shape, self.axis, _small_array(self.inputs[1])
        if axis is None:
            shape, axis = None if shape is None else (dims.product(shape),), 0
        if shape is None:
            return [None] if self.axis is None else None
        result: list[Dim | None] = list(shape)
        is_covered = condition is not None and dims.at_least(shape[axis], condition.size)
        result[axis] = int(np.count_nonzero(condition)) if is_covered and condition is not None else None
        return result

    def evaluate(self, *data: Array) -> Array:
        return np.compress(data[1], data[0], self.axis)


class Unique(_Filter):
    """It gives the distinct items, where each is first found, which of them each item is, and their counts."""

    def axis_map(self) -> AxisMap | None:
        """Its axis may go anywhere. The order of the others decides how items compare."""
        if (axis_map := super().axis_map()) is None:
            return None
        others = list(without(axis_map.rank, axis_map.worked))
        return axis_map._replace(accepts=lambda order: [label for label in order if label in others] == others)

    def infer(self) -> Sequence[TensorType]:
        shape, axis = self.x.shape, self.axis
        distinct: list[Dim | None] | None = [None]
        count = self.x.size
        if axis is not None and shape is None:
            distinct = None
        elif axis is not None and shape is not None:
            distinct = [*shape]
            distinct[axis], count = None, shape[axis]
        return [(self.x.dtype, distinct), (dtypes.INT64, [None]), (dtypes.INT64, [count]), (dtypes.INT64, [None])]


TABLE: dict[str, type[Node]] = {
    "GatherElements": GatherElements,
    "GatherND": GatherND,
    "ScatterElements": ScatterElements,
    "Scatter": ScatterElements,
    "ScatterND": ScatterND,
    "TensorScatter": TensorScatter,
    "OneHot": OneHot,
    "NonZero": NonZero,
    "Compress": Compress,
    "Unique": Unique,
}
