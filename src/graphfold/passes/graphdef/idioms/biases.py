"""Biases, which TensorFlow fuses into a convolution or a product only if a BiasAdd adds them."""

import numpy as np

from graphfold.ir.dtypes import FLOAT16, FLOAT32, FLOAT64
from graphfold.ir.graph import Node, Value
from graphfold.ops.families import elementwise as ew
from graphfold.ops.families.linear import BatchNorm, Convolution
from graphfold.ops.families.matmul import MatMul
from graphfold.ops.families.selecting import Split
from graphfold.ops.graphdef.aligned import ChannelsFirstBiasAdd
from graphfold.ops.graphdef.long_tail import GlobalBatchNorm
from graphfold.ops.op import Op
from graphfold.ops.spans import span_of
from graphfold.passes.analysis.rounding import loses_addend, may_round
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_MAX_SHIFT = 16
"""A larger one might cancel against the bias, which the original order of the sums would round differently."""


@rule(ew.Add, reading=(Convolution, MatMul), phase=Phase.FINISH)
def bias_add(node: ew.Add, rw: Rewriter) -> Replacement:
    """layer(x) + b = BiasAdd(layer(x), b), for a constant with one entry for each channel."""
    if isinstance(node, ew.BiasAdd):
        return None
    for y, bias in node.either_order():
        if isinstance(y.producer, (Convolution, MatMul)) and bias.tensor is not None and _is_per_channel(bias, y):
            return rw.make(
                ew.BiasAdd, y, bias if bias.rank == 1 else rw.constant(bias.tensor.reshaped([bias.tensor.size]))
            )
    return None


def _is_per_channel(bias: Value, y: Value) -> bool:
    if not bias.shape or not y.shape or len(bias.shape) > len(y.shape) or len(y.shape) < 2:
        return False
    is_free = bias.rank == 1 or bias.is_small_constant or len(bias.uses) == 1
    return is_free and bias.shape[-1] == y.shape[-1] == bias.size and y.dtype in (FLOAT16, FLOAT32, FLOAT64)


@rule(BatchNorm, ew.Mul, reading=ChannelsFirstBiasAdd)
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


@rule(GlobalBatchNorm)
def global_batch_norm(node: GlobalBatchNorm, rw: Rewriter) -> Replacement:
    """BatchNormWithGlobalNormalization(x) = x * a + b on constant statistics, which a convolution then takes in."""
    x, *statistics = node.inputs
    arrays = [value.array for value in statistics]
    if x.dtype is not FLOAT32 or any(array is None for array in arrays):
        return None
    mean, variance, offset, gamma = (np.asarray(array, np.float64) for array in arrays)
    scale = (gamma if node.attrs.get("scale_after_normalization") else 1) / np.sqrt(
        variance + node.attrs["variance_epsilon"]
    )
    factor, shift = (np.asarray(vector, np.float32) for vector in (scale, offset - mean * scale))
    if not (np.isfinite(factor).all() and np.isfinite(shift).all() and may_round(rw, node)):
        return None
    return rw.make(ew.BiasAdd, rw.make(ew.Mul, x, rw.constant(factor)), rw.constant(shift))


class _ShiftedBiases(dict[tuple[Value, int, int, float], Value]):
    """The steps of an unrolled cell share one bias, and go on doing so."""

    def get_or_make(self, bias: Value, start: int, stop: int, shift: float, rw: Rewriter) -> Value:
        key = bias, start, stop, shift
        if key not in self or not self[key].producer.alive:
            shifted = np.array(bias.array)
            shifted[start:stop] += shift
            self[key] = rw.constant(shifted)
        return self[key]


@rule(ew.Add, reading=Split)
def forget_bias(node: ew.Add, rw: Rewriter) -> Replacement:
    """A number that is added to one part of Split(y + b), as an LSTM does to its forget gate, goes into b."""
    part, shift = node.data if node.x.tensor is None else node.data[::-1]
    if not (split := part.made_by(Split, alone=True)) or shift.shape != () or len(split.x.uses) > 1:
        return None
    biased, span = split.x.producer, span_of(part)
    if not isinstance(biased, ew.BiasAdd) or span is None or span.axis + 1 != part.rank:
        return None
    bias, amount, (start, stop) = biased.inputs[1], shift.scalar, span[2:]
    if bias.tensor is None or bias.dtype not in (FLOAT32, FLOAT64) or not 0 < abs(amount or 0) <= _MAX_SHIFT:
        return None
    if not isinstance(start, int) or not isinstance(stop, int):
        return None
    if loses_addend(np.asarray(bias.array)[start:stop], amount, in_sum=True) or not may_round(rw, node):
        return None
    shifted = rw.state(_ShiftedBiases)
    is_free = (bias, start, stop, amount) in shifted or all(map(_feeds_a_split, bias.uses))
    if not is_free and not rw.may_grow(node, bias.tensor.nbytes):
        return None
    inputs = list(split.inputs)
    inputs[split.data_slots] = [rw.with_data(biased, biased.x, shifted.get_or_make(bias, start, stop, amount, rw))]
    parts = rw.clone(split, inputs).outputs
    rw.replace_outputs(split, [None if new.index == part.index else new for new in parts])
    return parts[part.index]


def _feeds_a_split(node: Node) -> bool:
    return isinstance(node, ew.BiasAdd) and isinstance(node.output.sole_reader, Split)


RULES = [bias_add, open_channels_first_bias, global_batch_norm, forget_bias]
