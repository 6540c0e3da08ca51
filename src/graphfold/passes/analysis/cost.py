"""The one cost of running nodes: their arithmetic and the bytes that they move, at the target's rates.

A rule builds its replacement and calls `must_pay`. What it added is then weighed against what died, and the
change is undone unless it gains at nominal sizes and loses at none. No result depends on a cost, so "none"
is judged on a grid of sizes from 1 up, which is enough for costs that are nearly linear in each.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from graphfold.ir.dims import Dim, Expr, Shape
from graphfold.ir.graph import Constant, Node, Value
from graphfold.ops.families import elementwise as ew
from graphfold.ops.families import fused
from graphfold.ops.families.generating import Measure
from graphfold.ops.families.indexing import GatherND
from graphfold.ops.families.linear import AveragePool, ConvTranspose
from graphfold.ops.families.reducing import Softmax
from graphfold.ops.families.reshaping import Reshaping
from graphfold.ops.families.resizing import Resize
from graphfold.ops.families.selecting import Concat, Gather
from graphfold.ops.families.slicing import Slice
from graphfold.ops.op import Op, origin
from graphfold.passes.analysis.sizes import BATCH, Sizes
from graphfold.rewrite.rewriter import Rewriter

type Time = dict[Shape, float]
"""Nanoseconds as a sum of products: each key is dynamic sizes to multiply, and its value their coefficient."""

_NEGLIGIBLE_NS = 50_000
_NEGLIGIBLE_SHARE = 0.05
"""A change may lose that time, and this share of what it replaces, at sizes where it has nothing to gain."""
_AVERAGE_NODES = 2
"""A new node that saves the time of so many is worth having, however large the graph is."""
_BATCHES, _LENGTHS = (1, 16), (1, 16, 2048)
_MOST_VARIED = 4
"""So many sizes are varied together."""
_STEPS: list[tuple[tuple[type[Node], ...], int]] = [
    ((Resize, Softmax, fused.LogSoftmax), 60),
    ((ConvTranspose, AveragePool), 50),
    ((ew.Erf, ew.Exp, ew.Tanh, ew.Sigmoid, ew.Pow, fused.Log, fused.Gelu, fused.Normalization), 20),
]
"""What an element of these ops' results takes beyond its bytes, in multiply-adds."""


def must_pay(rw: Rewriter, *, share: float = 0) -> None:
    """Undo the change that is being made unless it wins, and its constants fit the growth budget.

    If it adds nodes, it must also save this `share` of the whole graph's time, or two average nodes' for each.
    """
    site, cost = rw.site, Cost(rw)

    def pays(removed: list[Node], added: list[Node]) -> bool:
        before, after = cost.of(removed), cost.of(added)
        if not cost.wins(before, after):
            return False
        extra = sum(map(_runs, added)) - sum(map(_runs, removed))
        if share and extra > 0:
            gain = cost.nominal(before) - cost.nominal(after)
            time, count = rw.state(_Totals).before_change(rw, gain, extra)
            if gain <= time * min(share, _AVERAGE_NODES * extra / count):
                return False
        return rw.may_grow(site, _stored(added) - _stored(removed))

    rw.require(pays)


class _Totals:
    """A graph's time and its count of nodes. They are taken anew once it has been sorted, which starts every round."""

    def __init__(self) -> None:
        self._sorted_nodes: object = None
        self._totals = 0.0, 0

    def before_change(self, rw: Rewriter, gain: float, extra_nodes: int) -> tuple[float, int]:
        if rw.graph.nodes is not self._sorted_nodes:
            cost, nodes = Cost(rw), list(filter(_runs, rw.graph.walk()))
            self._sorted_nodes = rw.graph.nodes
            self._totals = cost.nominal(cost.of(nodes)) + gain, max(len(nodes) - extra_nodes, 1)
        return self._totals


class Cost:
    def __init__(self, rw: Rewriter) -> None:
        self._traits = rw.traits
        self.sizes = Sizes(rw.context.model)

    def of(self, nodes: Iterable[Node]) -> Time:
        time: Time = defaultdict(float)
        for node in filter(_runs, nodes):
            if isinstance(node, Concat):
                self.sizes.equal = dict(_joined(node)) | self.sizes.equal
            for rate, factors in self._terms(node):
                fixed = math.prod([size for size in factors if isinstance(size, int)])
                time[tuple([size for size in factors if not isinstance(size, int)])] += rate * fixed
        return time

    def nominal(self, time: Time) -> float:
        return _at(self.sizes, time)

    def wins(self, before: Time, after: Time) -> bool:
        """Whether `after` gains at nominal sizes, and is not slower at any."""
        return self.nominal(after) < self.nominal(before) and all(
            _at(sizes, after) <= _at(sizes, before) * (1 + _NEGLIGIBLE_SHARE) + _NEGLIGIBLE_NS
            for sizes in self._grid([*before, *after])
        )

    def _terms(self, node: Node) -> Iterator[tuple[float, Shape]]:
        traits = self._traits
        yield traits.node_ns, ()
        for value in _moved(node):
            yield traits.moving_ns_per_byte * (value.dtype.bits / 8 if value.dtype else 4), value.shape or ()
        for factors in node.multiply_adds() if isinstance(node, Op) else ():
            yield traits.multiply_add_ns, factors
        for families, steps in _STEPS:
            if isinstance(node, families) and (not isinstance(node, Resize) or node.interpolates):
                yield traits.multiply_add_ns * steps, node.output.shape or ()

    def _grid(self, shapes: Iterable[Shape]) -> Iterator[Sizes]:
        free = self.sizes.free(size for shape in shapes for size in shape)
        for varied in itertools.combinations(free, min(len(free), _MOST_VARIED if len(free) < 7 else 1)):
            for numbers in itertools.product(*(_BATCHES if name == BATCH else _LENGTHS for name in varied)):
                yield self.sizes.assuming(dict(zip(varied, numbers, strict=True)))


def _at(sizes: Sizes, time: Time) -> float:
    return sum(coefficient * sizes.count(factors) for factors, coefficient in time.items())


def _joined(node: Concat) -> Iterator[tuple[Dim, Dim]]:
    """Each named size across the axis, with the size that it equals and that says most."""
    for axis, sizes in enumerate(zip(*(part.shape or () for part in node.data), strict=False)):
        symbols = [size for size in sizes if isinstance(size, Expr) and size.label]
        same = next((size for size in sizes if size not in symbols), sizes[0])
        yield from ((symbol, same) for symbol in symbols if axis != node.position)


def _runs(node: Node) -> bool:
    """What reads only constants is folded, here or by the runtime."""
    return any(origin(value).tensor is None for value in node.inputs if value.name != "")


def _moved(node: Node) -> list[Value]:
    """The tensors that it reads or writes whole."""
    if isinstance(node, (Reshaping, Measure, ew.Identity)):
        return []
    if isinstance(node, (Slice, Gather, GatherND)):
        return [node.output, node.output]
    return [*node.inputs, *node.outputs]


def _stored(nodes: Iterable[Node]) -> int:
    return sum(node.tensor.stored_bytes for node in nodes if isinstance(node, Constant))
