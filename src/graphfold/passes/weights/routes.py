"""Finds the constants that can stand in for a scale or a shift, some nodes upstream or downstream.

On its way the change passes ops that it commutes with, whose values it alters; so nothing else may
read those, except for their shape. The search is bounded, and edits nothing until `apply`.
"""

import itertools
from collections.abc import Callable
from functools import partial

import numpy as np

from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Node, Value
from graphfold.ir.memo import Memo
from graphfold.ops.families.elementwise import Add, Div, Mul, Sub
from graphfold.ops.families.fused import Normalization
from graphfold.ops.families.generating import ShapeOf
from graphfold.ops.families.linear import BatchNorm, Conv, Convolution
from graphfold.ops.families.matmul import Einsum, Gemm, MatMul
from graphfold.ops.families.selecting import Concat
from graphfold.passes.analysis import affine, commuting
from graphfold.passes.analysis.affine import Affine, Step, as_step, is_sum
from graphfold.passes.analysis.rounding import may_round
from graphfold.passes.weights.layers import Edit, absorb_behind, absorb_in_front, inputs_with
from graphfold.passes.weights.rotary import rotated_value
from graphfold.rewrite.budget import freed_bytes
from graphfold.rewrite.rewriter import Rewriter

ON_ROUTE = (*commuting.FAMILIES, *affine.STEP_FAMILIES, Convolution, MatMul, Einsum, Normalization)
"""Every family that takes in a change or passes it on."""
_IS_ON_ROUTE = Memo[type, bool](lambda kind: issubclass(kind, ON_ROUTE))
_MAX_VISITS = 40
_MAX_TWINS = 64


def is_on_route(node: Node) -> bool:
    return _IS_ON_ROUTE[type(node)]


