"""TensorFlow's ops that join, split, pick from, repeat or pad tensors."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from graphfold.ir import dims
from graphfold.ir.dims import Dim
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import Node, Value
from graphfold.ops.axes import Order
from graphfold.ops.families import indexing, selecting
from graphfold.ops.families.elementwise import Identity
from graphfold.ops.families.selecting import as_size
from graphfold.ops.families.slicing import Cut, Slice
from graphfold.ops.graphdef.base import Respelled, Stated, Varying, margins, stated_shape, stated_size
from graphfold.ops.graphdef.generating import Fill
from graphfold.ops.op import Op, PartialShape, axis_in
from graphfold.ops.params import Attr, Fixed, IntOperand, Ints, IntsOperand

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class _Concat(Respelled, selecting.Concat):
    def respell(self) -> None:
        if len(self.data) == 1:
            self.set_inputs(self.data)
            self.become("Identity", Identity)


class ConcatV2(_Concat):
    data_slots = slice(0, -1)
    axis = IntOperand(-1)


class Concat(_Concat):
    data_slots = slice(1, None)
    axis = IntOperand(0)


class SplitV(selecting.Split):
    sizes = IntsOperand(1)
    axis = IntOperand(2)

    def part_sizes(self, size: Dim) -> Sequence[Dim | None]:
        given: Sequence[Dim | None] = self.inputs[1].entries or [None] * len(self.outputs)
        parts = [part if part is not None and dims.at_least(part, 0) else None for part in given]
        if -1 in given and parts.count(None) == 1:
            parts[given.index(-1)] = as_size(size - sum(part for part in parts if part is not None))
        return parts


class Split(selecting.Split):
    data_slots = slice(1, 2)
    axis = IntOperand(0)
    sizes = Fixed[Ints](())

    def part_sizes(self, size: Dim) -> Sequence[Dim | None]:
        return [dims.floor_div(size, len(self.outputs))] * len(self.outputs)


class Pack(selecting.Stack):
    axis = Stated("axis", 0)

    def infer_entries(self) -> Sequence[Sequence[Dim | None]] | None:
        if self.output.rank == 1:  # A shape, of which some sizes may be known.
            return [[None if part.entries is None else part.entries[0] for part in self.inputs]]
        return super().infer_entries()


class Unpack(selecting.Unstack):
    axis = Attr("axis", 0)


class _AlwaysWritten(IntOperand):
    def read(self, node: Node) -> Any:
        return super().read(node) if node.operand(self.index) else 0


class Gather(Varying, Respelled, selecting.Gather):
    """Gather has no axis, and GatherV2 must have one."""

    axis = _AlwaysWritten(2)
    wraps = False

    def variant(self) -> type[Op] | None:
        return BatchGather if self.attrs.get("batch_dims") else None

    def respell(self) -> None:
        if self.op_type == "Gather" and len(self.inputs) == 3:
            self.become("GatherV2")

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        """One constant position is a cut of that axis, which then goes."""
        axis, index = self.position, self.indices.scalar
        if axis is not None and self.indices.rank == 0 and isinstance(index, int) and index >= 0:
            yield [build.squeeze(build.native(Slice).build(build, self.x, {axis: Cut(index, index + 1)}), [axis])]


class BatchGather(indexing.Lookup):
    """The first `batch_dims` axes of the indices are those of the tensor."""

    axis = IntOperand(2)

    @property
    def indexed_axes(self) -> int | None:
        return self.axis + 1 if self.axis is not None and self.axis == self.attrs["batch_dims"] > 0 else None

    def infer_shape(self) -> PartialShape:
        shape, picked = self.x.shape, self.inputs[1].shape
        if shape is None or picked is None or self.axis is None:
            return None
        axis = axis_in(self.axis, len(shape))
        return (*shape[:axis], *picked[self.attrs["batch_dims"] :], *shape[axis + 1 :])


class ScatterNd(Op):
    def infer_dtype(self) -> DType | None:
        return self.inputs[1].dtype

    def infer_shape(self) -> PartialShape:
        return stated_shape(self.inputs[2])


class BroadcastTo(Respelled, selecting.Expand):
    """Its target is the shape of the result: a 1 in it does not stand for the input's size."""

    def infer_shape(self) -> PartialShape:
        return stated_shape(self.inputs[1])

    def respell(self) -> None:
        if self.x.shape == ():
            self.set_inputs(self.inputs[::-1])
            self.become("Fill", Fill)


class Tile(selecting.Tile):
    def forwarded(self, index: int) -> Value | None:
        return self.x if self.repeats is not None and set(self.repeats) <= {1} else None


class Pad(selecting.Pad):
    """Pad, PadV2, which has a fill value, and MirrorPad."""

    @property
    def amounts(self) -> Sequence[tuple[Dim, Dim]] | None:
        entries = self.inputs[1].entries
        return None if entries is None else margins(entries)

    @property
    def mode(self) -> str:
        return str(self.attrs.get("mode", "constant")).lower()

    @property
    def fill(self) -> float | None:
        given = self.operand(2)
        return 0 if given is None else given.scalar

    def with_amounts(self, build: Builder, x: Value, amounts: Sequence[tuple[Dim, Dim]]) -> Value | None:
        if not all(isinstance(amount, int) and amount >= 0 for pair in amounts for amount in pair):
            return None
        return build.clone(self, [x, build.ints(amounts, self.inputs[1].dtype), *self.inputs[2:]]).output

    def evaluate(self, *data: Array) -> Array | None:
        amounts = self.inputs[1].array
        if self.mode == "constant" or amounts is None or not data[0].size:
            return super().evaluate(*data)
        return np.pad(data[0], amounts, "reflect" if self.mode == "reflect" else "symmetric")

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        return build.clone(self, [inputs[0], build.pick(inputs[1], order), *inputs[2:]]).outputs


def padded(build: Builder, x: Value, amounts: Sequence[tuple[int, int]], fill: float) -> Value:
    assert x.dtype is not None
    inputs = [x, build.ints(amounts), *([build.scalar(fill, x.dtype)] if fill else [])]
    return build.clone(Pad("PadV2" if fill else "Pad", [], 1, {}), inputs).output


class OneHot(indexing.OneHot):
    data_slots = slice(0, 4)

    @property
    def depth(self) -> Dim | None:
        return stated_size(self.inputs[1])

    def evaluate(self, *data: Array) -> Array:
        indices, depth, on, off = data
        return np.where(np.moveaxis(indices[..., None] == np.arange(int(depth)), -1, self.axis), on, off)


TABLE: dict[str, type[Node]] = {
    "ConcatV2": ConcatV2,
    "Concat": Concat,
    "SplitV": SplitV,
    "Split": Split,
    "Pack": Pack,
    "Unpack": Unpack,
    "GatherV2": Gather,
    "Gather": Gather,
    "GatherNd": indexing.GatherND,
    "ScatterNd": ScatterNd,
    "TensorScatterUpdate": indexing.ScatterND,
    "BroadcastTo": BroadcastTo,
    "Tile": Tile,
    **dict.fromkeys(["Pad", "PadV2", "MirrorPad"], Pad),
    "OneHot": OneHot,
}
