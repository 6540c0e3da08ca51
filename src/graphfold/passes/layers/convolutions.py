"""Convolutions that compute more than their result needs."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from graphfold.ir import dims
from graphfold.ir.graph import Value
from graphfold.ir.tensor import Tensor
from graphfold.ops.families.elementwise import Add
from graphfold.ops.families.linear import Conv, Sliding
from graphfold.ops.families.resizing import Resize
from graphfold.ops.families.selecting import Concat
from graphfold.passes.analysis.cost import must_pay
from graphfold.passes.analysis.rounding import may_round
from graphfold.passes.analysis.sizes import Sizes
from graphfold.rewrite.budget import freed_bytes
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, graph_rule, rule

_WORTH_NODES = 0.1
"""The share of a model's time that a rewrite must save if it adds nodes."""


class _Taps(NamedTuple):
    """The run of a kernel's axis that reaches the image, and the padding that it needs."""

    first: int
    length: int
    padding: tuple[int, int]


@rule(Conv, phase=Phase.FINISH)
def drop_unreached_taps(node: Conv, rw: Rewriter) -> Replacement:
    """conv(x, w) = conv(x, middle of w), where the rest of the kernel only ever reads padding."""
    weights, sizes = node.weights.tensor, node.spatial_sizes(node.x)
    if weights is None or not sizes or int not in map(type, sizes):
        return None
    place = slice(node.kernel_axis, node.kernel_axis + len(sizes))
    if max(weights.shape[place]) <= 1 or (sliding := node.sliding) is None:
        return None
    if all(size >= axis.extent + axis.stride for axis, size in zip(sliding, sizes, strict=True) if type(size) is int):  # type: ignore[operator]
        return None
    taps = [found for pair in zip(sliding, sizes, strict=True) if (found := _reaching(*pair))]
    if len(taps) < len(sizes) or weights.shape[place] == tuple(axis.length for axis in taps):
        return None
    starts, shape = [0] * len(weights.shape), list(weights.shape)
    starts[place], shape[place], padding = zip(*taps, strict=True)
    kept = weights.cropped(starts, shape)
    if not (_may_regroup(node, rw) and rw.may_grow(node, kept.nbytes - freed_bytes([node.weights], node))):
        return None
    return node.with_weights(rw, node.x, rw.constant(kept)).with_padding(rw, node.x, padding)


def _reaching(axis: Sliding, size: dims.Dim) -> _Taps | None:
    """None where the padding can't be stated."""
    kernel, stride, dilation, padding = axis
    assert isinstance(kernel, int)
    if not isinstance(size, int):
        return padding and _Taps(0, kernel, padding)
    if min(size, kernel, stride, dilation) < 1 or not isinstance(count := axis.positions(size), int):
        return None
    travel = (count - 1) * stride
    if padding is None:
        half, is_uneven = divmod(travel + (kernel - 1) * dilation + 1 - size, 2)
        if is_uneven or half < 0:  # Formats differ on which side gets more.
            return None
        padding = half, half
    before, after = padding
    if min(travel, before, after) < 0:
        return None
    reached = [tap for tap in range(kernel) if -travel <= tap * dilation - before < size] or [0, kernel - 1]
    leading, trailing = min(reached[0], before // dilation), min(kernel - 1 - reached[-1], after // dilation)
    return _Taps(leading, kernel - leading - trailing, (before - leading * dilation, after - trailing * dilation))


class _Part(NamedTuple):
    """An image whose channels are some of a convolution's input."""

    image: Value
    channels: int
    resize: Resize | None
    """What enlarged it, if the convolution can come before that."""


@graph_rule
def convolve_before_resize(rw: Rewriter) -> None:
    """conv(concat(resize(a), b)) = resize(conv(a)) + conv(b), for a 1x1 kernel, where that saves time."""
    readers = {_pointwise_reader(node.output): None for node in rw.nodes() if isinstance(node, Resize)}
    sizes = Sizes(rw.context.model)
    for conv in filter(None, readers):
        parts, weights = _parts(conv, sizes), conv.weights.tensor
        if weights is not None and any(part.resize for part in parts) and _may_regroup(conv, rw):
            rw.site = conv
            rw.replace(conv.output, reduce(partial(rw.make, Add), _terms(rw, conv, weights, parts)))
            must_pay(rw, share=_WORTH_NODES)
            rw.commit()


def _pointwise_reader(value: Value) -> Conv | None:
    """The convolution that alone reads this image, perhaps beside others, and that mixes all channels of one pixel."""
    node = value.sole_reader
    if isinstance(node, Concat):
        value, node = node.output, node.output.sole_reader
    if not isinstance(node, Conv) or node.x is not value or node.input_axis is None or node.keep:
        return None
    weights, shape, axis = node.weights.tensor, value.shape, node.channel_axis
    if weights is None or shape is None or axis is None or weights.dtype.bits < 32 or not weights.size:
        return None
    is_pointwise = node.sliding and all(window.is_pointwise for window in node.sliding)
    return node if is_pointwise and weights.shape[node.input_axis] == shape[axis] else None


def _parts(conv: Conv, sizes: Sizes) -> list[_Part]:
    source, axis = conv.x.producer, conv.channel_axis or 0
    images = source.data if isinstance(source, Concat) and source.position == axis else [conv.x]
    parts = []
    for image in images:
        if not image.shape or not isinstance(channels := image.shape[axis], int) or not channels:
            return []
        node = image.made_by(Resize)
        commutes = node and node.averages_pixels(axis) and list(map(len, image.uses.values())) == [1]
        gains = node and commutes and sizes.nbytes(node.x) < sizes.nbytes(image)
        parts.append(_Part(image, channels, node if gains else None))
    return parts


def _terms(rw: Rewriter, conv: Conv, weights: Tensor, parts: Sequence[_Part]) -> Iterator[Value]:
    """Every element of the input still meets each of its weights once, so infinities and NaNs spread as before."""
    axis, input_axis = conv.channel_axis or 0, conv.input_axis or 0
    starts, shape = [0] * len(weights.shape), list(weights.shape)
    outputs = weights.size // shape[input_axis]
    for resized, group in itertools.groupby(parts, key=lambda part: part.resize):
        images, channels, _ = zip(*group, strict=True)
        shape[input_axis], is_first = sum(channels), not starts[input_axis]
        own = rw.constant(weights.cropped(tuple(starts), shape))
        if resized:
            small = conv.with_weights(rw, resized.x, own, keeps_bias=is_first).output
            yield resized.on_channels(rw, small, axis, outputs - shape[input_axis])
        else:
            x = images[0] if len(images) == 1 else rw.make(Concat, *images, axis=axis)
            yield conv.with_weights(rw, x, own, keeps_bias=is_first).output
        starts[input_axis] += shape[input_axis]


def _may_regroup(node: Conv, rw: Rewriter) -> bool:
    """Whether its sums may be taken in another order, and without the products that are 0 for a finite weight."""
    constants = [value.tensor for value in (node.weights, node.bias) if value is not None]
    return may_round(rw, node) and all(
        tensor is not None and not tensor.is_vast and all(np.isfinite(piece).all() for piece in tensor.pieces())
        for tensor in constants
    )


RULES = [drop_unreached_taps, convolve_before_resize]
