"""Biases, which TensorFlow fuses into a convolution or a product only if a BiasAdd adds them."""

from __future__ import annotations

import numpy as np

from graphfold.ir.graph import Value
from graphfold.ops.families import elementwise as ew
from graphfold.ops.families.linear import BatchNorm, Convolution
from graphfold.ops.families.matmul import MatMul
from graphfold.ops.families.selecting import Split
from graphfold.ops.graphdef.elementwise import ChannelsFirstBiasAdd
from graphfold.ops.op import Op
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_MAX_SHIFT = 16
"""A larger one might cancel against the bias, which the original order of the sums would round differently."""


@rule(ew.Add, late=True)
def bias_add(node: ew.Add, rw: Rewriter) -> Replacement:
    """layer(x) + b = BiasAdd(layer(x), b), for a constant with one entry for each channel."""
    if isinstance(node, ew.BiasAdd):
        return None
    for y, bias in (node.data, node.data[::-1]):
        if isinstance(y.producer, Convolution | MatMul) and bias.tensor is not None and _is_per_channel(bias, y):
            return rw.make(
                ew.BiasAdd, y, bias if bias.rank == 1 else rw.constant(bias.tensor.reshaped([bias.tensor.size]))
            )
    return None


def _is_per_channel(bias: Value, y: Value) -> bool:
    if not bias.shape or not y.shape or len(bias.shape) > len(y.shape) or len(y.shape) < 2:
        return False
    fits = bias.shape[-1] == y.shape[-1] == bias.size and (
        bias.rank == 1 or bias.is_small_constant or len(bias.uses) == 1
    )
    return fits and y.dtype is not None and y.dtype.is_float and y.dtype.native


@rule(BatchNorm, ew.Mul)
def open_channels_first_bias(node: Op, rw: Rewriter) -> Replacement:
    """An NCHW BiasAdd between a convolution and its batch norm is a plain Add, so that all three can merge."""
    biased, rank = node.x.producer, node.x.rank
    if not isinstance(biased, ChannelsFirstBiasAdd) or not isinstance(biased.x.producer, Convolution):
        return None
    bias = biased.inputs[1].tensor
    if bias is None or rank is None or any(operand.tensor is None for operand in node.inputs[1:]):
        return None
    if len(node.x.uses) == 1 and (not isinstance(node, BatchNorm) or node.is_inference):
        rw.replace(node.x, rw.make(ew.Add, biased.x, rw.constant(bias.reshaped([bias.size, *[1] * (rank - 2)]))))
    return None


class _ShiftedBiases(dict[tuple[Value, int, int, float], Value]):
    """The steps of an unrolled cell share one bias, and go on doing so."""


@rule(ew.Add)
def forget_bias(node: ew.Add, rw: Rewriter) -> Replacement:
    """A number that is added to one part of Split(y + b), as an LSTM does to its forget gate, goes into b."""
    part, shift = sorted(node.data, key=lambda operand: operand.tensor is not None)
    split = part.producer
    if not isinstance(split, Split) or shift.shape != () or not isinstance(shift.scalar, float):
        return None
    biased, sizes = split.x.producer, [(value.shape or (None,))[-1] for value in split.outputs]
    if not isinstance(biased, ew.BiasAdd) or len(part.uses) > 1 or len(split.x.uses) > 1:
        return None
    bias, widths = biased.inputs[1], [size for size in sizes if isinstance(size, int)]
    if bias.tensor is None or bias.tensor.dtype.bits < 32 or len(widths) < len(sizes):
        return None
    if split.position != (part.rank or 0) - 1 or not 0 < abs(shift.scalar) <= _MAX_SHIFT:
        return None
    start = sum(widths[: part.index])
    key, known = (bias, start, widths[part.index], shift.scalar), rw.state(_ShiftedBiases)
    if key not in known or not known[key].producer.alive:
        if not rw.may_grow(node, bias.tensor.nbytes * (len(bias.uses) > 1)):
            return None
        shifted = np.array(bias.tensor.array())
        shifted[start : start + widths[part.index]] += shift.scalar
        known[key] = rw.constant(shifted)
    parts = rw.clone(
        split, [rw.with_data(biased, biased.x, known[key]) if value is split.x else value for value in split.inputs]
    )
    rw.replace_outputs(split, [None if new.index == part.index else new for new in parts.outputs])
    return parts.outputs[part.index]


RULES = [bias_add, open_channels_first_bias, forget_bias]
