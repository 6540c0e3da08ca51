"""How the time that an op takes depends on the order of its axes."""

from collections.abc import Sequence
from typing import NamedTuple

from graphfold.ir.graph import Node
from graphfold.ops.families import fused, linear, reducing, selecting
from graphfold.ops.families.elementwise import Elementwise
from graphfold.ops.families.quantizing import Dequantize, Quantize
from graphfold.ops.families.resizing import Resize
from graphfold.ops.families.slicing import Slice


class Rate(NamedTuple):
    """In nanoseconds."""

    families: tuple[type[Node], ...]
    innermost: float = 0
    """Per byte, when the axes that the op works along are the last ones."""
    elsewhere: float = 0
    """Per byte, when they are not."""
    per_block: float = 0
    """When they are not, for each block of the axes behind them."""
    per_copy: float = 0
    """For each stretch of memory that it handles in one go."""


ONNX_RUNTIME: Sequence[Rate] = (
    Rate((Elementwise,), per_copy=20),
    Rate((reducing.Softmax, fused.LogSoftmax), innermost=0.5, elsewhere=3.5),
    Rate(
        (reducing.ReduceSum, reducing.ReduceMean, reducing.ReduceMin, reducing.ReduceMax, linear.GlobalAveragePool),
        innermost=0.05,
        elsewhere=0.1,  # Between 0.25 for a batch of one, and 0.05 for a larger one.
    ),
    Rate((selecting.Concat, selecting.Split, Slice), per_copy=4),
    Rate((selecting.Pad,), per_copy=10),
    Rate((selecting.Gather,), innermost=2.2, elsewhere=0.05, per_block=9),
    Rate((Quantize, Dequantize), innermost=10, elsewhere=0.15, per_block=40),
    Rate((Resize,), innermost=0.55, elsewhere=0.11, per_block=14),
)
"""On one CPU thread, as `python -m benchmarks.layout_rates` prints them. They stand in for those not measured."""
