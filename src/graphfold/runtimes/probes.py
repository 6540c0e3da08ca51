"""Inputs far from the ordinary: at other scales, and on the edges that the graph itself names.

A clip limit, a guard or a threshold does nothing on normal values. Each probe is made from an input that the
model has run on, and keeps its sizes, flags and masks. A model that costs little to run gets more of them.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from graphfold.ir import dtypes
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Model, Node
from graphfold.ops.families.elementwise import Add, Clip, Maximum, Minimum, Predicate, Sub
from graphfold.ops.families.fused import Normalization
from graphfold.ops.families.linear import Convolution
from graphfold.ops.families.matmul import Einsum, MatMul
from graphfold.runtimes import comparison
from graphfold.runtimes.inputs import Slot, draws
from graphfold.runtimes.isolation import may_loop
from graphfold.runtimes.sessions import Feed
from graphfold.runtimes.trials import Trial

_MAX_EDGES = 12
_LARGEST_EDGE = 1e9
"""Beyond it, a constant stands for infinity."""
_CHEAP_BYTES, _CHEAP_ELEMENTS = 1 << 20, 1 << 15
_LARGE = 16
"""Normal values times this saturate a Sigmoid, and don't yet overflow an Exp."""
_ELEMENTS = 64
"""A small input is drawn again until it has had about so many."""
_MAX_DRAWS = 16

type Fill = Callable[[Array], Array]


class Probe(NamedTuple):
    feed: Feed
    text: str
    exact: Sequence[float] | None
    """What `nudged` leaves alone when the original's own noise is measured."""
    may_overflow: bool


