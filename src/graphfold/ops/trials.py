"""Inference under an assumption: about a loop's state, a branch that is taken, or a graph's arguments.

Facts never leave a value, so what follows from an assumption is either put on copies or taken back.
"""

from collections.abc import Callable, Iterable, Sequence

from graphfold.ir import order
from graphfold.ir.dims import Space
from graphfold.ir.graph import Graph, Input, Node, Value
from graphfold.ops.families.control import Conditional, Control, Loop
from graphfold.ops.inference import Inference
from graphfold.ops.op import TensorType

_RANK = -1
MAX_TRIALS = 16


class Snapshot:
    """What is known now of some nodes, and of those in their bodies."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        nested = ((node, *(inner for body in node.bodies for inner in body.walk())) for node in nodes)
        self.kinds = {node: type(node) for group in nested for node in group}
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
    if _pass_facts(node, inference) and not isinstance(inference, Induction):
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
    """Nested loops are tried together, so depth does not multiply the cost."""
    given = [(state.argument, (state.initial.dtype, state.initial.shape)) for state in loop.carried]
    if not isinstance(inference, Induction) and not all(_is_known(*pair) for pair in (*given, *loop.given_types())):
        proof = induce([loop], lambda trial: trial.try_loop(loop), inference.space)
        inference.rejected += proof.rejected if proof else ()


def induce(nodes: Iterable[Node], try_trip: Callable[[Induction], None], space: Space) -> Induction | None:
    """Prove the shapes of a loop's state by induction over its trips, and return the trial that did.

    The state is assumed to keep its first shape. Sizes that come back different are given up, and
    the loop's nodes are inferred again.
    """
    before, varying = Snapshot(nodes), set[tuple[Value, int]]()
    for _ in range(MAX_TRIALS):
        count = len(varying)
        try_trip(trial := Induction(space, varying))
        if len(varying) == count:
            return trial
        before.restore()
    return None


def _is_known(value: Value, found: TensorType) -> bool:
    dtype, shape = found
    return dtype in (None, value.dtype) and (shape is None or tuple(shape) == value.shape)


class Induction(Inference):
    def __init__(self, space: Space, varying: set[tuple[Value, int]]) -> None:
        super().__init__(space)
        self.varying = varying
        """Each piece of the state with an axis, or its rank, that was seen to change."""

    def assume(self, state: Value, first: Value) -> None:
        state.dtype = state.dtype or first.dtype
        if first.shape is not None and (state, _RANK) not in self.varying:
            self.refine_shape(state, [None if (state, i) in self.varying else n for i, n in enumerate(first.shape)])

    def check(self, state: Value, first: Value, following: Value) -> None:
        if first.shape is not None and following.rank != first.rank:
            self.varying.add((state, _RANK))
        else:
            pairs = zip(first.shape or (), following.shape or (), strict=False)
            self.varying.update((state, axis) for axis, (a, b) in enumerate(pairs) if a != b)

    def try_loop(self, loop: Loop) -> None:
        for value, (dtype, shape) in loop.given_types():
            value.dtype = value.dtype or dtype
            self.refine_shape(value, shape)
        states = [(argument, state) for state in loop.carried for argument in loop.arguments_of(state)]
        for argument, state in states:
            self.assume(argument, state.initial)
        for body in loop.bodies:
            self._try_graph(body)
        for argument, state in states:
            self.check(argument, state.initial, state.result)

    def _try_graph(self, graph: Graph) -> None:
        order.sort(graph)
        for node in graph.nodes:
            self.infer_node(node)

    def infer_node(self, node: Node) -> None:
        if isinstance(node, Loop):
            self.try_loop(node)
        else:
            if isinstance(node, Conditional) and node.is_closed:
                _pass_facts(node, self)
            for body in node.bodies:
                self._try_graph(body)
        self.update(node)
