"""ONNX's sequences and optionals. A value that is one of those has no dtype and no shape."""

from collections.abc import Sequence
from typing import NamedTuple

from graphfold.ir import dims, dtypes
from graphfold.ir.dims import Dim
from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Node, Value
from graphfold.ops.families.control import common_shape
from graphfold.ops.onnx.types import TypeAttr
from graphfold.ops.op import Op, PartialShape, TensorType, axis_in, vector_length
from graphfold.ops.params import Attr, IntOperand


class Contents(NamedTuple):
    """What is known of a sequence, and of each of its items."""

    length: Dim | None = None
    dtype: DType | None = None
    shape: PartialShape = None


def contents(value: Value) -> Contents:
    return value.producer.contents if isinstance(value.producer, MakesSequence) else Contents()


class Container(Op):
    """Its result is no tensor, so it can't be a constant."""

    @property
    def foldable(self) -> bool:
        return False

    def infer(self) -> Sequence[TensorType]:
        return []


class MakesSequence(Container):
    contents = Contents()

    def infer(self) -> Sequence[TensorType]:
        before, self.contents = self.contents, self.infer_contents()
        self.has_news = self.contents != before
        return []

    def infer_contents(self) -> Contents:
        raise NotImplementedError


class SequenceEmpty(MakesSequence):
    dtype = TypeAttr("dtype", dtypes.FLOAT32)

    def infer_contents(self) -> Contents:
        return Contents(0, self.dtype)


class SequenceConstruct(MakesSequence):
    data_slots = slice(0, None)

    def infer_contents(self) -> Contents:
        return Contents(len(self.inputs), self.x.dtype, common_shape(self.inputs))


class SequenceInsert(MakesSequence):
    def infer_contents(self) -> Contents:
        (length, _, shape), item = contents(self.x), self.inputs[1]
        if length == 0:
            shape = item.shape
        elif shape is not None and item.shape is not None and len(shape) == len(item.shape):
            shape = [size if size == own else None for size, own in zip(shape, item.shape, strict=True)]
        else:
            shape = None
        return Contents(None if length is None else length + 1, item.dtype, shape)


class SequenceErase(MakesSequence):
    def infer_contents(self) -> Contents:
        before = contents(self.x)
        return before._replace(length=None if before.length is None else before.length - 1)


class SplitToSequence(MakesSequence):
    """Its second input is the size of every part but the last, or a vector of all sizes. Without it they are 1."""

    axis = Attr("axis", 0)

    @property
    def drops_axis(self) -> bool:
        """The standard ignores `keepdims` beside a size of 1, but ONNX Runtime and PyTorch's exporter do not."""
        return self.step == 1 and not self.attrs.get("keepdims", 1)

    @property
    def step(self) -> int | None:
        sizes = self.operand(1)
        step = 1 if sizes is None else sizes.ints[0] if sizes.rank == 0 and sizes.ints else 0
        return step if step > 0 else None

    @property
    def is_ambiguous(self) -> bool:
        """It is not known whether the axis is dropped."""
        sizes = self.operand(1)
        return sizes is not None and not sizes.rank and self.step != 1 and not self.attrs.get("keepdims", 1)

    def infer_contents(self) -> Contents:
        shape, sizes, step = self.x.shape, self.operand(1), self.step
        length: Dim | None = None if sizes is None else vector_length(sizes)
        if shape is None or self.is_ambiguous:
            return Contents(length, self.x.dtype)
        axis = axis_in(self.axis, len(shape))
        is_even = step is not None and dims.exact_quotient(shape[axis], step) is not None
        kept = [] if self.drops_axis else [step if is_even else None]
        length = length if step is None else dims.ceil_div(shape[axis], step)
        return Contents(length, self.x.dtype, [*shape[:axis], *kept, *shape[axis + 1 :]])


class Unpacking(Op):
    """It takes tensors out of a container, whose declared type may be all that is known of them."""


class SequenceAt(Unpacking):
    position = IntOperand(1)

    def infer(self) -> Sequence[TensorType]:
        _, dtype, shape = contents(self.x)
        return [(dtype, shape)]


class SequenceLength(Op):
    def infer(self) -> Sequence[TensorType]:
        return [(dtypes.INT64, ())]

    def infer_entries(self) -> Sequence[Sequence[Dim | None]]:
        return [[contents(self.x).length]]


class ConcatFromSequence(Unpacking):
    axis = Attr("axis", 0)
    stacks = Attr("new_axis", 0)

    def infer(self) -> Sequence[TensorType]:
        length, dtype, shape = contents(self.x)
        if shape is None:
            return [(dtype, None)]
        result = list(shape)
        if self.stacks:
            result.insert(axis_in(self.axis, len(shape) + 1), length)
        else:
            size = shape[self.axis]
            result[self.axis] = None if size is None or length is None else size * length
        return [(dtype, result)]


class Optional(Container):
    pass


def held(value: Value) -> Value | None:
    """What an optional is known to hold. The ops on optionals also take a plain tensor."""
    if isinstance(value.producer, Optional):
        return value.producer.operand(0)
    return value if value.dtype is not None or isinstance(value.producer, MakesSequence) else None


class OptionalHasElement(Op):
    def infer(self) -> Sequence[TensorType]:
        return [(dtypes.BOOL, ())]

    def infer_entries(self) -> Sequence[Sequence[Dim | None]]:
        given = self.operand(0)
        if given is not None and held(given) is not None:
            return [[1]]
        return [[0 if given is None or isinstance(given.producer, Optional) else None]]


class OptionalGetElement(Unpacking):
    def infer(self) -> Sequence[TensorType]:
        element = held(self.x)
        return [] if element is None else [(element.dtype, element.shape)]


TABLE: dict[str, type[Node]] = {
    "SequenceEmpty": SequenceEmpty,
    "SequenceConstruct": SequenceConstruct,
    "SequenceInsert": SequenceInsert,
    "SequenceErase": SequenceErase,
    "SplitToSequence": SplitToSequence,
    "SequenceAt": SequenceAt,
    "SequenceLength": SequenceLength,
    "ConcatFromSequence": ConcatFromSequence,
    "Optional": Optional,
    "OptionalHasElement": OptionalHasElement,
    "OptionalGetElement": OptionalGetElement,
}