class Prober:
    def __init__(self, model: Model, seed: int) -> None:
        self._model, self._rng = model, np.random.default_rng(seed)
        nodes = [node for graph in model.graphs for node in graph.walk()]
        found = dict.fromkeys(edge for node in nodes for edge in _edges(node) if abs(edge) < _LARGEST_EDGE)
        self.edges = list({0.0: None, 1.0: None, -1.0: None} | found)[:_MAX_EDGES]
        self._has_rates = any(map(draws, nodes)) or may_loop(model)
        self._has_sums = any(isinstance(node, (Convolution, MatMul, Einsum, Normalization)) for node in nodes)

    def probes(self, slots: Sequence[Slot], trials: Sequence[Trial]) -> Iterator[tuple[Trial, Probe]]:
        """For each setting of the flags, each with the trial that it is made from."""
        settings: dict[object, list[Trial]] = {}
        for trial in trials:
            flags = [trial.feed[slot.name].flat[:1] for slot in slots if slot.choices and slot.name in trial.feed]
            settings.setdefault(str(flags), []).append(trial)
        for alike in settings.values():
            base = alike[0]
            is_cheap = self._model.nbytes <= _CHEAP_BYTES and _size(base) <= _CHEAP_ELEMENTS
            if not is_cheap:
                base = min((trial for trial in alike if 4 * _size(trial) >= _size(base)), key=_size)
            if names := [slot.name for slot in slots if self._varies(slot, base.feed)]:
                yield from ((base, probe) for probe in self._made_from(base, names, is_cheap=is_cheap))
            special = {
                slot.name: self._with_pivots(slot, base.feed[slot.name])
                for slot in slots
                if slot.dtype.is_integer and slot.pivots and np.size(base.feed.get(slot.name, 0)) > comparison.COLUMN
            }
            if special:
                yield base, Probe({**base.feed, **special}, "with the integers that it looks for", self.edges, False)

    def _with_pivots(self, slot: Slot, array: Array) -> Array:
        """Such as the id of a padding token. Shorter inputs are left alone, since they may hold sizes."""
        pivots = np.array(slot.pivots).astype(array.dtype)
        return np.where(self._rng.random(array.shape) < 0.5, self._rng.choice(pivots, array.shape), array)

    def _varies(self, slot: Slot, feed: Feed) -> bool:
        """A single number may be a rate that keeps the model steady, or what ends its loop."""
        if slot.name not in feed or not slot.dtype.is_float or slot.is_mask or slot.default is not None:
            return False
        size = feed[slot.name].size
        return size > 1 or (size == 1 and not slot.choices and not self._has_rates)

    def _made_from(self, base: Trial, names: list[str], *, is_cheap: bool) -> Iterator[Probe]:
        def probe(text: str, fill: Fill, exact: Sequence[float] | None = self.edges) -> Probe:
            filled = {name: _rounded(fill(base.feed[name].astype(float)), base.feed[name]) for name in names}
            largest = max(float(np.abs(array.astype(float)).max()) for array in filled.values())
            return Probe({**base.feed, **filled}, text, exact, may_overflow=largest > 4 * _LARGE)

        smallest = min(base.feed[name].size for name in names)
        for _ in range(min(-(-_ELEMENTS // smallest), _MAX_DRAWS) if is_cheap else 1):
            yield probe("with values on the model's edges", self._on_edges)
            for scale in self._scales(base, is_cheap=is_cheap):
                yield probe(f"with values around ±{scale:g}", partial(self._scaled, scale))
        for edge in self.edges if is_cheap else self.edges[:1]:
            # Sums of equal terms cancel, and the noise that remains shows only if these are moved too.
            yield probe(f"all {edge:g}", partial(np.full_like, fill_value=edge), None if self._has_sums else [edge])

    def _scales(self, base: Trial, *, is_cheap: bool) -> list[float]:
        is_blank = any(not any(a.any() for _, a in comparison.parts(result)) for result in base.results.values())
        if not is_cheap and not is_blank:
            return [_LARGE]
        beyond = 2 * max(map(abs, self.edges))
        return [_LARGE, 1e-3, 1e3, *([beyond] if beyond > 1e3 else []), *([1e6] if is_blank else [])]

    def _scaled(self, scale: float, array: Array) -> Array:
        """An input that has had to be positive stays so."""
        values = scale * self._rng.standard_normal(array.shape)
        return np.asarray(np.abs(values) if array.size > comparison.COLUMN and array.min() >= 0 else values)

    def _on_edges(self, array: Array) -> Array:
        """Half of its elements, of which some are just beside an edge."""
        rng = self._rng
        edges = rng.choice(self.edges, array.shape) * rng.choice([1, 1, 1, 1, 0.99, 1.01], array.shape)
        return np.where(rng.random(array.shape) < 0.5, edges, array)


def nudged(array: Array, exact: Sequence[float] | None, rng: np.random.Generator) -> Array:
    """With each element moved by its last bit.

    Scalars, whole numbers and those in `exact` may be compared exactly, and stay. With None, only scalars do.
    """
    if not dtypes.of(array).is_float or array.size == 1:
        return array
    away = np.where(rng.random(array.shape) < 0.5, -np.inf, np.inf).astype(array.dtype)
    if exact is None:  # Zero's last bit would be lost in the first sum.
        one = np.ones_like(array)
        moved = np.where(array == 0, np.nextafter(one, away) - one, np.nextafter(array, away))
        return np.asarray(moved, array.dtype)
    stays = (array == np.round(array)) | np.isin(array.astype(float), _rounded(np.array(exact), array).astype(float))
    return np.where(stays, array, np.nextafter(array, away))


def nudged_as_half(array: Array, exact: Sequence[float] | None, rng: np.random.Generator) -> Array:
    """The same, by the last bit that float16 keeps."""
    if array.dtype != np.float32:
        return nudged(array, exact, rng)
    half = _rounded(array, np.ones((), np.float16))
    return np.asarray(array + (nudged(half, exact, rng) - half), np.float32)


def _edges(node: Node) -> Iterator[float]:
    """The values at which the op changes its way, or gives zero."""
    if isinstance(node, Clip):
        yield from node.limits or ()
    elif isinstance(node, (Predicate, Minimum, Maximum, Add, Sub)) and (pair := node.split_constant()):
        constant = pair[1]
        if constant.dtype is not None and constant.dtype.is_float and constant.scalar is not None:
            yield -float(constant.scalar) if isinstance(node, Add) else float(constant.scalar)


def _rounded(values: Array, like: Array) -> Array:
    """In the other's type, with 1 for what that can't hold."""
    with np.errstate(over="ignore"):
        rounded = np.asarray(values, like.dtype)
    return np.where(np.isfinite(rounded), rounded, np.ones_like(rounded))


def _size(trial: Trial) -> int:
    return sum(array.size for array in trial.feed.values())
