"""The axes along which an op treats each position by itself, and that can therefore hold a batch."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from graphfold.ir.graph import ABSENT, Node
from graphfold.ops.families import fused, linear
from graphfold.ops.families.control import Recurrent
from graphfold.ops.families.elementwise import Elementwise
from graphfold.ops.families.indexing import OneHot
from graphfold.ops.families.matmul import MatMul
from graphfold.ops.families.quantizing import Dequantize, Quantize
from graphfold.ops.families.resizing import Resize
from graphfold.ops.families.selecting import AlongAxis, Expand, Tile
from graphfold.ops.families.slicing import Slice, Window
from graphfold.ops.op import Op
from graphfold.passes.demand.routes import carriage_of

_OF_IMAGES = linear.Spatial, Resize, fused.InstanceNorm, fused.GroupNorm
_OTHERS_OF_IMAGES = "BiasAdd", "ConvInteger", "LRN", "QLinearConv"
_MAPPED = AlongAxis, Dequantize, Expand, OneHot, Quantize, Slice, Tile
"""Their axis maps name each axis that they mix, unless its size changes. That does not hold of every op with a map."""
_OTHERS_MAPPED = "AddN", "ArgMax", "ArgMin", "Dropout", "Select", "Trilu"
_STRICT = "BatchMatMul", "BiasAdd", "BiasAddV1"
"""Unlike the rest of their families, these want equal sizes."""


class Lane(NamedTuple):
    inputs: Mapping[int, int]
    """The axis of each input that has one, by the input's position."""
    outputs: Mapping[int, int]
    broadcasts: bool = False
    """An input may have size 1 there."""


def lanes(node: Node) -> list[Lane] | None:
    """None if nothing is known of the op."""
    if not isinstance(node, Op) or not node.pure or node.bodies:
        return None
    if isinstance(node, linear.BatchNorm) and not node.is_inference:
        return []
    if isinstance(node, _OF_IMAGES) or (node.op_type in _OTHERS_OF_IMAGES and not isinstance(node, Elementwise)):
        return [Lane({node.data_slots.start: 0}, {0: 0})]
    if isinstance(node, Recurrent):
        axis = 0 if node.attrs.get("layout") else 1
        return [_of_present(node, {0: axis, 4: 0, 5: axis, 6: axis}, [2 * axis, axis, axis])]
    if isinstance(node, fused.Attention):
        slots = [slot for slot, value in enumerate(node.inputs) if slot != 3 or value.rank == 4]
        return [_of_present(node, dict.fromkeys(slots, 0), [0] * 4)]
    if (isinstance(node, _MAPPED) or node.op_type in _OTHERS_MAPPED) and (axis_map := node.axis_map()):
        worked = {*axis_map.worked} - {*(_whole_axes(node) if isinstance(node, Slice) else ())}
        return list(_by_names(node, axis_map.inputs, axis_map.outputs, worked))
    if carriage := carriage_of(node, node.output):
        return list(_by_names(node, carriage.inputs, [carriage.result] * len(node.outputs), carriage.worked))
    return None


def _of_present(node: Node, inputs: Mapping[int, int], outputs: Sequence[int]) -> Lane:
    present = {slot: axis for slot, axis in inputs.items() if node.operand(slot) is not None}
    return Lane(present, dict(enumerate(outputs[: len(node.outputs)])))


def _whole_axes(node: Slice) -> Iterator[int]:
    """Exporters spell out the bounds of axes that they don't cut."""
    shape = node.x.shape or ()
    return (axis for axis, taken in (node.windows or {}).items() if taken == Window(0, shape[axis], 1))


def _by_names(
    node: Node,
    inputs: Sequence[Sequence[Hashable] | None],
    outputs: Sequence[Sequence[Hashable] | None],
    worked: Collection[Hashable],
) -> Iterator[Lane]:
    inputs = [None if value is ABSENT else names for value, names in zip(node.inputs, inputs, strict=False)]
    for name in outputs[0] or ():
        if name not in worked and all(list(names or ()).count(name) < 2 for names in inputs):
            sides = (
                {slot: list(names).index(name) for slot, names in enumerate(side) if names and name in names}
                for side in (inputs, outputs[: len(node.outputs)])
            )
            yield Lane(next(sides), next(sides), broadcasts(node))


def broadcasts(node: Node) -> bool:
    return isinstance(node, (Elementwise, Expand, MatMul)) and node.op_type not in _STRICT
