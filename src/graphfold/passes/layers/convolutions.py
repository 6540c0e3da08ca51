"""Convolutions that compute more than their result needs."""

from typing import NamedTuple

import numpy as np

from graphfold.ir import dims
from graphfold.ops.families.linear import Conv, Sliding
from graphfold.passes.analysis.rounding import may_round
from graphfold.rewrite.budget import freed_bytes
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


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


def _may_regroup(node: Conv, rw: Rewriter) -> bool:
    """Whether its sums may be taken in another order, and without the products that are 0 for a finite weight."""
    constants = [value.tensor for value in (node.weights, node.bias) if value is not None]
    return may_round(rw, node) and all(
        tensor is not None and not tensor.is_vast and all(np.isfinite(piece).all() for piece in tensor.pieces())
        for tensor in constants
    )


RULES = [drop_unreached_taps]
