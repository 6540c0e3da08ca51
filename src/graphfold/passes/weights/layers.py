"""Nodes whose constants can take in a scale or a shift, from behind them or from in front.

Nothing here edits the graph. An answer is an `Edit`, to be applied if the whole fold works out.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from graphfold.ir.coefficients import along, as_vector, narrowed, numbers, peak, with_rank
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import ABSENT, Node, Value
from graphfold.ir.tensor import ArrayTensor, Tensor
from graphfold.ops.families.elementwise import Add, Sub
from graphfold.ops.families.fused import Normalization, TrailingNormalization
from graphfold.ops.families.linear import BatchNorm, Conv, Convolution
from graphfold.ops.families.matmul import Einsum, Gemm, MatMul
from graphfold.ops.families.selecting import Gather
from graphfold.ops.op import Op
from graphfold.passes.analysis.affine import Affine, Step, statistics
from graphfold.passes.weights.scaling import part_in, transformed


class Edit(NamedTuple):
    """New constants for some of a node's inputs."""

    node: Op
    constants: Mapping[int, Tensor]
    params: Mapping[str, Any] = {}
    leftover: Array | None = None
    """A shift that the node has no place for, still to be added to its result."""


class Layer:
    """A node that is linear in one input and has constant weights. Axes count from the end."""

    node: Op
    slot: int
    weights: Tensor
    input_axis: int
    output_axis: int
    inputs: int
    outputs: int
    """How many channels it reads and writes."""
    takes_bias = False
    passes_shift = True
    """A shift of the input shifts every position of the result alike."""
    gain = bias_gain = 1.0

    def per_output(self, vector: Array) -> Array | None:
        raise NotImplementedError

    def per_input(self, vector: Array) -> Array | None:
        raise NotImplementedError

    def behind(self, change: Affine) -> Edit | None:
        constants = self._scaled(change.scale, self.output_axis, self.outputs, self.per_output)
        return None if constants is None else self._with_bias(constants, change)

    def in_front(self, change: Affine, *, may_add_bias: bool) -> Edit | None:
        constants = self._scaled(change.scale, self.input_axis, self.inputs, self.per_input)
        if constants is None:
            return None
        if change.shift is None or not change.shift.any():
            return Edit(self.node, constants)
        # The response costs a pass over the weights, so first see that it has somewhere to go.
        has_place = self.takes_bias or may_add_bias or isinstance(self.node.output.sole_reader, (Add, Sub))
        response = self._response(change.shift) if self.passes_shift and has_place else None
        return None if response is None else self._with_bias(constants, Affine(None, response))

    def _scaled(
        self, scale: Array | None, axis: int, channels: int, arrange: Callable[[Array], Array | None]
    ) -> dict[int, Tensor] | None:
        """The inputs that change, for a scale along the channels on one side."""
        if scale is None:
            return {}
        vector = as_vector(scale, axis, channels) if scale.ndim else None
        factors = scale if not scale.ndim else None if vector is None else arrange(vector)
        weights = None if factors is None else transformed(self.weights, Affine(factors))
        return None if weights is None else {self.slot: weights}

    def _with_bias(self, constants: dict[int, Tensor], change: Affine) -> Edit | None:
        given = self.node.operand(2) if self.takes_bias else None
        if given is None and (change.shift is None or not change.shift.any()):
            return Edit(self.node, constants)
        bias = None if given is None else numbers(given)
        if given is not None and bias is None:
            return None
        old = Affine(None, None if bias is None else self._aligned(bias) * self.bias_gain)
        shift = old.then(change).shift
        assert shift is not None
        stored = self._stored(shift) if self.takes_bias else None
        if stored is None:
            return Edit(self.node, constants, leftover=shift) if given is None else None
        array = narrowed(stored, self.weights.dtype)
        if array is None or not old.can_join(change, in_sum=True):
            return None
        return Edit(self.node, {**constants, 2: ArrayTensor(array)}, {"beta": 1.0} if self.bias_gain != 1 else {})

    def _aligned(self, bias: Array) -> Array:
        return along(bias, self.output_axis)

    def _stored(self, shift: Array) -> Array | None:
        return as_vector(shift, self.output_axis, self.outputs)

    def _response(self, shift: Array) -> Array | None:
        """What the layer, without its bias, makes of an input that is just this shift."""
        vector = as_vector(shift, self.input_axis, self.inputs)
        factors = None if vector is None else self.per_input(vector)
        channels = self.per_output(np.arange(self.outputs))
        if factors is None or channels is None or self.weights.dtype.bits < 32:
            return None
        rank, totals = len(self.weights.shape), np.zeros(self.outputs)
        factors, channels = with_rank(factors, rank).astype(self.weights.dtype.numpy), with_rank(channels, rank)
        axes = list(range(rank))
        kept = [axis for axis in axes if channels.shape[axis] > 1]
        for box in self.weights.boxes():
            sums = np.einsum(self.weights.region(box), axes, part_in(factors, box), axes, kept)
            totals += np.bincount(part_in(channels, box).ravel(), np.ravel(sums), self.outputs)
        return along(totals * self.gain, self.output_axis) if np.isfinite(totals).all() else None


