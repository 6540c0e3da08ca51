"""Matrix products."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphfold.ir import dims
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Value
from graphfold.ops.op import Op, PartialShape
from graphfold.ops.params import Fixed, Param


class MatMul(Op):
    """NumPy's matmul, of operands whose last two axes may be swapped first."""

    data_slots = slice(0, 2)
    transpose_a: Param[Any] = Fixed(False)
    transpose_b: Param[Any] = Fixed(False)

    def infer_shape(self) -> PartialShape:
        a, b = (value.shape for value in self.data)
        if a is None or b is None:
            return None
        rows = (a[-1 if self.transpose_a else -2],) if len(a) > 1 else ()
        columns = (b[-2 if self.transpose_b else -1],) if len(b) > 1 else ()
        return (*dims.broadcast_shapes([a[:-2], b[:-2]]), *rows, *columns)

    def evaluate(self, *data: Array) -> Array | None:
        a, b = data
        if a.dtype.kind not in "iuf":
            return None
        a, b = (x.swapaxes(-1, -2) if swap else x for x, swap in ((a, self.transpose_a), (b, self.transpose_b)))
        return np.asarray(a @ b)


class Gemm(MatMul):
    """alpha * a @ b + beta * bias, on matrices."""

    alpha: Param[float]
    beta: Param[float]

    @property
    def bias(self) -> Value | None:
        return self.operand(2)
