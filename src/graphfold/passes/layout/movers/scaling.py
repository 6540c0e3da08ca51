"""A batch normalization that is tied to axis 1 works along any other as a Mul and an Add."""

from collections.abc import Sequence

import numpy as np

from graphfold.ir import dtypes
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Value
from graphfold.ops.axes import Order
from graphfold.ops.builder import Builder
from graphfold.ops.families.elementwise import Add, Mul
from graphfold.ops.families.linear import BatchNorm
from graphfold.passes.analysis.rounding import may_round
from graphfold.passes.layout.movers.charges import NODE, Charges
from graphfold.passes.layout.movers.choices import Choice, Mover
from graphfold.passes.layout.movers.mapped import aligned
from graphfold.rewrite.rewriter import Rewriter

_MAX_SHIFT = 1e3
"""A mean that is farther from zero, in standard deviations, would cancel too many digits once it is scaled."""


def scaling_for(node: BatchNorm, build: Builder) -> Mover | None:
    parameters = [value.array for value in node.inputs[1:] if value.array is not None and value.rank == 1]
    if build.dialect.has_data_formats or len(parameters) != 4 or node.x.dtype is not dtypes.FLOAT32:
        return None
    if isinstance(build, Rewriter) and not may_round(build, node):
        return None
    scale, offset, mean, variance = (array.astype(np.float64) for array in parameters)
    with np.errstate(all="ignore"):
        deviation = np.sqrt(variance + node.epsilon)
        factors = np.stack([scale / deviation, offset - mean * scale / deviation]).astype(np.float32)
    is_safe = np.isfinite(factors).all() and (np.abs(mean) <= _MAX_SHIFT * deviation).all()
    return _Scaling(node, factors) if is_safe else None


class _Scaling(Mover):
    def __init__(self, node: BatchNorm, factors: Array) -> None:
        super().__init__(node)
        self.factors = factors
        self.choices = [Choice(self, node.inputs[0].rank or 0, [self.reads(0), self.writes()])]

    def charge(self, choice: Choice, state: Order, charges: Charges) -> int:
        return 0 if state[1] == 1 else NODE + charges.sizes.nbytes(self.node.output)

    def rebuild(self, rw: Rewriter, inputs: list[Value]) -> Sequence[Value]:
        order = self.choices[0].state
        if order[1] == 1:
            return rw.clone(self.node, inputs).outputs
        scale, shift = (aligned(rw, rw.constant(vector), (1,), order) for vector in self.factors)
        return [rw.make(Add, rw.make(Mul, inputs[0], scale), shift)]
