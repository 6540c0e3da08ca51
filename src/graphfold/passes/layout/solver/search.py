"""Finds the layouts with the fewest bytes transposed, by expansion moves.

A move takes one layout of a tensor that is needed in several, and spreads it as far as the ops let
it. Each op that it reaches then either takes the layout or stays, and the best of all those
combinations is a minimum cut. With two layouts in play, a solution that no move improves is optimal.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from graphfold.passes.layout.movers.charges import BARRED, NODE
from graphfold.passes.layout.movers.choices import Choice, Layout
from graphfold.passes.layout.solver.bounds import Bounds
from graphfold.passes.layout.solver.mincut import SINK, SOURCE, Network
from graphfold.passes.layout.solver.problem import End, Net, Problem

type Move = dict[Choice, Any]
type Copy = tuple[Net, Layout]

_NEARBY = 64
"""How many ends a move reaches even through tensors that another move of the sweep has spread the same layout to."""
_BASE_EFFORT = 10_000
_EFFORT_PER_NODE = 12
_LEAST_SHARE = 0.1
"""Of the bytes that it transposes anew, a move that adds nodes must save this much."""
_TINY = 64 * NODE
"""Below this, the price of a node sees to that."""
_UNCUT = BARRED << 40


class Term(NamedTuple):
    amount: int
    choices: list[Choice]


class Terms(NamedTuple):
    """What selecting some of a move's choices is worth."""

    gains: list[Term]
    """Earned if all of the choices are selected."""
    costs: list[Term]
    """Due if any is."""
    ties: list[Term]
    """Due if some are and some are not."""


class Effort:
    """How many choices the moves of one solution may still weigh. It takes dozens of layouts in play to run out."""

    def __init__(self, nodes: int) -> None:
        self.left = _BASE_EFFORT + _EFFORT_PER_NODE * nodes


def solve(problem: Problem, nets: Iterable[Net], effort: Effort | None = None) -> Iterator[Move]:
    """Set the choices' states, starting from these nets. Yields each move once it is made."""
    effort = effort or Effort(len(problem.nets))
    while True:
        bounds, has_gained = Bounds(problem), False
        visited: set[Hashable] = set()
        for net in nets:
            for layout in list(net.layouts):
                if len(net.layouts) == 1 or bounds.rule_out(net, layout):
                    continue
                reached = _spread(problem, net, layout, visited)
                effort.left -= len(reached)
                if effort.left < 0:
                    return
                if move := _best_part(problem, reached):
                    _apply(problem, move)
                    has_gained = True
                    yield move
        if not has_gained:
            return
        nets = [net for net in problem.nets.values() if len(net.layouts) > 1]


def _spread(problem: Problem, seed: Net, layout: Layout, visited: set[Hashable]) -> Move:
    """A state for each choice that the layout can reach. An op that has it already is a border."""
    move: Move = {}
    entered: dict[Net, Layout] = {}
    by_doubt: list[deque[tuple[End, Layout]]] = [deque(), deque(), deque()]
    allowance = _NEARBY + len(seed.ends)

    def enter(net: Net, layout: Layout) -> None:
        nonlocal allowance
        if net in entered or ((net, layout) in visited and len(net.ends) > allowance):
            return
        allowance -= len(net.ends)
        entered[net] = layout
        visited.add((net, layout))
        for end in net.ends:
            if end.layout != layout and end.choice not in move:
                by_doubt[end.choice.doubt(end.port)].append((end, layout))

    enter(seed, layout)
    while pending := by_doubt[0] or by_doubt[1] or by_doubt[2]:
        end, layout = pending.popleft()
        choice = end.choice
        if choice in move or (state := end.state_for(layout)) in (None, choice.state):
            continue
        ends = problem.ends(choice)
        if len(ends) > _NEARBY:  # A node with very many inputs gets one chance for each state.
            if (choice, state) in visited:
                continue
            visited.add((choice, state))
        extra = problem.extra_charge(choice, state)
        if extra > 0 and extra >= sum(other.net.weight + NODE for other in ends):
            continue  # Transposes all around it would cost less.
        changed = [(other, wanted) for other in ends if (wanted := other.layout_in(state)) != other.layout]
        if any(entered.get(other.net) == other.layout for other, _ in changed):
            continue  # By another way round, it would give up the very layout that is spreading.
        move[choice] = state
        for other, wanted in changed:
            enter(other.net, wanted)
    return move


