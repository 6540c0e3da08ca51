"""Compares the elements of constants, reading no more of them than it takes."""

from binascii import crc32
from collections.abc import Hashable
from functools import reduce
from typing import Any

from graphfold.ir import dtypes
from graphfold.ir.memo import remembered
from graphfold.ir.tensor import SMALL_BYTES, Tensor

SAMPLE_SIZE = 64
"""Up to this many elements, a tensor's sample is all of it."""
_HEAD_SIZE = 16


@remembered
def sample(tensor: Tensor) -> Hashable:
    """Something cheap that equal tensors share. For a tiny one it is all of its content."""
    if tensor.dtype is dtypes.STRING:
        return tensor.shape, tuple(tensor.array().flat)
    if tensor.size <= SAMPLE_SIZE:
        return tensor.dtype, tensor.shape, tensor.array().tobytes()
    # A large tensor may be a transposed one, whose neighbouring elements are stored far apart.
    count = _HEAD_SIZE if tensor.nbytes <= SMALL_BYTES else max(1, 32 // tensor.dtype.bits)
    return tensor.dtype, tensor.shape, tensor.head(count).tobytes()


@remembered
def opening(tensor: Tensor) -> Hashable:
    """More than the sample, which pruned weights often share."""
    is_whole = tensor.size <= SAMPLE_SIZE or tensor.dtype is dtypes.STRING
    return None if is_whole else tensor.head(SAMPLE_SIZE).tobytes()


@remembered
def checksum(tensor: Tensor) -> Hashable:
    """The last resort, which reads every element."""
    chunks = () if tensor.dtype is dtypes.STRING else tensor.chunks()
    return reduce(lambda total, chunk: crc32(chunk, total), chunks, 0)


@remembered
def uniform_element(tensor: Tensor) -> Any:
    """The Python value that every element has, bit for bit, or None."""
    if not tensor.size or not (tensor.dtype.native or tensor.dtype is dtypes.BFLOAT16):
        return None
    if tensor.size == 1:
        return tensor.array().item()
    head = tensor.head(min(tensor.size, _HEAD_SIZE))
    first = head[:1].tobytes()
    if head.tobytes() != first * head.size:
        return None
    if tensor.is_vast or any(piece.tobytes() != first * piece.size for piece in tensor.pieces()):
        return None
    return head[0].item()


def same_elements(a: Tensor, b: Tensor) -> bool:
    """Whether two tensors of one type and shape have the same bits. It stops at the first piece that differs."""
    if a is b:
        return True
    if a.size <= SAMPLE_SIZE:
        return sample(a) == sample(b)
    if a.dtype is dtypes.STRING:
        return list(a.array().flat) == list(b.array().flat)
    if opening(a) != opening(b):
        return False
    boxes = max(a, b, key=lambda tensor: tensor.reads_columns).boxes()
    return all(a.region(box).tobytes() == b.region(box).tobytes() for box in boxes)
