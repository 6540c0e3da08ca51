"""ONNX's gathers and scatters."""

from __future__ import annotations

import numpy as np

from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Node, Value
from graphfold.ops.axes import AxisMap, span
from graphfold.ops.families import indexing
from graphfold.ops.families.selecting import AlongAxis
from graphfold.ops.op import Op, PartialShape
from graphfold.ops.params import Attr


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


class GatherElements(AlongAxis):
    data_slots = slice(0, 2)
    axis = Attr("axis", 0)

    def infer_shape(self) -> PartialShape:
        return self.inputs[1].shape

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


class ScatterND(Op):
    data_slots = slice(0, 3)

    def infer_shape(self) -> PartialShape:
        return self.x.shape

    def evaluate(self, *data: Array) -> Array | None:
        x, indices, updates = data
        return _scattered(self, x, tuple(np.moveaxis(indices, -1, 0)), updates) if indices.shape[-1] else None

    def axis_map(self) -> AxisMap | None:
        gather = _map_of_slices(self.inputs[1], self.x, 0)
        return gather and gather._replace(inputs=[*gather.inputs, None, *gather.outputs], outputs=gather.inputs)


TABLE: dict[str, type[Node]] = {
    "GatherElements": GatherElements,
    "GatherND": GatherND,
    "ScatterElements": ScatterElements,
    "Scatter": ScatterElements,
    "ScatterND": ScatterND,
}
