"""Rebuilds the graph in the layouts that the solver has chosen.

Each node that moves is replaced on its own by an equal one between Transposes. Those between two
such nodes are never read, so the graph is right after every step and Transposes cancel as it goes.
"""

from collections.abc import Iterable

from graphfold.ir.graph import Graph, Node, Value
from graphfold.ops.axes import inverse, is_identity, permute
from graphfold.ops.families.control import Loop
from graphfold.ops.families.reshaping import Transpose
from graphfold.passes.layout.movers.choices import Layout, Mover
from graphfold.passes.layout.solver.problem import Problem, is_relabelling, origin
from graphfold.passes.layout.solver.search import Effort, solve
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import graph_rule

_MAX_SOLUTIONS = 32
"""Sizes are nominal, so another rule's gain can look like a loss here. The two must not take turns forever."""


class _Solutions:
    count = 0
    limit = ""
    """Why the search has ended for good."""


@graph_rule
def solve_layout(rw: Rewriter) -> None:
    """Transpose(op(Transpose(x))) = op'(x), for whichever ops leave the fewest bytes to transpose."""
    solutions = rw.state(_Solutions)
    if not solutions.limit:
        _solve(rw, solutions)
    if solutions.limit and (first := next((node for node in rw.nodes() if is_relabelling(node)), None)):
        reason = f"the search for layouts stopped {solutions.limit}, so this and other Transposes may stay"
        rw.decline(first, reason, "cap")


def _solve(rw: Rewriter, solutions: _Solutions) -> None:
    problem, effort = Problem(rw), Effort(len(rw.nodes()))
    moves = list(solve(problem, problem.transposed_nets(rw.nodes()), effort))
    solutions.count += bool(moves)
    if effort.left < 0:
        solutions.limit = "at its limit on time"
    elif solutions.count == _MAX_SOLUTIONS:
        solutions.limit = f"after {_MAX_SOLUTIONS} solutions"
    for move in moves:
        rebuild(rw, (choice.mover for choice in move))
        rw.commit()


def rebuild(rw: Rewriter, movers: Iterable[Mover]) -> None:
    copies = _Copies(rw)
    for mover in sorted(dict.fromkeys(movers), key=lambda mover: mover.node.order):
        if mover.is_current and any(choice.has_moved for choice in mover.choices):
            _rebuild(rw, mover, copies)


def _rebuild(rw: Rewriter, mover: Mover, copies: _Copies) -> None:
    node = mover.node
    inputs, written = list(node.inputs), {}
    for choice in mover.choices:
        for index, (value, _, reader, position) in enumerate(choice.ports):
            layout = choice.layout(choice.state, index)
            if reader is None:
                written[value] = layout
            elif reader is node:
                inputs[position] = copies.get(inputs[position], layout, node)
            elif choice.has_moved:
                rw.set_input(reader, position, copies.get(reader.inputs[position], layout, reader))
    rw.site, mover.is_rebuilt = node, True
    for old, new in zip(node.outputs, mover.rebuild(rw, inputs), strict=False):
        layout = written.get(old, ())
        if layout and old.shape is not None:
            rw.context.inference.refine_shape(new, permute(old.shape, layout))
        if not is_identity(layout) and node.name and new.producer.name is None:
            new.producer.name = f"{node.name}_permuted"
        _hand_over(rw, old, new, inverse(layout))


def _hand_over(rw: Rewriter, old: Value, new: Value, back: Layout) -> None:
    """`old` is `new` transposed by `back`. No other rule gets to see two Transposes in a row."""
    is_read = False
    for reader in list(old.uses):
        if isinstance(reader, Transpose) and reader.x is old and is_relabelling(reader) and not is_identity(back):
            rw.site = reader
            rw.replace(reader.output, rw.transpose(new, permute(back, reader.perm or ())))
        else:
            is_read = True
    if is_read:
        rw.site = old.producer
        rw.replace(old, rw.transpose(new, back))


class _Copies:
    """Makes each transposed copy once, straight from the tensor's root."""

    def __init__(self, rw: Rewriter) -> None:
        self.rw = rw
        self._made: dict[tuple[Value, Layout, Graph], Value] = {}

    def get(self, value: Value, layout: Layout, reader: Node) -> Value:
        if is_identity(layout):
            return value
        root, own = origin(value)
        layout, rw = permute(own, layout), self.rw
        if is_identity(layout):
            return root
        rw.site = _outside_loops(reader, root.producer.graph)
        if root.tensor is not None and root.is_small_constant:
            return rw.constant(root.tensor.transposed(layout))
        key = root, layout, rw.site.graph
        if key not in self._made:
            self._made[key] = rw.transpose(root, layout)
        return self._made[key]


def _outside_loops(reader: Node, home: Graph) -> Node:
    """Where to transpose a value of `home`: at the reader, or before a loop that would do it in every trip."""
    site = node = reader
    while node.graph is not home and node.graph.parent is not None:
        node = node.graph.parent
        site = node if isinstance(node, Loop) else site
    return site


RULES = [solve_layout]
