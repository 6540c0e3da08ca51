"""ONNX's ops over time: recurrent layers and attention."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from graphfold.ir import dims, dtypes
from graphfold.ir.dims import Dim, Shape
from graphfold.ir.graph import Node, Value
from graphfold.ops.families import control, fused
from graphfold.ops.op import Op, PartialShape, TensorType
from graphfold.ops.params import Attr

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder

_LARGEST_MASK = 2**20


class Recurrent(control.Recurrent):
    """RNN, GRU and LSTM give every step's output, then their last states."""

    def infer(self) -> Sequence[TensorType]:
        batch_first = self.attrs.get("layout", 0)
        shape, recurrence = self.x.shape, self.inputs[2].shape
        first, second, _ = shape if shape is not None and len(shape) == 3 else (None, None, None)
        directions = 2 if self.attrs.get("direction") == "bidirectional" else 1
        hidden = self.attrs.get("hidden_size", recurrence[2] if recurrence else None)
        steps = (first, second, directions, hidden) if batch_first else (first, directions, second, hidden)
        state = (first, directions, hidden) if batch_first else (directions, second, hidden)
        return [(self.x.dtype, steps), (self.x.dtype, state), (self.x.dtype, state)]

    def multiply_adds(self) -> Sequence[Shape]:
        steps = self.x.shape
        return [(*steps[:2], *weights.shape) for weights in self.inputs[1:3] if steps and weights.shape]


class Attention(fused.Attention):
    """Its inputs have a heads axis, or the heads packed into their last axis."""

    scale = Attr[float | None]("scale", None)

    @property
    def treats_queries_alike(self) -> bool:
        stated = {name for name, setting in self.attrs.items() if setting}
        return len(self.inputs) <= 4 and stated <= {"scale", "softcap", "q_num_heads", "kv_num_heads"}

    def infer(self) -> Sequence[TensorType]:
        query, key, value = self.inputs[:3]
        shapes: Sequence[PartialShape] = [None] * 4
        if query.shape is not None and key.shape is not None and value.shape is not None:
            shapes = self._shapes(query.shape, key.shape, value.shape)
        return list(zip((query.dtype, query.dtype, value.dtype, query.dtype), shapes, strict=True))

    def multiply_adds(self) -> Sequence[Shape]:
        query, key, value = (each.shape for each in self.data)
        if query is None or key is None or value is None or self.output.shape is None:
            return ()
        scores = self._shapes(query, key, value)[3]
        length = scores and scores[-1]
        return [(*query, length), (*self.output.shape, length)] if isinstance(length, int | dims.Expr) else ()

    def _shapes(self, query: Shape, key: Shape, value: Shape) -> Sequence[PartialShape]:
        batch, heads, length, _ = self._unpacked(query, "q_num_heads")
        _, shared_heads, new, key_size = self._unpacked(key, "kv_num_heads")
        value_size, past = self._unpacked(value, "kv_num_heads")[3], self.operand(4)
        total = new if past is None else None if past.shape is None else past.shape[2] + new
        return [
            (batch, length, heads * value_size) if len(query) == 3 else (batch, heads, length, value_size),
            (batch, shared_heads, total, key_size),
            (batch, shared_heads, total, value_size),
            (batch, heads, length, total),
        ]

    def _unpacked(self, shape: Shape, count: str) -> Shape:
        if len(shape) != 3:
            return shape
        return shape[0], self.attrs[count], shape[1], dims.floor_div(shape[2], self.attrs[count])

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        """Without a cache or a mask, whose rows may be masked throughout. It may be causal, at known sizes."""
        queries, keys, values = self.data
        shapes = [shape for x in self.data if (shape := x.shape) is not None and len(shape) == 4]
        is_plain = {*self.attrs} <= {"scale", "is_causal"} and len(self.inputs) == 3
        if not is_plain or len(shapes) < 3 or shapes[0][1] != shapes[1][1] or not isinstance(shapes[0][3], int):
            return
        if any(x.dtype is not dtypes.FLOAT32 for x in self.data) or any(value.uses for value in self.outputs[1:]):
            return
        rows, columns = shapes[0][2], shapes[1][2]
        if not self.attrs.get("is_causal"):
            yield [self._attended(build, queries, keys, values, None)]
        elif isinstance(rows, int) and isinstance(columns, int) and rows * columns <= _LARGEST_MASK:
            future = build.constant(np.triu(np.full((rows, columns), -np.inf, np.float32), 1))
            yield [self._attended(build, queries, keys, values, future)]


class LinearAttention(Op):
    def infer(self) -> Sequence[TensorType]:
        query, value, past = self.x.shape, self.inputs[2].shape, self.operand(3)
        state_type = self.x.dtype if past is None else past.dtype
        if query is None or value is None:
            return [(self.x.dtype, [None] * 3), (state_type, [None] * 4), (state_type, [None] * 5)]
        batch, length, packed = query
        query_heads, stated = self.attrs["q_num_heads"], self.attrs.get("v_num_heads", 0)
        heads = stated or self.attrs["kv_num_heads"]
        state = heads, dims.floor_div(packed, query_heads), dims.floor_div(value[2], heads)
        output = batch, length, None if stated else query_heads * state[2]
        return [(self.x.dtype, output), (state_type, (batch, *state)), (state_type, (batch, length, *state))]


class CausalConvWithState(Op):
    def infer(self) -> Sequence[TensorType]:
        shape, weights = self.x.shape, self.inputs[1].shape
        kept: Dim | None = None if weights is None else (weights[-1] - 1) * self.attrs.get("dilation", 1)
        return [(self.x.dtype, shape), (self.x.dtype, shape and (*shape[:2], kept))]


TABLE: dict[str, type[Node]] = {
    **dict.fromkeys(["RNN", "GRU", "LSTM"], Recurrent),
    "Attention": Attention,
    "LinearAttention": LinearAttention,
    "CausalConvWithState": CausalConvWithState,
}
