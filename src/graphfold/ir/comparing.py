"""Compares the elements of constants, reading no more of them than it takes."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from graphfold.ir import dtypes
from graphfold.ir.tensor import Tensor

SAMPLE_SIZE = 64
"""Up to this many elements, a tensor's sample is all of it."""
_HEAD_SIZE = 16


def sample(tensor: Tensor) -> Hashable:
    """Something cheap that equal tensors share. For a tiny one it is all of its content."""
    if tensor.sampled is None:
        tensor.sampled = _sample(tensor)
    return tensor.sampled


def _sample(tensor: Tensor) -> Hashable:
    if tensor.dtype is dtypes.STRING:
        return tensor.shape, tuple(tensor.array().flat)
    if tensor.size <= SAMPLE_SIZE:
        return tensor.dtype, tensor.shape, tensor.array().tobytes()
    return tensor.dtype, tensor.shape, tensor.head(_HEAD_SIZE).tobytes()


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
    if a is b or a.size <= SAMPLE_SIZE:
        return sample(a) == sample(b)
    if a.dtype is dtypes.STRING:
        return list(a.array().flat) == list(b.array().flat)
    boxes = max(a, b, key=lambda tensor: tensor.reads_columns).boxes()
    return all(a.region(box).tobytes() == b.region(box).tobytes() for box in boxes)