class _ConvLayer(Layer):
    node: Convolution

    def __init__(self, node: Convolution, weights: Tensor, outputs: int) -> None:
        self.node, self.slot, self.weights, self.outputs = node, node.weights_slot, weights, outputs
        self.takes_bias = node.takes_bias
        self.input_axis = self.output_axis = -1 if node.channels_last else 1 - len(weights.shape)
        inputs = None if node.x.shape is None else node.x.shape[self.input_axis]
        self.inputs = inputs if isinstance(inputs, int) else 0
        sliding = node.sliding if isinstance(node, Conv) else None
        self.passes_shift = sliding is not None and all(
            axis.padding == (0, 0) or (axis.padding is None and axis.kernel == 1) for axis in sliding
        )

    def per_output(self, vector: Array) -> Array | None:
        return self.node.per_output_channel(vector)

    def per_input(self, vector: Array) -> Array | None:
        return self.node.per_input_channel(vector) if self.inputs else None


class _MatrixLayer(Layer):
    def __init__(self, node: MatMul, slot: int, weights: Tensor) -> None:
        self.node, self.slot, self.weights = node, slot, weights
        summed = -2 if node.transpose_a else -1, -1 if node.transpose_b else -2
        self.input_axis, self.output_axis, self._summed = summed[1 - slot], slot - 2, summed[slot]
        self.inputs, self.outputs = weights.shape[self._summed], weights.shape[-3 - self._summed]
        if isinstance(node, Gemm):
            self.takes_bias, self.gain, self.bias_gain = True, node.alpha, node.beta

    def per_output(self, vector: Array) -> Array:
        return along(vector, -3 - self._summed)

    def per_input(self, vector: Array) -> Array:
        return along(vector, self._summed)

    def _aligned(self, bias: Array) -> Array:
        return bias

    def _stored(self, shift: Array) -> Array:
        vector = super()._stored(shift) if self.output_axis == -1 else None
        return shift if vector is None else vector


class _EinsumLayer(Layer):
    """Its channels are the last axis of its input and of its result, where the weights have those."""

    passes_shift = False
    input_axis = output_axis = -1

    def __init__(self, node: Einsum, slot: int, weights: Tensor, terms: list[list[str]]) -> None:
        self.node, self.slot, self.weights = node, slot, weights
        own, ends = terms[slot], (terms[1 - slot][-1], terms[2][-1])
        self._axes = [own.index(name) - len(own) if name in own else 0 for name in ends]
        self.inputs, self.outputs = (weights.shape[axis] if axis else 0 for axis in self._axes)

    def per_input(self, vector: Array) -> Array | None:
        return along(vector, self._axes[0]) if self.inputs else None

    def per_output(self, vector: Array) -> Array | None:
        return along(vector, self._axes[1]) if self.outputs else None


def as_layer(node: Node) -> Layer | None:
    if isinstance(node, Convolution):
        weights, channels = node.weights.tensor, node.channels
        if weights is not None and weights.size and weights.dtype.is_float and isinstance(channels, int):
            return _ConvLayer(node, weights, channels)
    elif isinstance(node, MatMul):
        slot = int(node.inputs[1].tensor is not None)
        weights = node.inputs[slot].tensor
        if weights is None or not weights.size or not weights.dtype.is_float or len(weights.shape) != 2:
            return None
        # A vector on the right of the weights has its channels on another axis than a matrix.
        if slot == 1 or isinstance(node, Gemm) or (node.inputs[1].rank or 0) >= 2:
            return _MatrixLayer(node, slot, weights)
    elif isinstance(node, Einsum) and (operands := node.split_constant()) and (terms := node.terms) and all(terms):
        weights = operands[1].tensor
        if weights is not None and weights.size and weights.dtype.is_float:
            return _EinsumLayer(node, node.inputs.index(operands[1]), weights, terms)
    return None


