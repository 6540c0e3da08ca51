"""The shapes of a loop's state, proved by induction over its trips.

The state is assumed to keep its first shape, and the body is inferred. Sizes that come back
different are given up, what was inferred from them is taken back, and the body is inferred again.
Nested loops are tried together, so the cost does not multiply with their depth.
"""

from __future__ import annotations

from graphfold.ir import order
from graphfold.ir.graph import Graph, Value
from graphfold.ops.families.control import Carried, Loop
from graphfold.ops.inference import Inference
from graphfold.ops.op import TensorType

_RANK = -1
_MAX_TRIALS = 16


def infer_loop(loop: Loop, inference: Inference) -> None:
    if isinstance(inference, _Trial):
        return
    given = [(state.argument, (state.initial.dtype, state.initial.shape)) for state in loop.carried]
    if all(_is_known(value, found) for value, found in (*given, *loop.given_types())):
        return
    nodes = [(node, type(node)) for node in loop.body.walk()]
    facts = [(v, v.dtype, v.shape, v.tensor, v.entries) for node, _ in nodes for v in node.outputs]
    varying: set[tuple[Value, int]] = set()
    for _ in range(_MAX_TRIALS):
        trial, count = _Trial(inference, varying), len(varying)
        trial.try_loop(loop)
        if len(varying) == count:
            inference.rejected += trial.rejected
            return
        for node, kind in nodes:
            node.__class__ = kind
        for value, dtype, shape, tensor, entries in facts:
            value.dtype, value.shape, value.tensor, value.entries = dtype, shape, tensor, entries


def _is_known(value: Value, found: TensorType) -> bool:
    dtype, shape = found
    return dtype in (None, value.dtype) and (shape is None or tuple(shape) == value.shape)


class _Trial(Inference):
    def __init__(self, inference: Inference, varying: set[tuple[Value, int]]) -> None:
        super().__init__(inference.space)
        self.varying = varying
        """Each body input with an axis, or its rank, that was seen to change."""

    def try_loop(self, loop: Loop) -> None:
        for value, (dtype, shape) in loop.given_types():
            value.dtype = value.dtype or dtype
            self.refine_shape(value, shape)
        for initial, argument, _, _ in loop.carried:
            argument.dtype = argument.dtype or initial.dtype
            if initial.shape is not None and (argument, _RANK) not in self.varying:
                sizes = enumerate(initial.shape)
                self.refine_shape(argument, [None if (argument, i) in self.varying else size for i, size in sizes])
        self._try_graph(loop.body)
        for state in loop.carried:
            self.varying.update((state.argument, axis) for axis in _changed_axes(state))

    def _try_graph(self, graph: Graph) -> None:
        order.sort(graph)
        for node in graph.nodes:
            if isinstance(node, Loop) and node.bodies:
                self.try_loop(node)
            else:
                for body in node.bodies:
                    self._try_graph(body)
            self.update(node)


def _changed_axes(state: Carried) -> list[int]:
    first, following = state.initial.shape, state.result.shape
    if first is None:
        return []
    if following is None or len(following) != len(first):
        return [_RANK]
    return [axis for axis, size in enumerate(first) if size != following[axis]]
