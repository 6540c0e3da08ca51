"""Shows cheaply that a move would gain nothing, which is so for most Transposes of most models.

A copy is saved only if all its users change layout. From them, the saving is routed like a flow,
through tensors that would need a new copy, to ops that are fixed or charged. If all of it gets
there, every cut costs as much as it saves. Such ops are usually a few steps away, where the move
itself would spread through the whole model.
"""

from collections import Counter, deque
from collections.abc import Hashable
from typing import NamedTuple

from graphfold.passes.layout.movers.choices import Choice, Layout
from graphfold.passes.layout.solver.problem import End, Net, Problem

_MAX_STEPS = 64


class _Step(NamedTuple):
    end: End
    layout: Layout
    path: tuple[tuple[Hashable, int], ...]
    """What the flow has passed, each with its capacity."""


class Bounds:
    """The flows of one sweep share their capacities, so that two savings can't hide behind one cost."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._used: Counter[Hashable] = Counter()

    def rule_out(self, net: Net, layout: Layout) -> bool:
        """Whether spreading this layout can't pay for saving any other copy of the tensor."""
        pinned = {own for _, own in net.pins}
        for other in net.layouts:
            if other != layout and other not in pinned:
                users = [_Step(end, layout, ()) for end in net.ends if end.layout == other]
                if not self._route(net.price_between(other, layout), users):
                    return False
        return True

    def _route(self, amount: int, start: list[_Step]) -> bool:
        problem, wide, narrow = self.problem, deque(start), deque[_Step]()
        seen: set[Choice] = set()
        while (wide or narrow) and len(seen) < _MAX_STEPS:
            end, layout, path = (wide or narrow).popleft()
            choice = end.choice
            if choice in seen:
                continue
            seen.add(choice)
            state = end.state_for(layout)
            if state is None or state == choice.state:
                amount -= self._push(amount, path)
            elif (charge := problem.extra_charge(choice, state)) > 0:
                amount -= self._push(amount, (*path, ((choice, state), charge)))
            for other in problem.ends(choice)[-_MAX_STEPS:] if amount and state is not None else ():
                net, wanted = other.net, other.layout_in(state)
                if other is end or wanted == other.layout or len(net.layouts) > 1:
                    continue
                further = (*path, ((net, wanted), net.price_between(other.layout, wanted)))
                if net.pins:
                    amount -= self._push(amount, further)
                else:  # A small tensor, such as a mask, carries little and leads everywhere.
                    pending = wide if 2 * min(capacity for _, capacity in further) >= amount else narrow
                    pending.extend(_Step(next_end, wanted, further) for next_end in net.ends[:_MAX_STEPS])
            if not amount:
                return True
        return False

    def _push(self, amount: int, path: tuple[tuple[Hashable, int], ...]) -> int:
        amount = min([amount, *(capacity - self._used[key] for key, capacity in path)])
        for key, _ in path:
            self._used[key] += amount
        return amount
