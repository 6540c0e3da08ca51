"""Runs two models on the same inputs and says whether they are the same, different, or could not be checked."""

import gc
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple
from zipfile import BadZipFile

import numpy as np

from graphfold.errors import OptionError
from graphfold.formats.document import Document
from graphfold.ir.dtypes import Array
from graphfold.rewrite.context import Context
from graphfold.runtimes import comparison, sessions
from graphfold.runtimes.comparison import Tolerance
from graphfold.runtimes.inputs import Style
from graphfold.runtimes.pairing import Checks, Pairing
from graphfold.runtimes.sessions import Feed, Results, RunError, UnavailableError
from graphfold.runtimes.trials import Search, Trial

__all__ = ["Checks", "Verdict", "read_data", "verify"]

type Redo = Callable[[int | None], tuple[Document, Context]]
"""Optimizes the original afresh, and stops after so many changes."""

_REPEATS = 24
"""Runs that must agree before an output counts as steady: a random bit repeats itself half of the time."""
_DRAWS = re.compile("Random|Bernoulli|Multinomial|TruncatedNormal")
_NOISE_MARGIN = 4


class Verdict(NamedTuple):
    outcome: Literal["same", "different", "unchecked"]
    message: str
    trials: int = 0
    error: float = 0.0
    """The largest absolute error: of `output` if the two differ, and otherwise of all outputs."""
    output: str | None = None
    rule: str | None = None
    """The rule that made the first wrong change, at `node`."""
    node: str | None = None


def read_data(path: Path) -> dict[str, Array]:
    try:
        with path.open("rb") as file:
            archive = np.load(file)
            return {name: archive[name] for name in archive.files}
    except OSError as error:
        raise OptionError(f"cannot read {path}: {error.strerror or error}") from error
    except (ValueError, EOFError, AttributeError, BadZipFile) as error:
        raise OptionError(f"cannot read {path}: it is not an .npz file of arrays, as numpy.savez writes") from error


def verify(original: Document, candidate: Document, checks: Checks | None = None, redo: Redo | None = None) -> Verdict:
    """Compare the two. `original` is as it was read. With `redo`, a difference is traced to its rule."""
    if original.dialect.name != candidate.dialect.name:
        raise OptionError("an ONNX model and a GraphDef can't be compared")
    try:
        return _Verifier(original, candidate, checks or Checks(), redo).verdict()
    except UnavailableError as error:
        return Verdict("unchecked", f"could not be checked: {error}")
    except RunError as error:
        return Verdict("unchecked", f"could not be checked: the original does not run: {error}")


def first_wrong(count: int, is_wrong: Callable[[int], bool]) -> int:
    """Of so many changes that end in a wrong model, one before which it is right and after which it is wrong."""
    right, wrong = 0, count
    while wrong - right > 1:
        middle = (right + wrong) // 2
        right, wrong = (right, middle) if is_wrong(middle) else (middle, wrong)
    return wrong


