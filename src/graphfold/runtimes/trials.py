"""Finds inputs that a model accepts, by running it.

A file rarely says all that its inputs must satisfy: that a height is a multiple of 32, or that two
dims are equal. So likely sizes are tried first and then seeded mixtures, and from the first that
runs, others are reached by changing as many dims as the model allows.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from graphfold.ir.dtypes import STRING, Array
from graphfold.runtimes.inputs import Axis, Slot, Style
from graphfold.runtimes.sessions import Feed, Results, RunError, UnavailableError

_USUAL_SIZES = (64, 224, 16, 3, 1, 2, 32, 48, 128, 256, 512, 8, 4, 1024, 16000)
_USUAL_RANKS = (4, 2, 3, 1, 0, 5)
_BATCH = 2
_AMPLE = 16
_MAX_ELEMENTS = 1 << 22
_MAX_ATTEMPTS = 300
_MAX_SETTINGS = 6
_NEW, _PAST = 3, 5
"""Positions beside a cache, and in it."""


class Plan(NamedTuple):
    shapes: dict[str, list[Axis]]
    sizes: dict[str, int]
    """Of the dynamic dims."""
    style: Style = Style.WIDE

    def shape(self, name: str) -> list[int]:
        return [self.sizes[axis] if isinstance(axis, str) else axis for axis in self.shapes[name]]


class Trial(NamedTuple):
    feed: Feed
    results: Results


class Search:
    def __init__(self, slots: Sequence[Slot], given: Feed, run: Callable[[Feed], Results], seed: int) -> None:
        self.given, self.run, self.seed = given, run, seed
        self.slots = [slot for slot in slots if slot.name not in given and slot.default is None]
        self.refusal: RunError | None = None
        """Why the likeliest inputs were refused."""
        self._known = {
            axis: size
            for slot in slots
            if slot.name in given
            for axis, size in zip(slot.shape or (), given[slot.name].shape, strict=False)
            if isinstance(axis, str)
        }
        self._choices: dict[str, int] = {}

    def trials(self, wants: Callable[[Style], bool]) -> Iterator[Trial]:
        """Each setting of the flags at a few sizes; then other ranges of values, as long as they are wanted."""
        accepted: list[tuple[dict[str, int], Plan]] = []
        for choices in self._settings():
            self._choices = choices
            known = [plan for _, plan in accepted[:1]]
            for plan, trial in islice(self._accepted([*known, *self._plans()]), 1):
                plan, trial = self._grown(plan) or (plan, trial)
                accepted.append((choices, plan))
                yield trial
                yield from self._other_sizes(plan)
                yield from self._cache_sizes(plan)
        for choices, plan in accepted:
            self._choices = choices
            for style in Style:
                untried = (
                    [plan._replace(style=style)] if self.slots and style is not plan.style and wants(style) else []
                )
                for restyled, trial in self._accepted(untried):
                    yield trial
                    yield from self._other_sizes(restyled)

    def _settings(self) -> list[dict[str, int]]:
        """Which choice each flag takes: all alike first, then one against the rest."""
        flags = [slot for slot in self.slots if slot.choices]
        count = max((len(slot.choices) for slot in flags), default=1)
        alike = [{slot.name: choice for slot in flags} for choice in range(min(count, _MAX_SETTINGS))]
        apart = [{slot.name: 1} for slot in flags[:_MAX_SETTINGS]] if len(flags) > 1 else []
        return alike + apart

    def _accepted(self, plans: Sequence[Plan]) -> Iterator[tuple[Plan, Trial]]:
        for plan in plans:
            feed = self._feed(plan)
            try:
                results = self.run(feed)
            except UnavailableError:
                raise
            except RunError as error:
                self.refusal = self.refusal or error
            else:
                yield plan, Trial(feed, results)

    def _feed(self, plan: Plan) -> dict[str, Array]:
        rng = np.random.default_rng([self.seed, *plan.sizes.values()])
        made = {
            slot.name: slot.fill(plan.shape(slot.name), plan.style, self._choices.get(slot.name, 0), rng)
            for slot in self.slots
        }
        return {**self.given, **made}

    def _plans(self) -> list[Plan]:
        plans: dict[object, Plan] = {}
        for plan in self._proposals():
            if self._is_affordable(plan):
                plans.setdefault((plan.style, *(tuple(plan.shape(name)) for name in plan.shapes)), plan)
        return list(plans.values())[:_MAX_ATTEMPTS]

    def _proposals(self) -> Iterator[Plan]:
        likely = [size for slot in self.slots for size in slot.likely_sizes]
        for style in (Style.WIDE, Style.POSITIVE):
            for size in (*_USUAL_SIZES, *likely):
                shapes = self._shapes(lambda slot: 0 if slot.choices or slot.dtype is STRING else _USUAL_RANKS[0])
                for batches in (_batches(shapes), []):
                    sizes = {axis: _BATCH if axis in batches else size for axis in _dynamic(shapes)}
                    yield Plan(shapes, sizes | self._known, style)
            for rank, size in product(_USUAL_RANKS[1:4], likely):
                shapes = self._shapes(lambda slot, rank=rank: 0 if slot.choices else rank)  # type: ignore[misc]
                sizes = {axis: _BATCH if axis in _batches(shapes) else size for axis in _dynamic(shapes)}
                yield Plan(shapes, sizes | self._known, style)
        rng, styles = np.random.default_rng(self.seed), list(Style)
        for attempt in range(2 * _MAX_ATTEMPTS):
            shapes = self._shapes(lambda slot: int(rng.choice(_USUAL_RANKS, p=[0.3, 0.25, 0.2, 0.1, 0.1, 0.05])))
            pool = [rng.choice([1, _BATCH]), rng.choice(_USUAL_SIZES), rng.choice([3, *likely])]
            batches = _batches(shapes) if attempt % 4 else []
            sizes = {axis: int(pool[0] if axis in batches else rng.choice(pool)) for axis in _dynamic(shapes)}
            yield Plan(shapes, sizes | self._known, styles[attempt % 7 % len(styles)] if attempt % 2 else Style.WIDE)

    def _shapes(self, rank: Callable[[Slot], int]) -> dict[str, list[Axis]]:
        return {
            slot.name: [f"{slot.name}[{axis}]" for axis in range(rank(slot))] if slot.shape is None else slot.shape
            for slot in self.slots
        }

    def _grown(self, plan: Plan) -> tuple[Plan, Trial] | None:
        """An image of one pixel would leave most weights untested."""
        found = None
        for axis, size in list(plan.sizes.items())[:_MAX_SETTINGS]:
            if size < _AMPLE and axis not in self._known and axis not in _batches(plan.shapes):
                found = self._first(plan if found is None else found[0], [{axis: _AMPLE}]) or found
        return found

    def _other_sizes(self, plan: Plan) -> Iterator[Trial]:
        free = [axis for axis in plan.sizes if axis not in self._known]
        if not free:
            return
        batches = _batches(plan.shapes)
        # Sizes that differ from each other show a swap of axes, and odd ones a wrong rounding.
        odd = {axis: 1 if axis in batches else plan.sizes[axis] + 3 + 2 * i for i, axis in enumerate(free)}
        even = {axis: 1 if axis in batches else plan.sizes[axis] + 32 * (1 + i % 2) for i, axis in enumerate(free)}
        found = self._first(plan, [odd, even]) or self._changed_piecemeal(plan, free)
        if found is not None:
            yield found[1]
        ones = dict.fromkeys(free, 1)
        if (found is None or found[0].sizes != plan.sizes | ones) and (smallest := self._first(plan, [ones])):
            yield smallest[1]

    def _cache_sizes(self, plan: Plan) -> Iterator[Trial]:
        """A dim that something is appended to, both empty and not. A mask may have to cover both parts."""
        free = [axis for axis in plan.sizes if axis not in self._known and axis not in _batches(plan.shapes)]
        single = {axis: 1 for axis in plan.sizes if axis not in self._known and axis not in free}
        appended = {axis for slot in self.slots for axis in slot.joined_axes}
        caches = [axis for axis in free if axis in appended]
        shared = {axis for slot in self.slots if not slot.is_mask for axis in plan.shapes[slot.name]}
        for group in [[axis] for axis in caches] if len(caches) <= _NEW else [caches]:
            for past in (0, _PAST):
                alone = single | dict.fromkeys(group, past)
                covered = {axis: _NEW if axis in shared else _NEW + past for axis in free} | alone
                if found := self._first(plan, [covered, alone, dict.fromkeys(group, past)]):
                    yield found[1]

    def _changed_piecemeal(self, plan: Plan, free: list[str]) -> tuple[Plan, Trial] | None:
        """Dims of one size change together if they can, since they may have to be equal, and else in part."""
        found = None
        for size in dict.fromkeys(plan.sizes[axis] for axis in free):
            group = [axis for axis in free if plan.sizes[axis] == size]
            few = group[:4] if len(group) > 1 else []
            parts = [group, *([other for other in group if other != axis] for axis in few), *([axis] for axis in few)]
            changes = [dict.fromkeys(part, other) for part in parts for other in (size + 1, size + 32, size * 2)]
            found = self._first(plan if found is None else found[0], changes) or found
        return found

    def _first(self, plan: Plan, changes: list[dict[str, int]]) -> tuple[Plan, Trial] | None:
        plans = [plan._replace(sizes=plan.sizes | change) for change in changes]
        return next(self._accepted([new for new in plans if new != plan and self._is_affordable(new)]), None)

    def _is_affordable(self, plan: Plan) -> bool:
        """Sizes that the file fixes are not a choice, however large."""
        return all(
            math.prod(plan.shape(name)) <= max(_MAX_ELEMENTS, 4 * math.prod(a for a in shape if isinstance(a, int)))
            for name, shape in plan.shapes.items()
        )


def _dynamic(shapes: dict[str, list[Axis]]) -> list[str]:
    return list(dict.fromkeys(axis for shape in shapes.values() for axis in shape if isinstance(axis, str)))


def _batches(shapes: dict[str, list[Axis]]) -> list[Axis]:
    leading = [shape[0] for shape in shapes.values() if len(shape) > 1]
    return [*leading, *(axis for axis in _dynamic(shapes) if "batch" in axis.lower())]
