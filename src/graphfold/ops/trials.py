"""Inference under an assumption: about a loop's state, a branch that is taken, or a call's arguments.

Facts never leave a value, so what follows from an assumption is either put on copies or taken back.
"""

from collections.abc import Iterable

from graphfold.ir import order
from graphfold.ir.graph import ABSENT, Graph, Input, Node, Value
from graphfold.ops.copying import Instance
from graphfold.ops.families.control import Call, Carried, Loop
from graphfold.ops.inference import Inference
from graphfold.ops.op import TensorType

_RANK = -1
_MAX_TRIALS = 16


class Snapshot:
    """What is known of some nodes now."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.kinds = {node: type(node) for node in nodes}
        self.facts = [(v, v.dtype, v.shape, v.tensor, v.entries) for node in self.kinds for v in node.outputs]

    def restore(self) -> None:
        for node, kind in self.kinds.items():
            node.__class__ = kind
        for value, dtype, shape, tensor, entries in self.facts:
            value.dtype, value.shape, value.tensor, value.entries = dtype, shape, tensor, entries


def copy_facts(source: Value, target: Value) -> None:
    target.dtype, target.shape = source.dtype, source.shape
    target.tensor, target.entries = source.tensor, source.entries


def instantiate(call: Call, inference: Inference) -> Graph:
    """A copy of the function that is in no model, inferred for this call's arguments."""
    graph, arguments = Graph(), []
    for given in call.arguments:
        stand_in = Input("Input", [], 1, {})
        copy_facts(given, stand_in.output)
        graph.add(stand_in)
        arguments.append(given if given is ABSENT else stand_in.output)
    instance = Instance(call, call.function, arguments)
    for node in instance.nodes():
        graph.add(node)
    graph.sink.set_inputs(instance.outputs)
    Inference(inference.space).infer_graph(graph)
    return graph


def infer_loop(loop: Loop, inference: Inference) -> None:
    """Prove the shapes of a loop's state by induction over its trips.

    The state is assumed to keep its first shape. Sizes that come back different are given up, and
    the body is inferred again. Nested loops are tried together, so depth does not multiply the cost.
    """
    if isinstance(inference, _Induction):
        return
    given = [(state.argument, (state.initial.dtype, state.initial.shape)) for state in loop.carried]
    if all(_is_known(value, found) for value, found in (*given, *loop.given_types())):
        return
    before = Snapshot(loop.body.walk())
    varying: set[tuple[Value, int]] = set()
    for _ in range(_MAX_TRIALS):
        trial, count = _Induction(inference, varying), len(varying)
        trial.try_loop(loop)
        if len(varying) == count:
            inference.rejected += trial.rejected
            return
        before.restore()


def _is_known(value: Value, found: TensorType) -> bool:
    dtype, shape = found
    return dtype in (None, value.dtype) and (shape is None or tuple(shape) == value.shape)


class _Induction(Inference):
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
