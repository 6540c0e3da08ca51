"""Gives each tensor that has the batch a dynamic size for it, and rebuilds what had its old size written in."""

from collections.abc import Mapping

import numpy as np

from graphfold.interface.batch.placing import Place, Way, refusal
from graphfold.ir import dims
from graphfold.ir.dims import Dim, Expr, Shape
from graphfold.ir.graph import Node, Value
from graphfold.ops.families.generating import Fill, Measure
from graphfold.ops.families.linear import ConvTranspose
from graphfold.ops.families.reshaping import Reshaping
from graphfold.ops.families.resizing import Resize
from graphfold.ops.families.selecting import Expand, Gather
from graphfold.ops.families.slicing import Cut, Slice
from graphfold.ops.op import Op
from graphfold.passes.demand.taking import UnbuildableError, Workshop, built
from graphfold.rewrite.rewriter import Rewriter


class Widening:
    def __init__(self, rw: Rewriter, rows: int, batch: Expr) -> None:
        self.rw, self.rows, self.batch, self.shop = rw, rows, batch, Workshop(rw)

    def apply(self, ways: Mapping[Node, Way]) -> None:
        rw = self.rw
        for node in rw.nodes():
            if node in ways and node.alive and node is not rw.graph.sink:
                rw.site, was_used = node, node.is_used
                try:
                    self._widen(node, ways[node])
                except UnbuildableError:
                    raise refusal(node, "has the size of the batch built in") from None
                if node.keep and was_used and not node.is_used:
                    raise refusal(node, "would have to change, and --keep forbids that")
                rw.commit()
            if node.graph is rw.graph:
                self.shop.show(value for value in node.outputs if value.uses)

    def _widen(self, node: Node, way: Way) -> None:
        rw, old = self.rw, node.output.shape
        if isinstance(node, Measure):  # What is computed from a shape is for one run of the original.
            sizes = self._vector(built(node.output.entries), node.output)
            rw.replace(node.output, self.shop.reshape(sizes, built(old)))
            return
        for value in node.outputs:
            place = way.outputs.get(value.index)
            rw.assign(value, shape=place and value.shape and self._widened(value.shape, place), entries=None)
        rw.assign(node, edited=True)
        if isinstance(node, Reshaping):
            self._reshape(node, way)
        elif isinstance(node, Op) and way.moves:
            self._look_up(node, way.inputs[0], built(old))
        elif isinstance(node, Op) and way.lane is not None:
            index, place = next(item for item in way.outputs.items() if node.outputs[item[0]].shape)
            size = built(node.outputs[index].shape)[place.axis]
            for slot, axis in way.lane.inputs.items():
                x, own = node.inputs[slot], Place(axis, place.outer)
                fitted = self._repeated(x, own, size) if slot in way.inputs else self._shared(node, x, own, size, way)
                if fitted is not x:
                    rw.set_input(node, slot, fitted)
            self._restate(node, built(old), place.axis)

    def _widened(self, shape: Shape, place: Place) -> Shape:
        return _with(shape, place.axis, _quotient(shape[place.axis], self.rows) * self.batch)

    def _vector(self, sizes: Shape, like: Value) -> Value:
        return built(self.shop.vector(sizes, built(like.dtype)))

    def _reshape(self, node: Reshaping, way: Way) -> None:
        x, shape = node.x, built(node.output.shape)
        if way.moves:
            source, result = way.inputs[0].before(built(x.shape)), way.outputs[0].before(shape)
            x = self._swapped(self._swapped(x, source, self.batch), self.batch, result)
        if way.moves or tuple(node.infer_shape() or ()) != shape:
            self.rw.replace(node.output, self.shop.reshape(x, shape))

    def _look_up(self, node: Op, place: Place, result: Shape) -> None:
        """With the batch as one more axis at the end, every index picks from all rows."""
        x, shape = node.x, built(node.x.shape)
        row = _with(shape, place.axis, _quotient(shape[place.axis], self.batch))
        x = self._swapped(self._swapped(x, place.before(shape), self.batch), self.batch, dims.product(row))
        params = {"axis": node.position} if isinstance(node, Gather) else {}
        picked = self.rw.with_data(node, self.shop.reshape(x, (*row, self.batch)), node.inputs[1], **params)
        picked = self._swapped(self.shop.settle(picked, (*result, self.batch)), dims.product(result), self.batch)
        self.rw.replace(node.output, self.shop.reshape(picked, built(node.output.shape)))

    def _swapped(self, x: Value, first: Dim, second: Dim) -> Value:
        """With its elements seen as [first, second, rest], in the order [second, first, rest]."""
        if 1 in (first, second):
            return x
        rest = _quotient(built(x.size), first * second)
        return self.rw.transpose(self.shop.reshape(x, (first, second, rest)), (1, 0, 2))

    # Operands that must come to the size of the result

    def _shared(self, node: Node, x: Value, place: Place, size: Dim, way: Way) -> Value:
        """An operand without the batch, such as a class token, serves every row."""
        shape, lane = built(x.shape), built(way.lane)
        if lane.broadcasts and shape[place.axis] == 1:
            return x
        if self.rows > 1:
            view = _opened(shape, place, self.rows)
            if not _is_uniform(x, place, view):
                raise refusal(node, "has an operand that is not known to be the same for each row of the batch")
            row = self.rw.native(Slice).build(self.rw, self.shop.reshape(x, view), {place.axis + 1: Cut(0, 1)})
            x = self.shop.reshape(
                row, _with(shape, place.axis, built(dims.exact_quotient(shape[place.axis], self.rows)))
            )
        if lane.broadcasts and size == self.batch:
            return x
        return self._expanded(x, _opened(built(x.shape), place, 1), place, size)

    def _repeated(self, x: Value, place: Place, size: Dim) -> Value:
        """One with the batch alone on that axis, which broadcast against more while the batch was 1."""
        shape = built(x.shape)
        if shape[place.axis] == size:
            return x
        return self._expanded(x, _opened(shape, Place(place.axis), self.batch), place, size)

    def _expanded(self, x: Value, view: Shape, place: Place, size: Dim) -> Value:
        shape = _with(built(x.shape), place.axis, size)
        target = shape if size == self.batch else _opened(shape, place, self.batch)
        x = x if size == self.batch else self.shop.reshape(x, view)
        self.shop.show([x])
        sizes = built(self.shop.vector(target, self.rw.dialect.index_dtype))
        return self.shop.reshape(self.shop.settle(self.rw.make(Expand, x, target=sizes), target), shape)

    # Parameters that spell out the size of the result

    def _restate(self, node: Op, old: Shape, axis: int) -> None:
        rw, shape = self.rw, node.output.shape or ()
        if isinstance(node, Slice) and axis in (cuts := node.cuts or {}):
            others = {other: cut for other, cut in cuts.items() if other != axis and cut and cut.is_constant}
            if len(others) == len(cuts) - 1:
                rw.replace(node.output, rw.native(Slice).build(rw, node.x, others) if others else node.x)
                return
        for slot, value in enumerate(node.inputs) if isinstance(node, (Expand, Resize, ConvTranspose)) else ():
            if slot != node.data_slots.start and (isinstance(node, Expand) or value.entries == old):
                rw.set_input(node, slot, self._vector(shape, value))
        inferred = node.infer()[0][1]
        if shape and inferred and inferred[axis] not in (None, shape[axis]):
            raise UnbuildableError


def _quotient(a: Dim, b: Dim) -> Dim:
    return built(dims.exact_quotient(a, b))


def _with(shape: Shape, axis: int, *sizes: Dim) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def _opened(shape: Shape, place: Place, rows: Dim) -> Shape:
    """With three axes for the one that has the batch, which is the middle one."""
    return _with(shape, place.axis, place.outer, rows, _quotient(shape[place.axis], place.outer * rows))


def _is_uniform(x: Value, place: Place, view: Shape) -> bool:
    if x.tensor is not None:
        rows = np.moveaxis(x.tensor.array().reshape(view), place.axis + 1, 0)  # type: ignore[arg-type]
        return all(row.tobytes() == rows[0].tobytes() for row in rows)
    if (expand := x.made_by(Expand)) and (shape := expand.x.shape) is not None:
        return ((1,) * (len(view) - 2 - len(shape)) + shape)[place.axis] == 1
    return x.made_by(Fill) is not None
