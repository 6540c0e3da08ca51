"""Nodes that move by their own axis map."""

from collections.abc import Sequence

from graphfold.ir.graph import Value
from graphfold.ops.axes import AxisMap, Labels, Order
from graphfold.ops.families.linear import Spatial
from graphfold.ops.families.quantizing import Dequantize
from graphfold.ops.families.reshaping import Unsqueeze
from graphfold.ops.op import Op
from graphfold.passes.layout.movers.charges import BARRED, NODE, Charges
from graphfold.passes.layout.movers.choices import Choice, Mover
from graphfold.rewrite.rewriter import Rewriter


class Mapped(Mover):
    node: Op
    only_builds = True

    def __init__(self, node: Op, axis_map: AxisMap, rw: Rewriter) -> None:
        super().__init__(node)
        self.axis_map = axis_map
        self.rw = rw
        read = [
            self.reads(position, labels)
            for position, (value, labels) in enumerate(zip(node.inputs, axis_map.inputs, strict=False))
            if labels and not (axis_map.broadcasts and _is_single(value))
        ]
        outputs = zip(node.outputs, axis_map.outputs, strict=False)
        written = [self.writes(value.index, labels) for value, labels in outputs if labels]
        self.short = [port for port in read if axis_map.broadcasts and len(port.labels) < axis_map.rank]
        """Operands that broadcast from the last axis, and that may need more axes in another order."""
        if not _is_held(node, axis_map, rw):
            self.choices = [Choice(self, axis_map.rank, read + written, axis_map.accepts)]

    def charge(self, choice: Choice, state: Order, charges: Charges) -> int:
        total = charges.for_order(self.node, self.axis_map, state)
        for port in self.short:
            if _gaps(port.labels, state) and port.value.tensor is None and not _is_scaled_constant(port.value):
                can_align = self.rw.supports(Unsqueeze, port.value.dtype)
                total += NODE if can_align and not isinstance(port.value.producer, Dequantize) else BARRED
            elif port.value.tensor is not None and not port.value.is_small_constant and len(port.value.uses) > 1:
                total += NODE * bool(_gaps(port.labels, state))
        # A parameter with an entry for each axis takes a node to reorder, unless it is a constant.
        is_computed = (
            value.tensor is None and value.rank == 1 for value in self.node.inputs[len(self.axis_map.inputs) :]
        )
        return total + NODE * any(is_computed)

    def rebuild(self, rw: Rewriter, inputs: list[Value]) -> Sequence[Value]:
        order = self.choices[0].state
        for port in self.short:
            inputs[port.position] = aligned(rw, inputs[port.position], port.labels, order)
        return self.node.permuted(rw, order, inputs)


def _is_held(node: Op, axis_map: AxisMap, rw: Rewriter) -> bool:
    """Whether another order, though the op can be written in it, might not run where the model does."""
    if isinstance(node, Spatial) and rw.dialect.has_data_formats:
        return node.channels_last == (rw.layout == "NHWC")
    if axis_map.broadcasts and axis_map.rank > rw.traits.most_broadcast_axes:
        return any(value.shape != node.output.shape and not _is_single(value) for value in node.data)
    return False


def aligned(rw: Rewriter, x: Value, labels: Labels, order: Order) -> Value:
    """An operand with the axes of size 1 that make it broadcast along its labels."""
    gaps = _gaps(labels, order)
    if not gaps:
        return x
    if x.tensor is not None and x.is_small_constant:
        shape = list(x.tensor.shape)
        for gap in gaps:
            shape.insert(gap, 1)
        return rw.constant(x.tensor.reshaped(shape))
    if _is_scaled_constant(x) and isinstance(scaling := x.producer, Dequantize):
        return rw.with_data(scaling, aligned(rw, scaling.x, labels, order))
    return rw.unsqueeze(x, gaps)


def _is_single(value: Value) -> bool:
    return value.shape is not None and value.shape.count(1) == len(value.shape)


def _gaps(labels: Labels, order: Order) -> list[int]:
    first = next(place for place, label in enumerate(order) if label in labels)
    return [place for place, label in enumerate(order[first:]) if label not in labels]


def _is_scaled_constant(value: Value) -> bool:
    """Dequantized with one scale, so that it can be reshaped before that and its group stays whole."""
    node = value.producer
    return isinstance(node, Dequantize) and node.x.is_small_constant and all(map(_is_single, node.inputs[1:]))
