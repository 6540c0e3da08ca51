"""What is still transposed, why, and what another interface would save."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from graphfold.ir.graph import Input, Model, Node, Sink
from graphfold.ops.axes import keeps_elements, span
from graphfold.ops.families.reshaping import Transpose
from graphfold.passes.analysis.sizes import Sizes
from graphfold.passes.layout.movers.charges import BARRED, NODE
from graphfold.passes.layout.movers.choices import Choice, Layout, Mover, Port
from graphfold.passes.layout.solver.problem import Net, Problem, is_relabelling, origin
from graphfold.passes.layout.solver.search import solve
from graphfold.rewrite.context import Context
from graphfold.rewrite.rewriter import Rewriter

_MAX_SEARCH = 200
"""How many tensors away a reason is looked for."""


class Remaining(NamedTuple):
    node: Node
    nbytes: int | None
    reason: str


class Hint(NamedTuple):
    option: str
    """Either "input_layout" or "output_layout"."""
    name: str
    perm: Layout
    saved_bytes: int


def transposed_bytes(model: Model, nodes: Iterable[Node] | None = None) -> int:
    """What the Transposes of the model, or those among `nodes`, write if each runs once at the nominal sizes."""
    sizes = Sizes(model)
    transposes = _transposes(model) if nodes is None else (node for node in nodes if isinstance(node, Transpose))
    return sum(sizes.nbytes(node.output) for node in transposes if node.output.shape is not None)


def _transposes(model: Model) -> list[Transpose]:
    return [node for graph in model.graphs for node in graph.walk() if isinstance(node, Transpose)]


def remaining_transposes(context: Context) -> list[Remaining]:
    problem = Problem(Rewriter(context.model.graph, context))
    nbytes = problem.charges.sizes.nbytes
    return [
        Remaining(node, None if node.output.shape is None else nbytes(node.output), _reason(problem, node))
        for node in _transposes(context.model)
    ]


def _reason(problem: Problem, node: Transpose) -> str:
    if node.perm is None or node.x.shape is None:
        return "its permutation or the rank of its input is known only at run time"
    if not is_relabelling(node):
        return "control edges hold it in place"
    if keeps_elements(node.perm, node.x.shape):
        return "it moves only axes of size 1, but no constant Reshape does that at every size"
    net, before, after = problem.net(node.x), origin(node.x)[1], origin(node.output)[1]
    need = _obstacle(problem, net, before)
    if net.root.tensor is not None:
        return f"after it, {need}; a second copy of the constant would grow the file too much"
    return f"before it, {_obstacle(problem, net, after)}; after it, {need}"


def _obstacle(problem: Problem, seed: Net, layout: Layout) -> str:
    """The nearest thing that keeps a layout from spreading."""
    pending, entered = deque([(seed, layout)]), {seed}
    while pending and len(entered) < _MAX_SEARCH:
        net, layout = pending.popleft()
        elements = net.copies(layout)[-1]
        for node, own in net.pins:
            if net.copies(own)[-1] != elements:
                return f"{_describe(node, net)} has a fixed layout"
        for end in net.ends:
            if net.copies(end.layout)[-1] == elements:
                continue
            node, state = end.choice.mover.node, end.state_for(layout)
            if state is None or (charge := problem.extra_charge(end.choice, state)) >= BARRED:
                return f"{_describe(node, net)} cannot work in the other layout"
            if charge > 2 * NODE:
                return f"{_describe(node, net)} would be slower in the other layout"
            for other in problem.ends(end.choice):
                if other.net not in entered:
                    entered.add(other.net)
                    pending.append((other.net, other.layout_in(state)))
    return "the ops need this tensor, or a larger one, in both layouts"


def _describe(node: Node, net: Net) -> str:
    if isinstance(node, Sink):
        outputs = zip(node.graph.output_names, node.inputs, strict=True)
        return f"output {next((name for name, value in outputs if name and origin(value)[0] is net.root), '')!r}"
    return f"{'input' if isinstance(node, Input) else node.op_type} {node.label!r}"


def layout_hints(context: Context) -> list[Hint]:
    """The changes of one input or output that save Transposes, found by solving with the interface set free."""
    graph, problem = context.model.graph, Problem(Rewriter(context.model.graph, context))
    interface = Mover(graph.sink)
    ports = {Port(value, span(value.rank or 0)): value.name for value in graph.inputs}
    ports |= {interface.reads(position): name for position, name in enumerate(graph.output_names)}
    names = {Choice(interface, len(port.labels), [port]): name or "" for port, name in ports.items()}
    interface.choices = list(names)
    problem.add(graph.sink, interface)

    def total() -> int:
        sizes = problem.charges.sizes
        return sum(sizes.nbytes(net.root) * (len(net.layouts) - 1) for net in problem.nets.values())

    nets, hints = problem.transposed_nets(graph.walk()), []
    before = total()
    for move in solve(problem, nets):
        changed, after = [choice for choice in move if choice in names], total()
        if len(changed) == 1 and after < before:
            (choice,) = changed
            option = "input_layout" if choice.ports[0].reader is None else "output_layout"
            hints.append(Hint(option, names[choice], choice.state, before - after))
        before = after
    return hints
