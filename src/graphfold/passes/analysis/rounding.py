"""Where other rounding would be amplified. Every rule that is not exact asks `may_round`.

A last bit matters at a step, such as a comparison or a floor, and at the edge of a domain, as in a
logarithm or a divisor, unless proved ranges keep the value away. From there the hazard is traced
upstream, as far as a product or a normalization, whose own last bits no runtime promises. Only a
quantizer is traced further: its steps are so many that some element always lies at one.
"""

from collections.abc import Mapping, Sequence
from enum import IntEnum

import numpy as np

from graphfold.ir.coefficients import peak
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Graph, Input, Model, Node, Value
from graphfold.ir.memo import Memo
from graphfold.ops.families import elementwise as ew
from graphfold.ops.families import fused
from graphfold.ops.families.casts import Bitcast, Cast
from graphfold.ops.families.control import Conditional, Control, Loop, Recurrent
from graphfold.ops.families.generating import Measure, Range
from graphfold.ops.families.indexing import OneHot
from graphfold.ops.families.linear import AveragePool, Convolution, GlobalAveragePool
from graphfold.ops.families.matmul import Einsum, MatMul
from graphfold.ops.families.quantizing import DynamicQuantize, Quantize
from graphfold.ops.families.reducing import Reduce, ReduceMax, ReduceMin, Softmax
from graphfold.ops.families.resizing import Resize
from graphfold.passes.analysis.ranges import Interval, Ranges
from graphfold.rewrite.context import Context
from graphfold.rewrite.rewriter import Rewriter

_MARGIN = 2.0**-8
"""So far from a step or an edge, the rounding of ordinary numbers does not show."""
_MAX_RATIO = 2.0**10
"""An addend that is so much smaller than another keeps about four of its digits in their sum."""
_MAX_RATIO_IN_SUM = 2.0**16
"""A long sum is itself rounded at the size of its bias, unless it is one of exact numbers."""
LARGE_SHIFT = 256.0
"""x + shift is exact near its root. Computed in another order it has the shift's rounding error, here 3e-5."""


class Hazard(IntEnum):
    """Each is traced through all that those before it are."""

    NONE = 0
    EDGE = 1
    STEP = 2
    QUANTIZER = 3


_REASONS = {
    Hazard.EDGE: "a root, a logarithm or a division behind it would amplify other rounding",
    Hazard.STEP: "a comparison or a step behind it would make other rounding visible",
    Hazard.QUANTIZER: "a quantizer behind it would make other rounding visible",
}


def may_round(rw: Rewriter, node: Node, *others: Node) -> bool:
    """Whether the results of these nodes may be computed with other rounding. It records why not, for the first."""
    hazard = rw.context.state(_Survey).hazard(rw, (node, *others))
    if hazard:
        rw.decline(node, _REASONS[hazard])
    return not hazard


def sensitive_values(model: Model, others: Sequence[Value]) -> tuple[Mapping[Value, Hazard], Ranges]:
    """All whose rounding would be amplified if that of `others` is too, and the ranges that were proved on the way."""
    survey = _Survey()
    survey.take(model)
    survey.trace([(value, Hazard.EDGE) for value in others])
    return survey.hazards, survey.ranges


def loses_addend(first: Array | float, later: Array | float, *, in_sum: bool = False) -> bool:
    """Whether one addend of (x + first) + later is lost in the other once they are joined.

    Where x cancels `first`, `later` is the whole result, as in (1 - p) + 1e-9. With `in_sum`, `first`
    is the bias of a long sum, whose rounding hides a tiny one already.
    """
    a, b = np.abs(first), np.abs(later)
    most_a, most_b = peak(a), peak(b)
    ratio = _MAX_RATIO_IN_SUM if in_sum else _MAX_RATIO
    if 0 < most_b * ratio < most_a or (not in_sum and 0 < most_a * ratio < most_b):
        return True
    return most_a > LARGE_SHIFT and bool(np.any((a > LARGE_SHIFT) & (b > 0) & (b * _MAX_RATIO < a)))


