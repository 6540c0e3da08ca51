"""Layers that read one input, such as attention's three projections, become one layer and a Split.

What then follows every part alike moves in front of the Split. Each element is computed as before.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphfold.ir.coefficients import as_vector
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import ABSENT, Node, Value
from graphfold.ir.tensor import Tensor, concatenated
from graphfold.ops.families.linear import Conv
from graphfold.ops.families.matmul import Gemm, MatMul
from graphfold.ops.families.quantizing import MatMulInteger
from graphfold.ops.families.reshaping import Reshaping, Transpose
from graphfold.ops.families.selecting import Concat, Split
from graphfold.ops.op import Op
from graphfold.passes.analysis import affine
from graphfold.passes.analysis.affine import Affine, as_step
from graphfold.passes.analysis.rounding import may_round
from graphfold.passes.layers.splits import MAX_PARTS, plan_for, replace_by_parts
from graphfold.rewrite.budget import freed_bytes
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_MIN_TERMS = 256
"""With fewer products to an element, the Split's copy costs more than a tenth of the layers' time."""
_CACHE_BYTES = 2 << 20
"""Copying a larger result is slower still, since it comes from memory."""


class _Sibling(NamedTuple):
    node: Op
    weights: Tensor
    axis: int
    """Where the weights have the output channels."""
    vector_slot: int
    """The optional input that has one number for each of those, or one for all."""

    @property
    def channels(self) -> int:
        return self.weights.shape[self.axis]

    @property
    def vector(self) -> Value | None:
        return self.node.operand(self.vector_slot)


def _as_sibling(node: Node) -> _Sibling | None:
    weights = node.inputs[1].tensor if isinstance(node, (MatMul, MatMulInteger, Conv)) else None
    if weights is None or not isinstance(node, Op) or node.x.tensor is not None or node.is_pinned:
        return None
    if isinstance(node, Conv):
        # Runtimes keep images in a blocked layout from one convolution to the next, which a Split would end.
        leaves_images = all(isinstance(reader, (Reshaping, Transpose, Concat)) for reader in node.output.uses)
        is_dense = node.x.shape is not None and node.takes_bias and weights.shape[1] == node.x.shape[1]
        sibling = _Sibling(node, weights, 0, 2) if is_dense and (len(weights.shape) == 3 or leaves_images) else None
    elif len(weights.shape) != 2:
        return None
    elif isinstance(node, MatMul):
        sibling = _Sibling(node, weights, int(not node.transpose_b), 2)
    else:
        sibling = _Sibling(node, weights, 1, 3)
    if sibling is None or not weights.size or weights.size // sibling.channels < _MIN_TERMS or not node.output.uses:
        return None
    known_sizes = [size for size in node.output.shape or () if isinstance(size, int)]
    if weights.dtype.bytes_for(math.prod(known_sizes)) > _CACHE_BYTES:
        return None
    vector = sibling.vector
    return sibling if vector is None or (vector.tensor and vector.shape in ((), (1,), (sibling.channels,))) else None


def _are_alike(a: _Sibling, b: _Sibling, rw: Rewriter) -> bool:
    x, y = a.node, b.node
    if (x.op_type, x.graph, x.device, x.x, a.weights.dtype) != (y.op_type, y.graph, y.device, y.x, b.weights.dtype):
        return False
    if rw.gates.key(x) != rw.gates.key(y):
        return False
    shapes = [(*shape[: a.axis], *shape[a.axis + 1 :]) for shape in (a.weights.shape, b.weights.shape)]
    shares_zero_point = a.vector_slot == 2 or x.operand(2) is y.operand(2)
    return shapes[0] == shapes[1] and shares_zero_point and rw.dialect.signature(x) == rw.dialect.signature(y)


@rule(MatMul, MatMulInteger, Conv, phase=Phase.FINISH)
def merge_sibling_layers(node: Op, rw: Rewriter) -> Replacement:
    """x @ a, x @ b = split(x @ concat(a, b)), where that and what follows take fewer nodes."""
    first = _as_sibling(node) if 1 < len(node.x.uses) <= 4 * MAX_PARTS else None
    rank, dtype = node.output.rank, node.output.dtype
    if first is None or not rank or dtype is None or not rw.supports(Split, dtype):
        return None
    readers = sorted(node.x.uses, key=lambda reader: reader.order)
    group = [other for other in map(_as_sibling, readers) if other and _are_alike(first, other, rw)][:MAX_PARTS]
    if len(group) < 2:
        return None
    axis = 1 if isinstance(node, Conv) else rank - 1
    parts, biases = _with_biases(group)
    if len(group) == 2 and not biases and not _are_reshaped_alike(parts, axis) and plan_for(parts, axis, rw) is None:
        return None
    old = [value for member in group for value in member.node.inputs[1:]]
    growth = sum(member.weights.nbytes for member in group) - freed_bytes(old, *(member.node for member in group))
    if dtype.is_float and not may_round(rw, node, *(member.node for member in group)):
        return None
    if not rw.may_grow(node, growth):
        return None
    inputs = [node.x, rw.constant(concatenated([member.weights for member in group], first.axis)), *node.inputs[2:]]
    if given := [member.vector.array for member in group if member.vector is not None]:
        zero = np.zeros((), np.asarray(given[0]).dtype)
        vectors = [np.broadcast_to(zero if m.vector is None else np.asarray(m.vector.array), m.channels) for m in group]
        inputs += [ABSENT] * (first.vector_slot + 1 - len(inputs))
        inputs[first.vector_slot] = rw.constant(np.concatenate(vectors))
    whole = rw.clone(node, inputs).output
    whole = affine.write(rw, whole, Affine(None, np.concatenate(biases))) if biases else whole
    replace_by_parts(rw, whole, axis, parts)
    return None


def _are_reshaped_alike(parts: Sequence[Value], axis: int) -> bool:
    """Whether one Reshape in front of the Split can stand for one behind each part."""
    shapes = [reader.output.shape for part in parts if isinstance(reader := part.sole_reader, Reshaping)]
    others = {(shape[:axis], shape[axis + 1 :]) for shape in shapes if shape and len(shape) > axis}
    return len(shapes) == len(parts) and all(shapes) and [pair[0] for pair in others] == [(parts[0].shape or ())[:axis]]


def _with_biases(group: list[_Sibling]) -> tuple[list[Value], list[Array]]:
    """Each product's result after its bias, and those biases, if more than one has an Add for that."""
    results, biases = [], []
    for member in group:
        result, reader = member.node.output, member.node.output.sole_reader
        step = as_step(reader) if reader is not None and isinstance(member.node, MatMul) else None
        shift = None if step is None or step.change.scale is not None else step.change.shift
        bias = None if shift is None else as_vector(shift, -1, member.channels)
        has_bias = step is not None and bias is not None and step.node.graph is member.node.graph
        results.append(step.node.output if step is not None and has_bias else result)
        biases.append(bias if bias is not None and has_bias else np.zeros(member.channels))
    plain = [member.node.output for member in group]
    count = sum(result is not own for result, own in zip(results, plain, strict=True))
    return (results, biases) if count > 1 and not isinstance(group[0].node, Gemm) else (plain, [])


RULES = [merge_sibling_layers]