class Route:
    def __init__(self, rw: Rewriter, start: Node, dtype: DType, *, spare_nodes: int = 0) -> None:
        self.rw = rw
        self.start = start
        self.dtype = dtype
        self.spare_nodes = spare_nodes
        """How many shifts may be left behind a layer as nodes of their own."""
        self.edits: list[Edit | Step] = []
        """A Step holds what its node is to do from now on."""
        self.visited: list[Node] = [start]
        self.visits = 0

    def pull(self, value: Value, change: Affine) -> bool:
        """Plan for `value`, which has one reader, to be computed with the change already in it."""
        return not change.parts or (_is_private(value) and self.produce(value, change))

    def produce(self, value: Value, change: Affine) -> bool:
        """The same, where the caller answers for the other readers."""
        return change.fits(value.shape) and self._attempt(value.producer, partial(self._pull, value, change))

    def push(self, value: Value, change: Affine, *, but: Node | None = None) -> bool:
        """Plan for the readers of `value` to give the same results when it lacks the change."""
        if not change.parts:
            return True
        if len(value.uses) > _MAX_VISITS or not change.fits(value.shape):
            return False
        readers = [reader for reader in value.uses if reader is not but and not isinstance(reader, ShapeOf)]
        readers.sort(key=lambda reader: isinstance(reader, (Convolution, MatMul)))  # Those may read their weights.
        return all(
            len(value.uses[reader]) == 1 and self._attempt(reader, partial(self._push, reader, value, change))
            for reader in readers
        )

    def _attempt(self, node: Node, plan: Callable[[], bool], *, again: bool = False) -> bool:
        """Run a plan for a node, and take back what it planned if it fails."""
        self.visits += 1
        if self.visits > _MAX_VISITS or not is_on_route(node) or (node in self.visited and not again):
            return False
        before = len(self.edits), len(self.visited), self.spare_nodes
        self.visited.append(node)
        if plan():
            return True
        del self.edits[before[0] :], self.visited[before[1] :]
        self.spare_nodes = before[2]
        return False

    # Upstream

    def _pull(self, value: Value, change: Affine) -> bool:
        node = value.producer
        if value.index == 0 and (edit := absorb_behind(node, change)) is not None:
            return self._take(edit)
        if (source := commuting.upstream(value, change)) is not None:
            x, moved, is_shared = source
            return self.produce(x, moved) if is_shared else self.pull(x, moved)
        if self.dtype.bits < 32 or isinstance(node, BatchNorm):  # Half precision has no range to spare.
            return False
        if (step := as_step(node)) is not None:
            return self._pull_into_step(step, change)
        if change.is_uniform_scale and (rotated := rotated_value(node)) is not None:
            return self.produce(rotated, change)
        if isinstance(node, Concat):
            parts = commuting.split_among(node.data, node.position, change)
            return parts is not None and all(map(self.pull, node.data, parts))
        if isinstance(node, (Add, Sub)) and len(node.inputs) == 2:
            return self._pull_into_sum(node, change)
        return change.shift is None and any(self.pull(x, change) for x in _factors(node, change))

    def _pull_into_step(self, step: Step, change: Affine) -> bool:
        own, both = step.change, step.change.then(change)
        if not (own.is_moderate and both.is_moderate) or not can_merge(step, change):
            return False
        if own.shift is None:
            return change.shift is None and self._rewrite(step, both)
        return self._rewrite(step, Affine(own.scale, both.shift)) and self.pull(step.x, Affine(change.scale))

    def _pull_into_sum(self, node: Add | Sub, change: Affine) -> bool:
        a, b = node.inputs
        plain = Affine(change.scale)
        if change.shift is None:
            return self.pull(a, plain) and self.pull(b, plain)
        if not change.can_spread:
            return False
        if self.pull(a, change):
            return self.pull(b, plain)
        return isinstance(node, Add) and self.pull(b, change) and self.pull(a, plain)

    # Downstream

    def _push(self, node: Node, value: Value, change: Affine) -> bool:
        if (edit := absorb_in_front(node, value, change, may_add_bias=self.spare_nodes > 0)) is not None:
            return self._take(edit)
        if (targets := commuting.downstream(node, value, change)) is not None:
            return all(self.push(*target) for target in targets)
        if self.dtype.bits < 32 or isinstance(node, BatchNorm):
            return False
        if (step := as_step(node)) is not None:
            return self._push_into_step(step, change)
        if isinstance(node, Add) and len(node.inputs) == 2 and change.scale is None:
            return self.pull(node.other(value), change)
        factors = _factors(node, change) if change.shift is None else []
        if value not in factors:
            return False
        return self._attempt(node, partial(self.push, node.output, change), again=True) or any(
            self.pull(other, change) for other in factors if other is not value
        )

    def _push_into_step(self, step: Step, change: Affine) -> bool:
        own, both = step.change, change.then(step.change)
        if not (own.is_moderate and both.is_moderate and change.can_join(own)) or hides_negative_zero(change, own):
            return False
        if own.shift is None:
            return self._rewrite(step, Affine(both.scale)) and self.push(step.node.output, Affine(None, both.shift))
        assert both.shift is not None
        shift = both.shift if change.scale is None else both.shift / change.scale
        return self._rewrite(step, Affine(own.scale, shift)) and self.push(step.node.output, Affine(change.scale))

    # The plan

    def _take(self, edit: Edit) -> bool:
        if edit.leftover is not None:
            rest = Affine(None, edit.leftover)
            if self._hands_on(edit.node.output, rest):
                edit = edit._replace(leftover=None)
            elif self.spare_nodes and affine.can_write(self.rw, rest, self.dtype):
                self.spare_nodes -= 1
            else:
                return False
        self.edits.append(edit)
        return True

    def _hands_on(self, value: Value, shift: Affine) -> bool:
        """Whether a bias that follows a layer takes in the shift."""
        reader = value.sole_reader
        step = None if reader is None or self.dtype.bits < 32 else as_step(reader)
        return step is not None and step.change.scale is None and self.push(value, shift)

    def _rewrite(self, step: Step, change: Affine) -> bool:
        self.edits.append(step._replace(change=change))
        return change.fits(step.x.shape) and affine.can_write(self.rw, change, self.dtype)

    def _twins(self) -> list[Node]:
        """Other uses of a layer's weights with the same step behind them. They will all share the new weights."""
        layer = self.edits[0].node if len(self.edits) == 1 else None
        if layer is None or layer.output.sole_reader is not self.start or len(layer.inputs) < 2:
            return []
        twins: list[Node] = []
        for other in itertools.islice(layer.inputs[1].uses, _MAX_TWINS):
            step = other.output.sole_reader if other.outputs else None
            if step is not None and _are_twins(other, layer) and _are_twins(step, self.start):
                twins += [other, step]
        return twins

    def apply(self) -> bool:
        """Make the edits, if other rounding won't show and the file may grow by what they add. The start node goes."""
        if self.edits and not may_round(self.rw, *self.visited):
            return False
        rw, added, old = self.rw, 0, list(self.start.inputs)
        for edit in self.edits:
            if isinstance(edit, Step):
                added += affine.stored_bytes(edit.change, self.dtype)
                old += edit.node.inputs
            else:
                added += sum(tensor.nbytes for tensor in edit.constants.values())
                added += affine.stored_bytes(Affine(None, edit.leftover), self.dtype)
                old += [edit.node.inputs[slot] for slot in edit.constants if slot < len(edit.node.inputs)]
        readers = [self.start, *(edit.node for edit in self.edits)]
        if not rw.may_grow(self.start, added - freed_bytes(old, *readers, *self._twins())):
            return False
        for edit in self.edits:
            rw.site = edit.node
            if isinstance(edit, Step):
                rw.replace(edit.node.output, affine.write(rw, edit.input, edit.change, self.dtype))
            elif edit.constants or edit.leftover is not None:
                constants = {slot: rw.constant(tensor) for slot, tensor in edit.constants.items()}
                first, *others = rw.clone(edit.node, inputs_with(edit.node, constants), **edit.params).outputs
                rw.replace_outputs(
                    edit.node, [affine.write(rw, first, Affine(None, edit.leftover), self.dtype), *others]
                )
        rw.site = self.start
        return True


