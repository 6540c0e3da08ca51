"""Ops that read or write elements at computed positions."""

from __future__ import annotations

import numpy as np

from graphfold.ir.dtypes import Array
from graphfold.ops.op import Op, PartialShape
from graphfold.ops.params import Fixed, Param


class GatherND(Op):
    """Its data are a tensor and indices, whose last axis holds positions on the tensor's first axes."""

    data_slots = slice(0, 2)
    batch_dims: Param[int] = Fixed(0)
    """How many leading axes the two have in common, before those that are indexed."""

    def infer_shape(self) -> PartialShape:
        shape, indices = (value.shape for value in self.data)
        if shape is None or indices is None or not isinstance(indices[-1], int):
            return None
        return (*indices[:-1], *shape[self.batch_dims + indices[-1] :])

    def evaluate(self, *data: Array) -> Array | None:
        x, indices = data
        if (indices < 0).any() or not indices.shape[-1]:  # Only some formats count from the end.
            return None
        batch = np.indices(indices.shape[:-1], sparse=True)[: self.batch_dims]
        return np.asarray(x[(*batch, *np.moveaxis(indices, -1, 0))], x.dtype)