class _Survey:
    """The hazard behind each value of a model.

    It is taken anew once the graph has been sorted, which costs as much and starts every round. In
    between it follows the journal and only adds, so each value is visited once for each hazard.
    """

    def __init__(self) -> None:
        self.hazards: dict[Value, Hazard] = {}
        self.ranges = Ranges()
        self.callers: dict[Graph, list[Control]] = {}
        self.sorted_nodes: object = None
        self.seen_changes = 0

    def hazard(self, rw: Rewriter, nodes: Sequence[Node]) -> Hazard:
        self._update(rw.context)
        return max([self.hazards.get(value, Hazard.NONE) for node in nodes for value in node.outputs])

    def _update(self, context: Context) -> None:
        model, changes = context.model, context.journal.changes
        if model.graph.nodes is not self.sorted_nodes:
            self.take(model)
        else:
            for change in changes[self.seen_changes :]:
                self._note([node for node in (change.site, *change.added) if node.alive])
                self.trace([(new, self.hazards[old]) for old, new in change.replaced if old in self.hazards])
        self.sorted_nodes, self.seen_changes = model.graph.nodes, len(changes)

    def take(self, model: Model) -> None:
        self.hazards, self.ranges, self.callers = {}, Ranges(), {}
        self._note([node for graph in model.graphs for node in graph.walk()])

    def _note(self, nodes: Sequence[Node]) -> None:
        found: list[tuple[Value, Hazard]] = []
        for node in nodes:
            if isinstance(node, Control):
                for graph in node.graphs:
                    self.callers.setdefault(graph, []).append(node)
                    inside = {self.hazards[x] for x in graph.inputs if x in self.hazards}
                    found += [(x, hazard) for hazard in inside for x in node.inputs]
            elif _MAY_AMPLIFY[type(node)]:
                values, hazard = _amplified(node, self.ranges)
                found += [(value, hazard) for value in values]
        self.trace(found)

    def trace(self, pending: list[tuple[Value, Hazard]]) -> None:
        hazards = self.hazards
        while pending:
            value, hazard = pending.pop()
            if value.tensor is not None or hazards.get(value, Hazard.NONE) >= hazard:
                continue
            if hazard is Hazard.QUANTIZER or value.dtype is None or value.dtype.is_float:
                hazards[value] = hazard
                if hazard > _ABSORBED[type(value.producer)]:
                    pending += [(source, hazard) for source in self._sources(value)]

    def _sources(self, value: Value) -> Sequence[Value]:
        """The values that it is computed from, across the borders of bodies and functions too."""
        node = value.producer
        if isinstance(node, Input):
            callers = self.callers.get(node.graph, ())
            fed_back = [x for caller in callers if isinstance(caller, Loop) for x in caller.body.outputs]
            return [*(x for caller in callers for x in caller.inputs), *fed_back]
        if isinstance(node, Conditional):
            return node.results(value.index) if node.graphs else node.inputs
        inner = node.graphs if isinstance(node, Control) else node.bodies
        return [*node.inputs, *(x for graph in inner for x in graph.outputs)] if inner else node.inputs


def _absorbed(kind: type) -> Hazard:
    """The worst hazard that is not traced through an op. An unknown op absorbs none."""
    if issubclass(kind, Measure):
        return Hazard.QUANTIZER
    if issubclass(kind, (MatMul, Einsum, Convolution, Recurrent, Softmax, fused.LogSoftmax, *_NORMALIZING)):
        return Hazard.STEP
    # A root of a sum is mostly that of a variance or a norm, to which each term adds its own small share.
    is_sum = issubclass(kind, (Reduce, AveragePool, GlobalAveragePool)) and not issubclass(kind, (ReduceMin, ReduceMax))
    return Hazard.EDGE if is_sum else Hazard.NONE


def _amplified(node: Node, ranges: Ranges) -> tuple[Sequence[Value], Hazard]:
    """The inputs whose last bits show in the result. An elementwise op that is not known to be smooth is a step."""
    inputs = node.inputs
    if isinstance(node, (Quantize, DynamicQuantize)):
        return inputs if node.x.tensor is None else (), Hazard.QUANTIZER
    if isinstance(node, Resize):
        return inputs[1:], Hazard.STEP  # Its scales decide a size.
    if isinstance(node, (ew.Div, ew.Reciprocal, ew.Sqrt, ew.Rsqrt, fused.Log)):
        return () if _is_clear(inputs[-1], ranges) else inputs[-1:], Hazard.EDGE
    if isinstance(node, ew.Pow):
        exponent = inputs[1].scalar
        is_product = isinstance(exponent, (int, float)) and exponent >= 0 and float(exponent).is_integer()
        return () if is_product or _is_clear(inputs[0], ranges) else inputs[:1], Hazard.EDGE
    if isinstance(node, Cast):
        return () if node.to is not None and node.to.is_float and node.to.bits >= 16 else inputs[:1], Hazard.STEP
    if isinstance(node, ew.Predicate):  # One with one input asks for NaN or infinity.
        is_test = len(inputs) == 2 and _is_rounded(*inputs)
        return inputs if is_test and Interval.gap_to(*map(ranges.of, inputs)) < _MARGIN else (), Hazard.STEP
    return inputs, Hazard.STEP


def _is_rounded(*values: Value) -> bool:
    return any(x.tensor is None and (x.dtype is None or x.dtype.is_float) for x in values)


def _is_clear(value: Value, ranges: Ranges) -> bool:
    """Whether it can't be rounded to the other side of 0, or nearly so."""
    return not _is_rounded(value) or ranges.of(value).gap_to(Interval(0, 0)) >= _MARGIN


_NORMALIZING = fused.Normalization, fused.Attention
_SMOOTH = (
    *(ew.Add, ew.Sub, ew.Mul, ew.Neg, ew.Square, fused.SquaredDifference, ew.Identity, ew.Where, ew.Smooth),
    *(ew.Minimum, ew.Maximum, ew.Abs, ew.Relu, ew.Clip, fused.LeakyRelu, fused.PRelu, ew.Exp, ew.Erf, ew.Tanh),
    *(ew.Sigmoid, fused.HardSigmoid, fused.HardSwish, fused.Gelu, fused.Softplus, fused.Softsign, fused.Mish),
)
_MAY_AMPLIFY = Memo[type, bool](
    lambda kind: (
        issubclass(kind, (ew.Elementwise, Quantize, DynamicQuantize, Range, Bitcast, OneHot, Resize))
        and not issubclass(kind, _SMOOTH)
    )
)
_ABSORBED = Memo[type, Hazard](_absorbed)
