"""Finds the layouts with the fewest bytes transposed, by expansion moves.

A move takes one layout of a tensor that is needed in several, and spreads it as far as the ops let
it. Each op that it reaches then either takes the layout or stays, and the best of all those
combinations is a minimum cut. With two layouts in play, a solution that no move improves is optimal.
"""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from graphfold.passes.layout.bounds import Bounds
from graphfold.passes.layout.charges import BARRED, NODE
from graphfold.passes.layout.choices import Choice, Layout
from graphfold.passes.layout.mincut import SINK, SOURCE, Network
from graphfold.passes.layout.problem import End, Net, Problem

Move = dict[Choice, Any]

_MAX_VISITS = 3
"""How many moves of a sweep may spread the same layout through a tensor, which keeps a sweep linear."""
_UNCUT = BARRED << 40


class Term(NamedTuple):
    amount: int
    choices: list[Choice]


def solve(problem: Problem, nets: Iterable[Net]) -> Iterator[Move]:
    """Set the choices' states, starting from these nets. Yields each move once it is made."""
    while True:
        visits: Counter[tuple[Net, Layout]] = Counter()
        bounds, has_gained = Bounds(problem), False
        for net in nets:
            for layout in net.layouts:
                if visits[net, layout] or len(net.layouts) == 1 or bounds.rule_out(net, layout):
                    continue
                if move := _best_part(problem, _spread(problem, net, layout, visits)):
                    _apply(problem, move)
                    has_gained = True
                    yield move
        if not has_gained:
            return
        nets = [net for net in problem.nets.values() if len(net.layouts) > 1]


def _spread(problem: Problem, seed: Net, layout: Layout, visits: Counter[tuple[Net, Layout]]) -> Move:
    """A state for each choice that the layout can reach. An op that has it already is a border."""
    move: Move = {}
    entered: set[Net] = set()
    certain: deque[tuple[End, Layout]] = deque()
    guessed: deque[tuple[End, Layout]] = deque()

    def enter(net: Net, layout: Layout) -> None:
        if net not in entered and visits[net, layout] < _MAX_VISITS:
            entered.add(net)
            visits[net, layout] += 1
            for end in net.ends:
                if end.layout != layout and end.choice not in move:
                    (certain if end.choice.is_decided_by(end.port) else guessed).append((end, layout))

    enter(seed, layout)
    while certain or guessed:
        end, layout = (certain or guessed).popleft()
        choice = end.choice
        if choice in move or (state := end.state_for(layout)) in (None, choice.state):
            continue
        ends = problem.ends(choice)
        extra = problem.extra_charge(choice, state)
        if extra > 0 and extra >= sum(other.net.weight + NODE for other in ends):
            continue  # Transposes all around it would cost less.
        move[choice] = state
        for other in ends:
            if other is not end and (wanted := other.layout_in(state)) != other.layout:
                enter(other.net, wanted)
    return move


def _best_part(problem: Problem, move: Move) -> Move:
    """The part of a move that gains most, and nothing if there is no strict gain."""
    leaving: defaultdict[tuple[Net, Layout], list[Choice]] = defaultdict(list)
    joining: defaultdict[tuple[Net, Layout], list[Choice]] = defaultdict(list)
    for choice, state in move.items():
        for end in problem.ends(choice):
            net = end.net
            for old, new in zip(net.copies(end.layout), net.copies(end.layout_in(state)), strict=True):
                if old != new:
                    leaving[net, old].append(choice)
                    joining[net, new].append(choice)

    # A copy is saved if all its users leave it, and paid for if anyone joins it and nobody is sure to stay.
    gains = [Term(net.price(copy), left) for (net, copy), left in leaving.items() if len(left) == net.users[copy]]
    costs, is_free = [], True
    for (net, copy), joined in joining.items():
        if net.users.get(copy, 0) == len(leaving.get((net, copy), ())):
            costs.append(Term(net.price(copy), joined))
            is_free &= len(joined) == net.size
    if not any(len(left) == net.users[copy] and len(left) < net.size for (net, copy), left in leaving.items()):
        return {}  # No tensor could do with fewer copies.
    for choice, state in move.items():
        if change := problem.extra_charge(choice, state):
            (costs if change > 0 else gains).append(Term(abs(change), [choice]))
            is_free = False
    if is_free:  # Every tensor is then as cheap as it can be, so no cut is needed.
        return move if sum(term.amount for term in gains) > sum(term.amount for term in costs) else {}
    return {choice: move[choice] for choice in best_selection(list(move), gains, costs)}


def best_selection(choices: list[Choice], gains: list[Term], costs: list[Term]) -> list[Choice]:
    """The smallest most profitable selection. A gain needs all of its choices, and a cost is due for any."""
    network = Network()
    vertex = {choice: network.vertex() for choice in choices}
    for amount, needed in gains:
        gain = network.vertex() if len(needed) > 1 else vertex[needed[0]]
        network.connect(gain, SINK, amount)
        for choice in needed if len(needed) > 1 else ():
            network.connect(vertex[choice], gain, _UNCUT)
    for amount, liable in costs:
        cost = network.vertex() if len(liable) > 1 else vertex[liable[0]]
        network.connect(SOURCE, cost, amount)
        for choice in liable if len(liable) > 1 else ():
            network.connect(cost, vertex[choice], _UNCUT)
    is_selected = network.sink_side()
    return [choice for choice in choices if is_selected[vertex[choice]]]


def _apply(problem: Problem, move: Move) -> None:
    for choice, state in move.items():
        choice.state = state
        for end in problem.ends(choice):
            end.net.count(end.layout, -1)
            end.layout = end.layout_in(state)
            end.net.count(end.layout, 1)
