"""Reshapes move with the groups of axes that they split or merge."""

import itertools
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from graphfold.ir.dims import Shape
from graphfold.ir.graph import Node, Value
from graphfold.ops.axes import is_identity, permute, span
from graphfold.ops.builder import Builder
from graphfold.ops.families.reshaping import Reshape, Reshaping, copies_safely, resolve_target
from graphfold.passes.layout.movers.charges import NODE, Charges
from graphfold.passes.layout.movers.choices import Choice, Layout, Mover, with_unit_axes_in_place
from graphfold.rewrite.rewriter import Rewriter


class Group(NamedTuple):
    """Axes of the input and of the output that hold the same factors. None of them has size 1."""

    before: list[int]
    after: list[int]


@lru_cache(maxsize=256)
def groups(source: Shape, result: Shape) -> list[Group]:
    """The finest groups that are proved, in order."""
    before, after = ([axis for axis, size in enumerate(shape) if size != 1] for shape in (source, result))
    a, b = permute(source, before), permute(result, after)
    from_end = [(len(a) - i, len(b) - j) for i, j in _equal_prefixes(a[::-1], b[::-1])]
    borders = [(0, 0)]
    for i, j in sorted({*_equal_prefixes(a, b), *from_end}):
        if i > borders[-1][0] and j > borders[-1][1]:
            borders.append((i, j))
    borders.append((len(a), len(b)))
    return [Group(before[i:next_i], after[j:next_j]) for (i, j), (next_i, next_j) in itertools.pairwise(borders)]


def _equal_prefixes(a: Shape, b: Shape) -> list[tuple[int, int]]:
    lengths = {product: j for j, product in enumerate(itertools.accumulate(b[:-1], operator.mul), 1)}
    products = enumerate(itertools.accumulate(a[:-1], operator.mul), 1)
    return [(i, lengths[product]) for i, product in products if product in lengths]


def can_reshape(build: Builder, source: Shape, result: Shape) -> bool:
    return source == result or build.native(Reshape).constant_target(source, result) is not None


def reshaped(rw: Rewriter, x: Value, source: Shape, result: Shape) -> Value:
    """`x`, whose shape is `source`, reshaped as `can_reshape` has promised."""
    if source == result:
        return x
    target = rw.native(Reshape).constant_target(source, result)
    assert target is not None
    y = rw.reshape(x, target)
    rw.context.inference.refine_shape(y, result)
    return y


def keeps_target(node: Node, source: Shape, layout: Layout) -> bool:
    """Whether a Reshape's own target, reordered, reshapes `source` to the Reshape's result in that layout."""
    if not isinstance(node, Reshape) or (entries := node.inputs[1].entries) is None or node.output.shape is None:
        return False
    target, result = permute(entries, layout), permute(node.output.shape, layout)
    if node.zero_copies:
        return copies_safely(target, source, result, list(node.nonzero_sizes()))
    return tuple(resolve_target(target, source, zero_copies=False)) == result


class Regrouping(Mover):
    node: Reshaping

    def __init__(self, node: Reshaping, source: Shape, result: Shape, build: Builder) -> None:
        super().__init__(node)
        self.shapes = source, result
        self.groups = groups(source, result)
        self.build = build
        self.choices = [_GroupOrder(self)]

    def rebuild(self, rw: Rewriter, inputs: list[Value]) -> Sequence[Value]:
        state: tuple[Layout, Layout] = self.choices[0].state
        source, result = map(permute, self.shapes, state)
        if can_reshape(rw, source, result):
            return [reshaped(rw, inputs[0], source, result)]
        target = inputs[1] if is_identity(state[1]) else rw.pick(inputs[1], state[1])
        return rw.clone(self.node, [inputs[0], target]).outputs

    def can_build(self, state: tuple[Layout, Layout]) -> bool:
        source, result = map(permute, self.shapes, state)
        return can_reshape(self.build, source, result) or keeps_target(self.node, source, state[1])

    def charge(self, choice: Choice, state: tuple[Layout, Layout], charges: Charges) -> int:
        source, result = map(permute, self.shapes, state)
        return 0 if is_identity(state[1]) or can_reshape(self.build, source, result) else NODE


class _GroupOrder(Choice):
    """Its state is the layouts of the input and of the output."""

    mover: Regrouping

    def __init__(self, mover: Regrouping) -> None:
        super().__init__(mover, 0, [])
        self.ports = [mover.reads(0), mover.writes()]
        self.state = self.start = tuple(span(len(shape)) for shape in mover.shapes)

    def layout(self, state: tuple[Layout, Layout], port: int) -> Layout:
        return state[port]

    def doubt(self, port: int) -> int:
        return int(1 in self.mover.shapes[1 - port])

    def propose(self, port: int, layout: Layout) -> tuple[Layout, Layout] | None:
        shapes = self.mover.shapes
        long = [axis for axis in layout if shapes[port][axis] != 1]
        in_order = sorted(self.mover.groups, key=lambda group: long.index(group[port][0]) if group[port] else 0)
        if [axis for group in in_order for axis in group[port]] != long:
            return None
        other = with_unit_axes_in_place([axis for group in in_order for axis in group[1 - port]], shapes[1 - port])
        state = (other, layout) if port else (layout, other)
        return state if state == self.start or self.mover.can_build(state) else None
