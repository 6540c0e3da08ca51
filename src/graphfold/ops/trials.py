"""Inference under an assumption: about a loop's state, a branch that is taken, or a graph's arguments.

Facts never leave a value, so what follows from an assumption is either put on copies or taken back.
"""

from collections.abc import Iterable, Sequence

from graphfold.ir import order
from graphfold.ir.dims import Space
from graphfold.ir.graph import Graph, Input, Node, Value
from graphfold.ops.families.control import Carried, Conditional, Control, Loop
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


def stand_in(value: Value, graph: Graph) -> Value:
    """An input of another graph, of which just as much is known."""
    graph.add(node := Input("Input", [], 1, {}))
    copy_facts(value, node.output)
    return node.output


def foresee(graph: Graph, arguments: Sequence[Value], space: Space) -> list[Value]:
    """What is known of a closed graph's outputs for these arguments, without a look into the graphs that it runs."""
    before, inference, apart = Snapshot(graph.nodes), Inference(space), Graph()
    for given, argument in zip(arguments, graph.inputs, strict=True):
        copy_facts(given, argument)
    order.sort(graph)
    for node in graph.nodes:
        if not isinstance(node, Control):
            inference.update(node)
    results = [stand_in(value, apart) for value in graph.outputs]
    before.restore()
    return results


def infer_branches(node: Conditional, inference: Inference) -> None:
    if _pass_facts(node, inference) and not isinstance(inference, _Induction):
        for branch in node.branches:
            inference.infer_graph(branch)


def _pass_facts(node: Conditional, inference: Inference) -> bool:
    """Tell the branches the shapes and entries of their arguments, and say if that is news."""
    is_news = False
    for given, argument in node.passed():
        is_news |= inference.refine_shape(argument, given.shape)
        if given.entries is not None and argument.ints is None and given.entries != argument.entries:
            argument.entries, is_news = given.entries, True
    return is_news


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
    before = Snapshot(node for body in loop.bodies for node in body.walk())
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
        for state in loop.carried:
            first, key = state.initial.shape, state.argument
            for argument in loop.arguments_of(state):
                argument.dtype = argument.dtype or state.initial.dtype
                if first is not None and (key, _RANK) not in self.varying:
                    self.refine_shape(argument, [None if (key, i) in self.varying else n for i, n in enumerate(first)])
        for body in loop.bodies:
            self._try_graph(body)
        for state in loop.carried:
            self.varying.update((state.argument, axis) for axis in _changed_axes(state))

    def _try_graph(self, graph: Graph) -> None:
        order.sort(graph)
        for node in graph.nodes:
            if isinstance(node, Loop):
                self.try_loop(node)
            else:
                if isinstance(node, Conditional) and node.is_closed:
                    _pass_facts(node, self)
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
