"""Products, convolutions, average pools, scales and shifts in one form, in which they add and compose.

The result of either reads no element that its parts did not, so no new zero weight ever meets an infinity.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from graphfold.ir.coefficients import along, as_vector, fits, numbers, peak
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Value
from graphfold.ir.tensor import ArrayTensor, Region, Tensor, deferred
from graphfold.ops.axes import inverse, is_identity, span
from graphfold.ops.families.elementwise import Elementwise
from graphfold.ops.families.linear import AveragePool, Conv, Sliding
from graphfold.ops.families.matmul import Gemm, MatMul
from graphfold.ops.op import Op
from graphfold.passes.analysis import affine
from graphfold.passes.analysis.affine import STEP_FAMILIES, Affine
from graphfold.passes.analysis.rounding import LARGE_SHIFT, loses_addend
from graphfold.rewrite.rewriter import Rewriter

LAYERS = (Conv, MatMul)
LINEAR = (*LAYERS, AveragePool, *STEP_FAMILIES)
_LONGEST_RUN = 6
_MOST_WEIGHT = 2.0**16
"""Weights that peak between this and its inverse can be multiplied along a whole run in float32."""


class Run(NamedTuple):
    """Nodes with one variable input, first to last, each of which serves only the next."""

    x: Value
    nodes: Sequence[Op]


def run_to(value: Value) -> Run:
    """The linear nodes that exist only to give this value to one reader."""
    nodes: list[Op] = []
    while len(nodes) < _LONGEST_RUN and isinstance(node := value.producer, LINEAR) and len(value.uses) == 1:
        varying = [x for x in node.inputs if x.tensor is None]
        if len(varying) != 1 or node.is_pinned or value.index:
            break
        nodes.insert(0, node)
        (value,) = varying
    return Run(value, nodes)


def from_last_layer(value: Value) -> Run | None:
    """The end of its run, from the last product or convolution on."""
    nodes = run_to(value).nodes
    layers = [index for index, node in enumerate(nodes) if isinstance(node, LAYERS)]
    return Run(nodes[layers[-1]].x, nodes[layers[-1] :]) if layers else None


def replayed(rw: Rewriter, nodes: Sequence[Op], x: Value) -> Value:
    """What a run of nodes makes of another input."""

    def fitted(node: Op, constant: Value) -> Value:
        """A scale or a shift may be stored at full length along an axis that has shrunk."""
        if not isinstance(node, Elementwise) or fits(constant.static_shape or (), x.shape):
            return constant
        array = numbers(constant)
        assert array is not None and constant.dtype is not None
        return rw.constant(array.astype(constant.dtype.numpy))

    for node in nodes:
        x = rw.clone(node, [fitted(node, value) if value.tensor else x for value in node.inputs]).output
    return x


def is_moderate(weights: Iterable[Tensor]) -> bool:
    """Whether they may be multiplied in another order. It takes a pass over them, so ask last."""
    peaks = (np.inf if tensor.is_vast else np.max([peak(piece) for piece in tensor.pieces()]) for tensor in weights)
    return all(most == 0 or 1 / _MOST_WEIGHT <= most <= _MOST_WEIGHT for most in peaks)


class Filter(NamedTuple):
    """Each channel of the result is a bias, plus a weighted sum over a window of some channels."""

    weights: Tensor
    """Its axes are the outputs, the inputs of one group, and those of the window."""
    bias: Array
    axis: int
    """Where the channels are, from the end."""
    sliding: Sequence[Sliding]
    groups: int
    node: Conv | MatMul | None = None
    """One with this window and these groups, which can be given the weights."""
    sources: Sequence[Tensor] = ()
    """The weights that it is made from."""

    @property
    def outputs(self) -> int:
        return self.weights.shape[0]

    @property
    def is_pointwise(self) -> bool:
        return all(axis.is_pointwise for axis in self.sliding)

    @property
    def is_diagonal(self) -> bool:
        return self.groups == self.outputs and self.weights.shape[1] == 1

    def channels(self, outputs: slice, inputs: slice) -> Array:
        """The channel of the input that each of these weights meets."""
        groups = np.arange(outputs.start, outputs.stop) // (self.outputs // self.groups)
        return np.asarray(groups[:, None] * self.weights.shape[1] + np.arange(inputs.start, inputs.stop))

    def block(self, outputs: slice, inputs: slice | None = None) -> Array:
        """These weights over the whole window."""
        whole = [slice(0, size) for size in self.weights.shape]
        return self.weights.region((outputs, inputs or whole[1], *whole[2:]))

    def response(self, shift: Array) -> Array:
        """What it makes of an input whose channels hold these numbers everywhere."""
        result = self.bias.copy()
        for box in self.weights.boxes() if shift.any() else ():
            sums = self.weights.region(box).sum(axis=tuple(range(2, len(box))), dtype=np.float64)
            result[box[0]] += (sums * shift[self.channels(*box[:2])]).sum(axis=1)
        return result

    def then(self, later: Filter) -> Filter | None:
        """Both as one, if one of them has no window."""
        first, every = self, slice(0, self.outputs)
        is_chain = first.groups == later.groups == 1 or first.is_diagonal or later.is_diagonal
        if not is_chain or not (first.is_pointwise or later.is_pointwise):
            return None
        if first.bias.any() and any(axis.padding != (0, 0) for axis in later.sliding):
            return None  # The padding would miss it.

        def compute(box: Region) -> Array:
            outputs, inputs, *taps = box
            if later.is_diagonal:
                both = later.block(outputs) * first.block(outputs, inputs)
            elif first.is_diagonal:
                both = later.block(outputs, inputs) * first.block(every)[later.channels(outputs, inputs), 0]
            else:
                both = np.einsum("om...,mi...->oi...", later.block(outputs), first.block(every, inputs), optimize=True)
            return both[:, :, *taps]

        grouped = later if first.is_diagonal and not later.is_diagonal else first
        windowed = grouped if first.is_pointwise and later.is_pointwise else later if first.is_pointwise else first
        shape = (later.outputs, grouped.weights.shape[1], *windowed.weights.shape[2:])
        weights = deferred(first.weights.dtype, shape, compute, [first.weights, later.weights])
        groups, sliding = grouped.groups, windowed.sliding
        hosts = (part.node for part in (first, later) if part.node and (part.groups, part.sliding) == (groups, sliding))
        bias, sources = later.response(first.bias), [*first.sources, *later.sources]
        return Filter(weights, bias, first.axis, sliding, groups, next(hosts, None), sources)

    def plus(self, other: Filter) -> Filter | None:
        """The sum with one that gives the same shape, and reads only what this one does."""
        taps = [_taps_within(*pair) for pair in zip(other.sliding, self.sliding, strict=True)]
        if None in taps or other.groups % self.groups or loses_addend(self.bias, other.bias, in_sum=True):
            return None

        def compute(box: Region) -> Array:
            outputs, inputs, *window = box
            result = self.block(outputs, inputs).copy()
            if other.groups == self.groups:
                result[:, :, *taps] += other.block(outputs, inputs)
            else:
                places = self.channels(outputs, inputs) - other.channels(outputs, slice(0, 1))
                rows, columns = np.nonzero((places >= 0) & (places < other.weights.shape[1]))
                result[rows, columns, *taps] += other.block(outputs)[rows, places[rows, columns]]
            return result[:, :, *window]

        weights = deferred(self.weights.dtype, self.weights.shape, compute, [self.weights, other.weights])
        return self._replace(weights=weights, bias=self.bias + other.bias, sources=[*self.sources, *other.sources])

    def scaling(self, change: Affine, channels: int) -> Filter | None:
        """A scale and a shift, on tensors that are laid out as this one's are."""
        parts = (np.array(neutral) if part is None else part for part, neutral in zip(change, (1.0, 0.0), strict=True))
        scale, shift = (as_vector(part, self.axis, channels) for part in parts)
        if scale is None or shift is None or not change.can_spread:
            return None
        return self._diagonal(scale, [Sliding(1)] * len(self.sliding))._replace(bias=shift)

    def averaging(self, pool: AveragePool, channels: int) -> Filter | None:
        sliding = pool.stated_sliding
        if not sliding or not has_whole_windows(pool) or (is_padded(pool) and pool.padding_fill != 0):
            return None
        if (pool.channel_axis or 0) - 2 - len(sliding) != self.axis or len(sliding) != len(self.sliding):
            return None
        return self._diagonal(np.full(channels, 1 / math.prod(_kernel(sliding))), sliding)

    def _diagonal(self, scale: Array, sliding: Sequence[Sliding]) -> Filter:
        array = np.multiply.outer(scale, np.ones((1, *_kernel(sliding)))).astype(self.weights.dtype.numpy)
        weights = ArrayTensor(array)
        return Filter(weights, np.zeros(len(scale)), self.axis, sliding, len(scale), None, [weights])

    def write(self, rw: Rewriter, x: Value) -> Value:
        node, dtype = self.node, self.weights.dtype
        assert node is not None
        weights = _reordered(self.weights, inverse(_order(node)))
        if isinstance(node, Conv) and node.input_axis is None:
            weights = weights.reshaped((*weights.shape[:-2], self.groups, self.outputs // self.groups))
        inputs, has_bias = [x, rw.constant(weights)], self.bias.any() or node.operand(2)
        takes_bias = node.takes_bias if isinstance(node, Conv) else isinstance(node, Gemm)
        if has_bias and takes_bias:
            inputs.append(rw.constant(self.bias.astype(dtype.numpy)))
        y = rw.clone(node, inputs).output
        return affine.write(rw, y, Affine(None, along(self.bias, self.axis))) if has_bias and not takes_bias else y


def of_layer(node: Op) -> Filter | None:
    """Of a convolution, or of a product with a matrix on its right."""
    weights = node.inputs[1].tensor if isinstance(node, (Conv, MatMul)) else None
    if weights is None or not weights.size or weights.is_vast or not weights.dtype.is_float or weights.dtype.bits < 32:
        return None
    if isinstance(node, Conv):
        sliding, axis = node.stated_sliding, -1 if node.channels_last else 1 - len(weights.shape)
        inputs = node.x.shape[axis] if node.x.rank == len(weights.shape) and node.x.shape else None
        if node.input_axis is None:
            weights = weights.reshaped((*weights.shape[:-2], 1, math.prod(weights.shape[-2:])))
    elif isinstance(node, MatMul) and is_dense(node):
        sliding, axis, inputs = [], -1, weights.shape[bool(node.transpose_b)]
    else:
        return None
    own, given = _reordered(weights, _order(node)), node.operand(2)
    bias = np.zeros(()) if given is None else numbers(given)
    bias = None if bias is None else as_vector(bias, -1, own.shape[0])
    if sliding is None or not isinstance(inputs, int) or bias is None or peak(bias) > LARGE_SHIFT:
        return None
    groups, rest = divmod(inputs, own.shape[1])
    if not groups or rest or own.shape[0] % groups:
        return None
    is_one_channel_only = isinstance(node, Conv) and node.input_axis is None and groups == 1
    return Filter(own, bias, axis, sliding, groups, None if is_one_channel_only else node, [weights])


def of_run(run: Run, like: Filter) -> Filter | None:
    """All its nodes as one, if their channels and windows are on the axes where `like` has them."""
    shape = run.x.shape or ()
    if len(shape) < -like.axis or not isinstance(channels := shape[like.axis], int) or not channels:
        return None
    whole = None
    for node in run.nodes:
        if isinstance(node, AveragePool):
            part = like.averaging(node, channels)
        else:
            part = like.scaling(step.change, channels) if (step := affine.as_step(node)) else of_layer(node)
        if part is None or (part.axis, len(part.sliding)) != (like.axis, len(like.sliding)):
            return None
        if (whole := part if whole is None else whole.then(part)) is None or peak(whole.bias) > LARGE_SHIFT:
            return None
        channels = whole.outputs
    return whole or like.scaling(Affine(), channels)


def is_dense(node: MatMul) -> bool:
    """Whether it is x @ weights, with at most a bias."""
    weights = node.inputs[1]
    is_scaled = isinstance(node, Gemm) and not node.alpha == node.beta == 1
    return weights.tensor is not None and weights.rank == 2 and not (node.transpose_a or is_scaled)


def is_padded(pool: AveragePool) -> bool:
    return not (sliding := pool.stated_sliding) or any(axis.padding != (0, 0) for axis in sliding)


def has_whole_windows(pool: AveragePool) -> bool:
    """Whether none hangs over the end of the padded image."""
    sliding, sizes, counts = pool.sliding, pool.spatial_sizes(pool.x), pool.spatial_sizes(pool.output)
    return bool(sliding and sizes) and tuple(map(Sliding.positions, sliding or (), sizes or ())) == counts


def _taps_within(inner: Sliding, outer: Sliding) -> slice | None:
    """Which taps of the outer window those of the inner one are."""
    assert inner.padding and outer.padding
    count, most = _kernel([inner, outer])
    first, is_between = divmod(outer.padding[0] - inner.padding[0], outer.dilation)
    step, is_uneven = divmod(inner.dilation, outer.dilation) if count > 1 else (1, 0)
    last = first + (count - 1) * step
    fits = inner.stride == outer.stride and not is_between and not is_uneven and first >= 0 and last < most
    return slice(first, last + 1, step) if fits else None


def _kernel(sliding: Sequence[Sliding]) -> list[int]:
    return [axis.kernel for axis in sliding if isinstance(axis.kernel, int)]


def _order(node: Conv | MatMul) -> Sequence[int]:
    """The axes of its weights, in the order in which a filter has them."""
    if isinstance(node, MatMul):
        return (0, 1) if node.transpose_b else (1, 0)
    rank = node.weights.rank or 0
    return span(rank) if node.kernel_axis else (rank - 1, rank - 2, *range(rank - 2))


def _reordered(weights: Tensor, order: Sequence[int]) -> Tensor:
    return weights if is_identity(order) else weights.transposed(order)
