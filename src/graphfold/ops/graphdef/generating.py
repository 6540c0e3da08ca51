"""TensorFlow's ops that read shapes, compute on them, or make tensors from them."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from graphfold.ir import dims, dtypes
from graphfold.ir.dims import Dim
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import Node, Value
from graphfold.ops.axes import inverse
from graphfold.ops.families import generating
from graphfold.ops.families.elementwise import Unary
from graphfold.ops.graphdef.base import stated_shape
from graphfold.ops.graphdef.long_tail import Pure
from graphfold.ops.op import Op, PartialShape, TensorType, vector_length
from graphfold.ops.params import Attr, Fixed

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class Shape(generating.ShapeOf):
    dtype = Attr("out_type", dtypes.INT32)


class Size(generating.SizeOf):
    dtype = Attr("out_type", dtypes.INT32)


class Rank(generating.Measure):
    dtype = Fixed(dtypes.INT32)

    def infer_shape(self) -> PartialShape:
        return ()

    def infer_entries(self) -> Sequence[Sequence[Dim | None]]:
        return [[self.x.rank]]


class ShapeN(Op):
    data_slots = slice(0, None)
    dtype = Attr("out_type", dtypes.INT32)

    def infer(self) -> Sequence[TensorType]:
        return [(self.dtype, (value.rank,)) for value in self.inputs]

    def infer_entries(self) -> Sequence[Sequence[Dim | None]]:
        return [value.shape or () for value in self.inputs]

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        yield [build.make(Shape, value, dtype=self.dtype) for value in self.inputs]


class Fill(generating.Fill):
    @property
    def element(self) -> Array | None:
        given = self.inputs[1].array
        return None if given is None else given.reshape(())

    def infer_dtype(self) -> DType | None:
        return self.inputs[1].dtype


class FillLike(Unary):
    """One number throughout, in the shape and type of its input."""

    number: ClassVar[int]

    def infer_entries(self) -> Sequence[Sequence[Dim | None]] | None:
        size = self.output.size
        return [[self.number] * size] if isinstance(size, int) else None

    def evaluate(self, *data: Array) -> Array | None:
        return self.apply(lambda x: np.full_like(x, self.number), data)


class ZerosLike(FillLike):
    number = 0


class OnesLike(FillLike):
    number = 1


class BroadcastArgs(Op):
    def infer_shape(self) -> PartialShape:
        a, b = map(vector_length, self.inputs)
        return (None if a is None or b is None else max(a, b),)

    def infer_entries(self) -> Sequence[Sequence[Dim | None]] | None:
        a, b = (value.entries for value in self.inputs)
        if a is None or b is None or not all(dims.at_least(size, 0) for size in a + b):
            return None
        return [dims.broadcast_shapes([a, b])]


class InvertPermutation(Op):
    def infer_shape(self) -> PartialShape:
        return self.x.shape

    def infer_entries(self) -> Sequence[Sequence[Dim | None]] | None:
        perm = self.x.ints
        return None if perm is None else [inverse(perm)]


class ListDiff(Pure):
    """The items of one vector that another lacks, and their positions. Tensordot finds its free axes so."""

    data_slots = slice(0, 2)

    def _kept(self) -> list[int] | None:
        items, unwanted = (value.ints for value in self.inputs)
        if items is None or unwanted is None:
            return None
        return [int(position) for position in np.flatnonzero(~np.isin(items, unwanted))]

    def infer_shapes(self) -> Sequence[PartialShape]:
        kept = self._kept()
        return [(None if kept is None else len(kept),)] * 2

    def infer_entries(self) -> Sequence[Sequence[Dim | None]] | None:
        kept, items = self._kept(), self.x.ints or ()
        return None if kept is None else [[items[position] for position in kept], kept]


class StatelessRandom(Pure):
    """Its first input is the shape. The numbers follow from a seed, but may differ from device to device."""

    @property
    def foldable(self) -> bool:
        return False

    def infer_shapes(self) -> Sequence[PartialShape]:
        return [stated_shape(self.x)]


class Random(StatelessRandom):
    pure = False


class RandomUniform(Random):
    """From 0 up to but not including 1."""


TABLE: dict[str, type[Node]] = {
    "Shape": Shape,
    "ShapeN": ShapeN,
    "Size": Size,
    "Rank": Rank,
    "Fill": Fill,
    "ZerosLike": ZerosLike,
    "OnesLike": OnesLike,
    "Range": generating.Range,
    "BroadcastArgs": BroadcastArgs,
    "InvertPermutation": InvertPermutation,
    "ListDiff": ListDiff,
    "RandomUniform": RandomUniform,
    **dict.fromkeys("RandomStandardNormal RandomUniformInt TruncatedNormal".split(), Random),
    **{
        f"Stateless{distribution}{version}": StatelessRandom
        for distribution in "RandomNormal RandomUniform RandomUniformInt TruncatedNormal".split()
        for version in ("", "V2")
    },
}
