"""The outputs of one node on constants, as its runtime would give them."""

from collections.abc import Sequence

import numpy as np

from graphfold.ir import dtypes
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Node, Value
from graphfold.ir.tensor import SMALL_BYTES, ArrayTensor, Region, Tensor, deferred
from graphfold.ops.dialect import Dialect, Evaluator
from graphfold.ops.families.casts import Cast
from graphfold.ops.families.elementwise import Abs, Elementwise, Identity, Neg, Where
from graphfold.ops.families.matmul import Einsum, MatMul
from graphfold.ops.families.reducing import Reduce
from graphfold.ops.op import Op

type Results = Sequence[Tensor | None]


def known_bytes(value: Value) -> int | None:
    size = value.size
    return value.dtype.bytes_for(size) if value.dtype is not None and isinstance(size, int) else None


def by_kernel(node: Op, dialect: Dialect) -> Results | None:
    """Only for results of a known size, since nothing here limits memory."""
    data = [value.tensor for value in node.data if value.tensor is not None]
    if len(data) < len(node.data) or any(value.uses and known_bytes(value) is None for value in node.outputs):
        return None
    if not (dialect.flushes_subnormals and _is_arithmetic(node)):
        return _computed(node, data)
    results = _computed(node, list(map(_flushed, data)))
    return results and list(map(_flushed, results))


def in_runtime(node: Node, evaluator: Evaluator | None) -> list[Tensor | None] | str:
    """The results, or why there are none."""
    arrays = "no runtime is at hand" if evaluator is None else evaluator([node])[0]
    return arrays if isinstance(arrays, str) else [None if array is None else ArrayTensor(array) for array in arrays]


def _computed(node: Op, data: list[Tensor]) -> list[Tensor] | None:
    try:
        if any(tensor.nbytes > SMALL_BYTES for tensor in data) and (later := node.defer(*data)) is not None:
            return later if isinstance(later, list) else [later]
        arrays = node.evaluate(*(tensor.array() for tensor in data))
    except ValueError, IndexError, TypeError, OverflowError:
        return None  # The node can't run either, which is no error in a branch that is never taken.
    if arrays is None:
        return None
    return [ArrayTensor(np.asarray(array)) for array in (arrays if isinstance(arrays, list) else [arrays])]


def _is_arithmetic(node: Node) -> bool:
    """Other ops copy bits, or change the sign alone."""
    return isinstance(node, (Elementwise, Reduce, MatMul, Einsum)) and not isinstance(node, (Abs, Identity, Neg, Where))


def _flushed(tensor: Tensor) -> Tensor:
    """With zeros for its subnormals. Those of float16 are normal in the float32 that it is computed in."""
    if tensor.dtype not in (dtypes.FLOAT32, dtypes.FLOAT64):
        return tensor

    def compute(box: Region) -> Array:
        part = tensor.region(box)
        return np.where(np.abs(part) < np.finfo(part.dtype).tiny, np.copysign(0, part), part)

    return deferred(tensor.dtype, tensor.shape, compute, [tensor])


def overflows(node: Node, results: Results) -> bool:
    """Whether arithmetic on finite numbers has left the range of float16. Large weights are not read to find out."""
    result = results[0]
    if result is None or result.dtype is not dtypes.FLOAT16 or result.nbytes > SMALL_BYTES:
        return False
    if not _is_arithmetic(node) or isinstance(node, Cast) or not np.isinf(result.array()).any():
        return False
    return all(np.isfinite(array).all() for value in node.inputs if (array := value.array) is not None)


def agrees(result: Tensor | None, value: Value) -> bool:
    if result is None or value.dtype not in (None, result.dtype):
        return False
    if result.dtype is dtypes.STRING and not _holds_bytes(result.array()):
        return False
    if value.shape is None:
        return True
    sizes = zip(value.shape, result.shape, strict=False)
    return value.rank == len(result.shape) and all(size == found for size, found in sizes if isinstance(size, int))


def _holds_bytes(array: Array) -> bool:
    return all(isinstance(item, bytes) for item in array.flat)
