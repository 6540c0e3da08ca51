"""TensorArray and TensorList, in which loops keep their sequences.

An array is changed in place, behind a handle, and a float that means nothing puts its uses in order.
A list is a value. Only the element shapes that a kernel checks are believed.
"""

from collections.abc import Sequence

from graphfold.ir.dims import Dim
from graphfold.ir.graph import Node, Value
from graphfold.ops.graphdef.base import sizes
from graphfold.ops.graphdef.flow import Enter
from graphfold.ops.graphdef.long_tail import Pure
from graphfold.ops.op import Op, PartialShape


def traced_out(value: Value) -> tuple[Value, list[Enter]]:
    """What a value is a copy of in every trip, and the ways into loops that it has taken, outermost first."""
    enters: list[Enter] = []
    while isinstance(node := value.producer, Op) and (source := node.forwarded(value.index)) is not None:
        if isinstance(node, Enter) and node.is_constant:
            enters.insert(0, node)
        elif not node.moves_data:
            break
        value = source
    return value, enters


def _known(stated: Sequence[Dim] | None) -> list[Dim | None] | None:
    return None if stated is None else [size if isinstance(size, int) and size >= 0 else None for size in stated]


def _stacked(count: Dim | None, element: Sequence[Dim] | None) -> PartialShape:
    known = _known(element)
    return None if known is None else [count, *known]


class ArrayOp(Pure):
    pure = False

    @property
    def array(self) -> NewArray | None:
        creator = traced_out(self.inputs[0])[0].producer
        return creator if isinstance(creator, NewArray) else None


class NewArray(Pure):
    pure = False

    @property
    def length(self) -> Dim | None:
        entries = self.inputs[0].entries
        return None if entries is None or self.attrs.get("dynamic_size") else entries[0]

    def infer_shapes(self) -> Sequence[PartialShape]:
        return [None, ()]


class ArrayRead(ArrayOp):
    def infer_shapes(self) -> Sequence[PartialShape]:
        array = self.array
        return [None if array is None else _known(array.attrs.get("element_shape"))]


class ArrayGather(ArrayOp):
    def infer_shapes(self) -> Sequence[PartialShape]:
        return [_stacked(sizes(self.inputs[1], 1)[0], self.attrs.get("element_shape"))]


class ArrayConcat(ArrayOp):
    def infer_shapes(self) -> Sequence[PartialShape]:
        return [_stacked(None, self.attrs.get("element_shape_except0")), (None,)]


class ArraySize(ArrayOp):
    @property
    def pure(self) -> bool:  # type: ignore[override]
        array = self.array
        return array is not None and not array.attrs.get("dynamic_size")

    def infer_shapes(self) -> Sequence[PartialShape]:
        return [()]


class ArrayScatter(ArrayOp):
    """Its inputs are the handle, positions, a tensor with a row for each, and the flow."""


class ArrayWrite(ArrayOp):
    """Its inputs are the handle, a position, the item, and the flow."""


class ListOp(Pure):
    @property
    def foldable(self) -> bool:
        return False


class NewList(ListOp):
    """Its inputs are the shape of an item and their number."""


class ListWrite(ListOp):
    """Its inputs are the list, a position and the item."""


class ListFromTensor(ListOp):
    pass


class ListItem(ListOp):
    pass


class ListLength(ListOp):
    def infer_shapes(self) -> Sequence[PartialShape]:
        return [()]


class ListStack(ListOp):
    def infer_shapes(self) -> Sequence[PartialShape]:
        element, count = self.inputs[1], self.attrs.get("num_elements", -1)
        return [_stacked(None if count < 0 else count, element.entries if element.rank == 1 else None)]


TABLE: dict[str, type[Node]] = {
    "TensorArrayV3": NewArray,
    "TensorArrayReadV3": ArrayRead,
    "TensorArrayGatherV3": ArrayGather,
    "TensorArrayConcatV3": ArrayConcat,
    "TensorArraySizeV3": ArraySize,
    "TensorArrayScatterV3": ArrayScatter,
    "TensorArrayWriteV3": ArrayWrite,
    "TensorListReserve": NewList,
    "TensorListSetItem": ListWrite,
    "TensorListFromTensor": ListFromTensor,
    "TensorListGetItem": ListItem,
    "TensorListLength": ListLength,
    "TensorListStack": ListStack,
    **dict.fromkeys("EmptyTensorList TensorListConcatV2 TensorListGather TensorListPopBack".split(), ListOp),
    **dict.fromkeys("TensorListPushBack TensorListScatterV2".split(), ListOp),
}
