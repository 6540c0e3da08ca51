"""Ops on merged axes can work on those axes apart, where a layout can reach each of them."""

from graphfold.ir.dims import Dim, Shape
from graphfold.ir.graph import Node, Value
from graphfold.ops.families.elementwise import Elementwise
from graphfold.ops.families.reducing import Reduce, ReduceMax, ReduceMean, ReduceMin, ReduceSum
from graphfold.ops.families.reshaping import Reshaping, Transpose
from graphfold.ops.op import Op
from graphfold.passes.layout.movers.products import is_own_constant
from graphfold.passes.layout.movers.reshapes import can_reshape, groups, reshaped
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_MAX_NODES = 32
_OVER_MANY_AXES = ReduceSum, ReduceMean, ReduceMin, ReduceMax


class _Merge:
    """Which axes of `source` each axis of `result` holds."""

    def __init__(self, source: Shape, result: Shape) -> None:
        self.source, self.result = source, result
        self.parts = {after[0]: before for before, after in groups(source, result) if len(after) == 1}

    @property
    def only_merges(self) -> bool:
        return len(self.parts) == len(self.result) - self.result.count(1)

    def apart(self, shape: Shape | None) -> Shape | None:
        """For a tensor that broadcasts to `result`, the shape that does the same to `source`."""
        if shape is None or len(shape) > len(self.result):
            return None
        sizes: list[Dim] = [1] * len(self.source)
        for axis, size in enumerate(shape, len(self.result) - len(shape)):
            if size not in (1, self.result[axis]):
                return None
            for part in self.parts[axis] if size != 1 else ():
                sizes[part] = self.source[part]
        return tuple(sizes)

    def reduced(self, node: Reduce) -> list[int]:
        return [part for axis in node.reduced or () for part in self.parts.get(axis, ())]


@rule(Reshaping, reading=(Transpose,), phase=Phase.FINISH)
def ops_between_reshapes(node: Reshaping, rw: Rewriter) -> Replacement:
    """Reshape(ops(Reshape(x))) = ops(x) for a transposed x, if the second splits the axes that the first merged."""
    source, result = node.x.shape, node.output.shape
    if not isinstance(node.x.producer, Transpose) or not source or not result or 0 in source:
        return None
    if not (inner := _region(node)) or len(source) > rw.traits.most_broadcast_axes:
        return None
    merge = _Merge(source, result)
    if not merge.only_merges or not all(_can_work_apart(member, inner, node.output, merge) for member in inner):
        return None
    exits = _exits(inner, merge)
    if exits is None or not any(old.shape == shape == source for old, _, shape in exits):
        return None
    if not all(old.shape is not None and can_reshape(rw, shape, old.shape) for old, _, shape in exits):
        return None

    new = {node.output: node.x}
    for member in sorted(inner, key=lambda member: member.order):
        rw.site = member
        data = [new[value] if value in new else _constant_apart(rw, value, merge) for value in member.data]
        params = {"axes": merge.reduced(member)} if isinstance(member, Reduce) else {}
        new[member.output] = rw.with_data(member, *data, **params)
    for old, value, shape in exits:
        rw.site = old.producer
        rw.replace(old, reshaped(rw, new[value], shape, old.shape or ()))
    return None


def _region(first: Reshaping) -> dict[Op, None]:
    """The elementwise ops and reductions that it leads to. Empty unless they are all that read it."""
    if not all(_may_join(reader, first) for reader in first.output.uses) or first.is_pinned:
        return {}
    inner: dict[Op, None] = {}
    pending = [first.output]
    for value in pending:
        for reader in value.uses:
            if isinstance(reader, Op) and reader not in inner and _may_join(reader, first):
                inner[reader] = None
                pending.append(reader.output)
        if len(inner) > _MAX_NODES:
            return {}
    return inner


def _may_join(node: Node, first: Node) -> bool:
    fits = node.broadcasts if isinstance(node, Elementwise) else isinstance(node, _OVER_MANY_AXES) and node.keep_dims
    return bool(fits) and node.graph is first.graph and not node.controls and not node.dependents


def _can_work_apart(node: Op, inner: dict[Op, None], merged: Value, merge: _Merge) -> bool:
    for value in node.inputs:
        is_inner = value is merged or value.producer in inner
        if value not in node.data:
            if is_inner:
                return False
        elif not (is_inner or is_own_constant(value)) or merge.apart(value.shape) is None:
            return False
    return not isinstance(node, Reduce) or bool(merge.reduced(node))


def _exits(inner: dict[Op, None], merge: _Merge) -> list[tuple[Value, Value, Shape]] | None:
    """Each value to replace, the one whose elements it has, and that one's new shape. None if it takes a new node."""
    exits = []
    for member in inner:
        value = member.output
        if (shape := merge.apart(value.shape)) is None:
            return None
        readers = [reader for reader in value.uses if reader not in inner]
        if shape == value.shape:
            exits += [(value, value, shape)] if readers else []
        elif all(isinstance(reader, Reshaping) and reader.x is value and not reader.controls for reader in readers):
            exits += [(reader.output, value, shape) for reader in readers]
        else:
            return None
    return exits


def _constant_apart(rw: Rewriter, value: Value, merge: _Merge) -> Value:
    sizes = [size for size in merge.apart(value.shape) or () if isinstance(size, int)]
    return rw.constant(value.tensor.reshaped(sizes)) if value.tensor is not None and value.rank else value


RULES = [ops_between_reshapes]