def can_merge(step: Step, later: Affine) -> bool:
    """Whether the step and then `later` may be computed as one scale and one shift."""
    own = step.change
    if is_sum(step.x):
        return own.can_join(later, in_sum=True)
    return (own.can_spread or later.scale is None) and own.can_join(later) and not hides_negative_zero(own, later)


def hides_negative_zero(first: Affine, later: Affine) -> bool:
    """(1 - 1) * -2 is -0, but 1 * -2 + 2 is not. A shift behind that hides the difference."""
    if first.shift is None or later.scale is None:
        return False
    return bool(np.any((later.scale < 0) & (later.shift is None or later.shift == 0)))


def _are_twins(a: Node, b: Node) -> bool:
    """Whether two nodes change their constants alike. The strides of a convolution play no part in that."""
    if type(a) is not type(b) or a.output.rank != b.output.rank or (a.attrs != b.attrs and not isinstance(a, Conv)):
        return False
    return [x if x.tensor else None for x in a.inputs] == [x if x.tensor else None for x in b.inputs]


def _factors(node: Node, change: Affine) -> list[Value]:
    """The inputs that can each take the scale of the node's result."""
    if isinstance(node, Mul):
        return node.inputs
    if isinstance(node, Div):
        return node.inputs[:1]
    is_product = isinstance(node, MatMul) and not (isinstance(node, Gemm) and node.bias is not None)
    return node.inputs[:2] if is_product and change.is_uniform_scale else []


def _is_private(value: Value) -> bool:
    return value.tensor is None and len(commuting.data_uses(value)) == 1