class _Verifier:
    def __init__(self, original: Document, candidate: Document, checks: Checks, redo: Redo | None) -> None:
        self.checks, self.redo = checks, redo
        self.pairing = Pairing(original, candidate, checks, is_own_work=redo is not None)
        self.outputs = self.pairing.outputs
        self.tolerance = Tolerance(checks.rtol, checks.atol, comparison.precision_of(original.model))
        self.may_draw = any(_DRAWS.match(node.op_type) for graph in original.model.graphs for node in graph.walk())
        self.reference = sessions.start(original, is_original=True)
        self.run_candidate = self.pairing.runner(candidate)
        self.doubts = dict.fromkeys(self.outputs, "")
        """The outputs that no trial has checked yet, each with the reason."""
        self.checked = 0
        """The trials that have checked an output."""

    def verdict(self) -> Verdict:
        if not self.outputs:
            raise UnavailableError("the model has no outputs")
        count, worst = 0, 0.0
        for count, trial in enumerate(self._trials(), start=1):
            excused = self._random(trial, repeats=_REPEATS if self.may_draw else 1)
            found = _attempt(self.run_candidate, trial.feed)
            if self._compare(trial, found, excused) is not None:
                excused = self._swamped(trial, found) | self._random(trial, repeats=3)
                if (verdict := self._compare(trial, found, excused)) is not None:
                    return self._explained(verdict._replace(trials=count), trial, excused)
            assert not isinstance(found, RunError)
            reasons = {name: excused.get(name) or comparison.shows_nothing(trial.results[name]) for name in found}
            self.doubts = {name: old or new for name, old in self.doubts.items() if (new := reasons[name])}
            errors = [comparison.largest_error(trial.results[n], found[n]) for n in found if not reasons[n]]
            self.checked, worst = self.checked + bool(errors), max([worst, *errors])
        for name, reason in self.doubts.items():
            message = f"output {name!r} is {reason} on every input tried; --verify-data can give others"
            return Verdict("unchecked", f"could not be checked: {message}", count, output=name)
        inputs = "1 input" if self.checked == 1 else f"{self.checked} inputs"
        return Verdict("same", f"the same on {inputs}, with errors up to {worst:.2g}", self.checked, worst)

    def _trials(self) -> Iterator[Trial]:
        pairing, seed = self.pairing, self.checks.seed
        slots = pairing.slots()
        for given in pairing.data or [pairing.bound]:
            search, first = Search(slots, given, self._run_original, seed), None
            for trial in search.trials(self._wants):
                first = first or trial
                yield trial
            if first is None:
                source = "the given data" if pairing.data else "any made-up input (--verify-data can give real ones)"
                raise UnavailableError(f"the original does not run on {source}: {search.refusal}")
            optional = [slot for slot in slots if slot.name not in first.feed and slot.name in pairing.their_inputs]
            if optional:
                feed = {**first.feed, **{slot.name: slot.overridden() for slot in optional}}
                if not isinstance(results := _attempt(self._run_original, feed), RunError):
                    yield Trial(feed, results)

    def _wants(self, style: Style) -> bool:
        is_random = "random" in self.doubts.values()
        if style is Style.NEUTRAL:  # It ends dropout, but a loop that scales by a factor of 1 never ends.
            return is_random
        # Zeros can silence a random model's noise, but with it most of what the model computes.
        return (bool(self.doubts) or self.checked < 2) and not (is_random and style is Style.PIXELS)

    def _run_original(self, feed: Feed) -> Results:
        return self.reference.run(feed, self.outputs)

    def _compare(self, trial: Trial, found: Results | RunError, excused: dict[str, str]) -> Verdict | None:
        if isinstance(found, RunError):
            return Verdict("different", f"the second model {found}", error=float("inf"))
        for name, expected in trial.results.items():
            if name not in excused and (difference := comparison.difference(expected, found[name], self.tolerance)):
                return Verdict("different", f"output {name!r} {difference.text}", error=difference.error, output=name)
        return None

    def _random(self, trial: Trial, repeats: int) -> dict[str, str]:
        """The outputs that the original does not repeat on the same input."""
        random: dict[str, str] = {}
        for _ in range(repeats):
            for name, again in self._run_original(trial.feed).items():
                if comparison.difference(trial.results[name], again, self.tolerance) is not None:
                    random[name] = "random"
            if len(random) == len(self.outputs):
                break
        return random

    def _swamped(self, trial: Trial, found: Results | RunError) -> dict[str, str]:
        """The outputs that differ, but no more than the original's do when its inputs move by their last bit."""
        if isinstance(found, RunError) or self.checks.rtol is not None or self.checks.atol is not None:
            return {}
        rng = np.random.default_rng(self.checks.seed)
        feeds = [{name: _nudged(a, rng) for name, a in trial.feed.items()} | self.pairing.bound for _ in range(3)]
        runs = [run for feed in feeds if not isinstance(run := _attempt(self._run_original, feed), RunError)]
        return {
            name: "swamped by rounding errors"
            for name, expected in trial.results.items()
            if (difference := comparison.difference(expected, found[name], self.tolerance))
            and any(difference.error <= _NOISE_MARGIN * comparison.largest_error(expected, run[name]) for run in runs)
        }

    def _explained(self, verdict: Verdict, trial: Trial, excused: dict[str, str]) -> Verdict:
        pairing, redo = self.pairing, self.redo
        lost = [name for name in trial.feed if name not in pairing.their_inputs and name not in pairing.bound]
        if lost and redo is None and verdict.output is not None and not pairing.data:
            raise UnavailableError(f"the second model has no input {lost[0]!r}; if it was bound, give the same --bind")
        shown = [f"{name}={a.item()!r}" if a.size == 1 else f"{name}{list(a.shape)}" for name, a in trial.feed.items()]
        message = f"different on {', '.join(shown[:4]) or 'no inputs'}: {verdict.message}"
        changes = [] if redo is None else redo(None)[1].journal.changes
        if redo is None or not changes:
            return verdict._replace(message=message)

        def is_wrong(count: int) -> bool:
            gc.collect()  # A graph is full of cycles, and the collector is off.
            return self._compare(trial, _attempt(pairing.runner(redo(count)[0]), trial.feed), excused) is not None

        rule, site, removed = changes[first_wrong(len(changes), is_wrong) - 1][:3]
        node = (removed[0] if site is site.graph.sink and removed else site).label
        message += f". Rule {rule} caused it at node {node!r}; --skip {rule} avoids it"
        return verdict._replace(message=message, rule=rule, node=node)


def _attempt(run: Callable[[Feed], Results], feed: Feed) -> Results | RunError:
    try:
        return run(feed)
    except RunError as error:
        return error


def _nudged(array: Array, rng: np.random.Generator) -> Array:
    """Scalars and whole numbers are settings and masks, which may be compared exactly."""
    if array.dtype.kind != "f" or array.size == 1:
        return array
    away = np.where(rng.random(array.shape) < 0.5, -np.inf, np.inf).astype(array.dtype)
    return np.where(array == np.round(array), array, np.nextafter(array, away))
