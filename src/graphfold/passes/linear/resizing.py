"""A convolution of an enlarged image does its work on the small one."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Value
from graphfold.ir.tensor import Region, Tensor, deferred
from graphfold.ops.families.elementwise import Add
from graphfold.ops.families.linear import AveragePool, Conv
from graphfold.ops.families.resizing import Resize
from graphfold.ops.families.selecting import Concat
from graphfold.passes.analysis.cost import must_pay
from graphfold.passes.analysis.rounding import may_round
from graphfold.passes.analysis.sizes import Sizes
from graphfold.passes.linear.filters import is_moderate, of_layer
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import graph_rule

_WORTH_A_NODE = 0.015
"""The share of a model's time that a rewrite must save for each part that gets a convolution of its own."""


class _Part(NamedTuple):
    """An image whose channels are some of a convolution's input."""

    image: Value
    channels: int
    resize: Resize | None
    """What enlarged it, if the convolution can come before that."""


@graph_rule
def convolve_before_resize(rw: Rewriter) -> None:
    """conv(concat(resize(a), b)) = resize(conv(a)) + conv(b), for a 1x1 kernel or for repeated pixels."""
    readers = {_dense_reader(node.output): None for node in rw.nodes() if isinstance(node, Resize)}
    sizes = Sizes(rw.context.model)
    for conv in filter(None, readers):
        parts, found = _parts(conv, sizes), of_layer(conv)
        if any(part.resize for part in parts) and found and may_round(rw, conv) and is_moderate(found.sources):
            rw.site, terms = conv, list(_terms(rw, conv, found.sources[0], parts))
            if None not in terms:
                rw.replace(conv.output, reduce(partial(rw.make, Add), filter(None, terms)))
                must_pay(rw, share=_WORTH_A_NODE * len(terms))
            rw.commit()


def _dense_reader(value: Value) -> Conv | None:
    """The convolution that alone reads this image, perhaps beside others, and that mixes all channels at each pixel."""
    node = value.sole_reader
    if isinstance(node, Concat):
        value, node = node.output, node.output.sole_reader
    if not isinstance(node, Conv) or node.x is not value or node.input_axis is None or node.keep:
        return None
    weights, shape, axis = node.weights.tensor, value.shape, node.channel_axis
    if weights is None or shape is None or axis is None or weights.shape[node.input_axis] != shape[axis]:
        return None
    return node if node.sliding and all(window.stride == window.dilation == 1 for window in node.sliding) else None


def _parts(conv: Conv, sizes: Sizes) -> list[_Part]:
    source, axis = conv.x.producer, conv.channel_axis or 0
    images = source.data if isinstance(source, Concat) and source.position == axis else [conv.x]
    parts = []
    for image in images:
        if not image.shape or not isinstance(channels := image.shape[axis], int) or not channels:
            return []
        node = image.made_by(Resize) if list(map(len, image.uses.values())) == [1] else None
        commutes = node and (node.averages_pixels(axis) if _is_pointwise(conv) else _blocks(conv, node))
        gains = node and commutes and sizes.nbytes(node.x) < sizes.nbytes(image)
        parts.append(_Part(image, channels, node if gains else None))
    return parts


def _is_pointwise(conv: Conv) -> bool:
    return all(window.is_pointwise for window in conv.sliding or ())


def _blocks(conv: Conv, resize: Resize) -> Sequence[int] | None:
    """How often it repeats a pixel along each axis of the image, if it repeats nothing else."""
    repeats, first = resize.repeats or (), conv.first_spatial_axis
    blocks = repeats[first : first + len(repeats) - 2]
    return blocks if math.prod(blocks) == math.prod(repeats) > 1 else None


def _terms(rw: Rewriter, conv: Conv, weights: Tensor, parts: Sequence[_Part]) -> Iterator[Value | None]:
    """Every element of the input still meets each of its weights, so it reaches the results that it did."""
    axis, input_axis = conv.channel_axis or 0, conv.input_axis or 0
    starts, shape = [0] * len(weights.shape), list(weights.shape)
    for resized, group in itertools.groupby(parts, key=lambda part: part.resize):
        images, channels, _ = zip(*group, strict=True)
        shape[input_axis], is_first = sum(channels), not starts[input_axis]
        own = weights.cropped(tuple(starts), shape)
        if not resized:
            x = images[0] if len(images) == 1 else rw.make(Concat, *images, axis=axis)
            yield conv.with_weights(rw, x, rw.constant(own), keeps_bias=is_first).output
        elif _is_pointwise(conv):
            small = conv.with_weights(rw, resized.x, rw.constant(own), keeps_bias=is_first).output
            yield resized.on_channels(rw, small, axis, shape[conv.output_axis] - shape[input_axis])
        else:
            yield _of_repeated_pixels(rw, conv, resized, own, keeps_bias=is_first)
        starts[input_axis] += shape[input_axis]


def _of_repeated_pixels(rw: Rewriter, conv: Conv, resize: Resize, weights: Tensor, *, keeps_bias: bool) -> Value | None:
    """Repeating pixels is spreading them out among zeros and summing over a block, and that sum can come last.

    What is left is a transposed convolution, in which each small pixel meets each weight once.
    """
    blocks, taps = _blocks(conv, resize) or (), range(conv.kernel_axis, conv.kernel_axis + len(weights.shape) - 2)
    sliding = []
    for own, block, axis in zip(conv.stated_sliding or (), blocks, taps, strict=True):
        before, after = (weights.shape[axis] - block - padding for padding in own.padding or ())
        if min(before, after) < 0:
            return None
        sliding.append(own._replace(stride=block, padding=(before, after)))

    def mirrored(box: Region) -> Array:
        opposite = [slice(size - cut.stop, size - cut.start) for cut, size in zip(box, weights.shape, strict=True)]
        part = weights.region(tuple(opposite[axis] if axis in taps else cut for axis, cut in enumerate(box)))
        return np.flip(part, tuple(taps)) * math.prod(blocks)

    filters = deferred(weights.dtype, weights.shape, mirrored, [weights])
    spread = conv.transposed(rw, resize.x, filters, sliding, keeps_bias=keeps_bias)
    return spread and rw.native(AveragePool).build(rw, spread, blocks)


RULES = [convolve_before_resize]
