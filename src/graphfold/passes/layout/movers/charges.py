"""What it costs to move an op off its fast axis, in bytes that could be transposed in the same time."""

import math
from collections.abc import Collection, Sequence

from graphfold.ir.graph import Node, Value
from graphfold.ops.axes import AxisMap, Order, span
from graphfold.ops.families import linear, reducing, selecting
from graphfold.ops.families.elementwise import Elementwise
from graphfold.ops.families.reshaping import Transpose
from graphfold.ops.families.resizing import Resize
from graphfold.passes.analysis.sizes import Sizes
from graphfold.targets.rates import Rate
from graphfold.targets.target import Traits

NODE = 64
"""The price of one more node, in bytes. It settles ties, and makes tiny tensors count."""
BARRED = 1 << 80
_NOISE = 2000
"""A delay below this is less than the overhead of the Transposes that go."""
_LEAST_SHARE = 0.25
"""Broadcasting that is slower by less than this share of a Transpose does not show in measurements."""


class Charges:
    def __init__(self, sizes: Sizes, traits: Traits) -> None:
        self.sizes = sizes
        self._traits = traits
        self._transpose = traits.transpose_ns_per_byte

    def for_order(self, node: Node, axis_map: AxisMap, order: Order) -> int:
        """Never negative: a faster op does not pay for more Transposes."""
        rate = next((rate for rate in self._traits.rates if isinstance(node, rate.families)), None)
        if rate is None or _is_exempt(node):
            return 0
        if self._traits.prefers_channels_first and rate.per_copy and _brings_channels_first(order):
            return 0
        before, after = (self._time(node, axis_map, rate, each) for each in (span(axis_map.rank), order))
        charge = self._in_bytes(after - before)
        return charge if not axis_map.broadcasts or charge > _LEAST_SHARE * self.sizes.nbytes(node.output) else 0

    def for_scattering(self, value: Value, source: Order, target: Order) -> int:
        """What a Transpose between two layouts costs beyond its bytes, if it has to fetch the elements one by one."""
        shape = value.shape or ()
        long = [source.index(axis) for axis in target if shape[axis] != 1]
        if not long or long[-1] == max(long):
            return 0
        if any(rest == sorted(rest) for rest in ([axis for axis in long if axis != lone] for lone in long)):
            return 0  # Runtimes have kernels for moving one axis.
        return self._in_bytes((self._traits.scattering_ns_per_byte - self._transpose) * self.sizes.nbytes(value))

    def _in_bytes(self, delay: float) -> int:
        return int(delay / self._transpose) if delay > _NOISE else 0

    def _time(self, node: Node, axis_map: AxisMap, rate: Rate, order: Order) -> float:
        value, labels = node.output, axis_map.outputs[0]
        if isinstance(node, (reducing.Reduce, linear.GlobalAveragePool, selecting.Split)):
            value, labels = node.x, span(axis_map.rank)
        size_of = dict(zip(labels or (), self.sizes.shape(value), strict=False))
        count, worked = math.prod(size_of.values()), _worked(node, axis_map)
        inward = [label for label in reversed(order) if size_of.get(label, 1) > 1 or label in worked]
        if axis_map.broadcasts:
            return rate.per_copy * count / self._run_length(node, axis_map, inward, size_of)
        if not worked or not count:
            return 0
        behind = next(place for place, label in enumerate(inward) if label in worked)
        block = math.prod([size_of[label] for label in inward[:behind]])
        time = rate.per_copy * count / (block * size_of.get(inward[behind], 1))
        if set(inward[: len(worked)]) == set(worked) or (isinstance(node, Resize) and not behind):
            return time + rate.innermost * self.sizes.nbytes(value)
        return time + rate.elsewhere * self.sizes.nbytes(value) + rate.per_block * count / block

    def _run_length(self, node: Node, axis_map: AxisMap, inward: Sequence[int], size_of: dict[int, int]) -> int:
        """How many elements in a row each operand either runs along or repeats one element for."""
        length = len(inward)
        for value, labels in zip(node.inputs, axis_map.inputs, strict=False):
            if labels and length:
                has = {label for label, size in zip(labels, self.sizes.shape(value), strict=True) if size > 1}
                length = next((n for n in range(length) if (inward[n] in has) != (inward[0] in has)), length)
        return math.prod([size_of[label] for label in inward[:length]])


def _brings_channels_first(order: Order) -> bool:
    return len(order) > 2 and order == (0, len(order) - 1, *range(1, len(order) - 1))


def _is_exempt(node: Node) -> bool:
    if isinstance(node, Elementwise):
        return all(not value.shape or value.shape == node.output.shape for value in node.inputs)
    if isinstance(node, selecting.Pad):  # Next to a convolution or a pool, it becomes part of that.
        reader = node.output.sole_reader
        return isinstance(reader.output.sole_reader if isinstance(reader, Transpose) else reader, linear.Windowed)
    return isinstance(node, Resize) and not node.interpolates


def _worked(node: Node, axis_map: AxisMap) -> Collection[int]:
    if isinstance(node, selecting.Pad):
        return [axis for axis, amounts in enumerate(node.amounts or ()) if amounts != (0, 0)]
    return axis_map.worked