def is_bias(step: Step) -> bool:
    """Whether it is a shift right behind a layer that has no place for one."""
    layer, (scale, shift) = step.x.producer, step.change
    if scale is not None or shift is None or not isinstance(layer, (MatMul, Einsum, Convolution)):
        return False
    return not (layer.takes_bias if isinstance(layer, Convolution) else isinstance(layer, Gemm)) and peak(shift) > 0


def absorb_behind(node: Node, change: Affine) -> Edit | None:
    """The node that gives this one's first result, scaled and shifted."""
    if isinstance(node, BatchNorm):
        return _behind_batch_norm(node, change)
    if isinstance(node, Normalization):
        return _behind_normalization(node, change)
    if isinstance(node, Gather):
        return _behind_lookup(node, change)
    layer = as_layer(node)
    return None if layer is None else layer.behind(change)


def absorb_in_front(node: Node, value: Value, change: Affine, *, may_add_bias: bool) -> Edit | None:
    """The node that makes of `value` what this one makes of `value`, scaled and shifted."""
    if isinstance(node, BatchNorm):
        found = statistics(node)
        if found is None:
            return None
        gain, mean = 1.0 if change.scale is None else change.scale, found[2]
        return _with_statistics(
            node, {1: found[0] * gain, 3: (mean if change.shift is None else mean - change.shift) / gain}
        )
    layer = as_layer(node)
    if layer is None or value is not (node.x if isinstance(node, Convolution) else node.inputs[1 - layer.slot]):
        return None
    return layer.in_front(change, may_add_bias=may_add_bias)


def _behind_batch_norm(node: BatchNorm, change: Affine) -> Edit | None:
    found = statistics(node)
    if found is None or not Affine(*found[:2]).can_join(change, in_sum=True):
        return None
    return _with_statistics(node, dict(enumerate(Affine(*found[:2]).then(change).parts, 1)))


def _with_statistics(node: BatchNorm, arrays: Mapping[int, Array]) -> Edit | None:
    axis, size = (node.channel_axis or 0) - (node.output.rank or 0), node.inputs[1].size
    assert isinstance(size, int)
    return _with_arrays(node, {slot: as_vector(array, axis, size) for slot, array in arrays.items()})


def _behind_normalization(node: Normalization, change: Affine) -> Edit | None:
    axes, rank, shape = node.parameter_axes, node.x.rank, node.inputs[1].static_shape
    scale, given = numbers(node.inputs[1]), node.operand(2)
    shift = None if given is None else numbers(given)
    if not axes or rank is None or not shape or scale is None or (shift is None and given is not None):
        return None
    if given is None and change.shift is not None and not change.shift.any() and node.takes_shift:
        change = Affine(change.scale)
    if not node.takes_shift and change.shift is not None:
        return None
    if isinstance(node, TrailingNormalization):
        old = Affine(scale, shift)
        parts = [np.broadcast_to(part, shape) if Affine(part).fits(shape) else None for part in old.then(change).parts]
    else:
        old = Affine(along(scale, 1 - rank), None if shift is None else along(shift, 1 - rank))
        parts = [as_vector(part, 1 - rank, shape[0]) for part in old.then(change).parts]
    return _with_arrays(node, dict(enumerate(parts, 1))) if old.can_join(change, in_sum=True) else None


def _behind_lookup(node: Gather, change: Affine) -> Edit | None:
    table, axis = node.x.tensor, node.position
    if table is None or axis is None or not table.size or not change.fits(table.shape[axis + 1 :]):
        return None
    result = transformed(table, change)
    return None if result is None else Edit(node, {0: result})


def _with_arrays(node: Op, arrays: Mapping[int, Array | None]) -> Edit | None:
    constants: dict[int, Tensor] = {}
    for slot, array in arrays.items():
        dtype = (node.operand(slot) or node.inputs[1]).dtype
        stored = None if array is None or dtype is None else narrowed(array, dtype)
        if stored is None:
            return None
        constants[slot] = ArrayTensor(stored)
    return Edit(node, constants)


def inputs_with(node: Node, changed: Mapping[int, Value]) -> list[Value]:
    inputs = node.inputs + [ABSENT] * (max(changed, default=0) + 1 - len(node.inputs))
    return [changed.get(slot, value) for slot, value in enumerate(inputs)]