def _best_part(problem: Problem, move: Move) -> Move:
    """The part of a move that gains most, and nothing if there is no strict gain."""
    terms = _terms(problem, move)
    if not terms.gains:
        return {}
    if not terms.costs:  # The layout has spread for free, so no cut is needed.
        return move
    part = {choice: move[choice] for choice in best_selection(list(move), terms)}
    return {} if _is_petty(_terms(problem, part)) else part


def _is_petty(terms: Terms) -> bool:
    """Whether it trades a few Transposes for more that move nearly as much."""
    gained, due = (sum(term.amount for term in each) for each in (terms.gains, terms.costs))
    return len(terms.costs) > len(terms.gains) and due > max((1 - _LEAST_SHARE) * gained, _TINY)


def _terms(problem: Problem, move: Move) -> Terms:
    leaving: defaultdict[Copy, list[Choice]] = defaultdict(list)
    joining: defaultdict[Copy, list[Choice]] = defaultdict(list)
    for choice, state in move.items():
        for end in problem.ends(choice):
            net = end.net
            for old, new in net.changes(end.layout, end.layout_in(state)):
                leaving[net, old].append(choice)
                joining[net, new].append(choice)

    # A copy is saved if all its users leave it, and paid for if anyone joins it and nobody is sure to stay.
    saved = {key: left for key, left in leaving.items() if len(left) == key[0].users[key[1]]}
    only_copy = {(net, len(copy)): copy for (net, copy), left in saved.items() if len(left) == net.size}
    terms = Terms([], [], [])
    for (net, copy), joined in joining.items():
        if len(joined) == net.size and (net, len(copy)) in only_copy:
            del saved[net, only_copy[net, len(copy)]]
            terms.ties.append(Term(net.price(copy), joined))
        elif net.users.get(copy, 0) == len(leaving.get((net, copy), ())):
            terms.costs.append(Term(net.price(copy) + problem.surcharge(net, copy), joined))
    terms.gains.extend(Term(net.price(copy), left) for (net, copy), left in saved.items())
    for choice, state in move.items():
        if change := problem.extra_charge(choice, state):
            (terms.costs if change > 0 else terms.gains).append(Term(abs(change), [choice]))
    return terms


def best_selection(choices: list[Choice], terms: Terms) -> list[Choice]:
    """The smallest of the most profitable selections, which is the sink's side of a minimum cut."""
    network = Network()
    vertex = {choice: network.vertex() for choice in choices}

    def joint(members: list[Choice], *, is_all: bool) -> int:
        """A vertex that is selected only if all of these are, or else whenever any is."""
        if len(members) == 1:
            return vertex[members[0]]
        new = network.vertex()
        for member in members:
            network.connect(*((vertex[member], new) if is_all else (new, vertex[member])), _UNCUT)
        return new

    for amount, members in terms.gains:
        network.connect(joint(members, is_all=True), SINK, amount)
    for amount, members in terms.costs:
        network.connect(SOURCE, joint(members, is_all=False), amount)
    for amount, members in terms.ties:
        if len(members) == 2:
            network.connect(vertex[members[0]], vertex[members[1]], amount, back=amount)
        elif len(members) > 2:
            network.connect(joint(members, is_all=True), joint(members, is_all=False), amount)
    is_selected = network.sink_side()
    return [choice for choice in choices if is_selected[vertex[choice]]]


def _apply(problem: Problem, move: Move) -> None:
    for choice, state in move.items():
        choice.state = state
        for end in problem.ends(choice):
            end.net.count(end.layout, -1)
            end.layout = end.layout_in(state)
            end.net.count(end.layout, 1)
