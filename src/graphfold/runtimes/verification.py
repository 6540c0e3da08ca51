"""Runs two models on the same inputs and says whether they are the same, different, or could not be checked."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple
from zipfile import BadZipFile

import numpy as np

from graphfold.errors import OptionError
from graphfold.formats.document import Document
from graphfold.ir.dtypes import Array
from graphfold.rewrite.context import Context
from graphfold.runtimes import comparison, probes
from graphfold.runtimes.comparison import Tolerance
from graphfold.runtimes.inputs import Slot, Style, draws
from graphfold.runtimes.pairing import Checks, Pairing
from graphfold.runtimes.sessions import EndlessError, Feed, Results, RunError, UnavailableError
from graphfold.runtimes.trials import Search, Trial

__all__ = ["Checks", "Verdict", "read_data", "verify"]

type Redo = Callable[[int | None, Sequence[str]], tuple[Document, Context]]
"""Optimizes the original afresh: it stops after so many changes, and skips these rules too."""

_REPEATS = 24
"""Runs that must agree before an output counts as steady: a random bit repeats itself half of the time."""
_NOISE_MARGIN = 4
_MAX_ENDLESS = 2
_PROBE_SLACK = 10
"""Far from ordinary inputs, sums cancel and functions saturate, so only a gross difference counts."""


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
        if checks.is_halved:
            self.tolerance = self.tolerance.halved()
        precision = self.tolerance.precision
        self.coarse = max(precision, min(precision * _PROBE_SLACK, 1e-1 if checks.is_halved else 1e-2))
        self.may_draw = any(draws(node) for graph in original.model.graphs for node in graph.walk())
        self.prober = probes.Prober(original.model, checks.seed)
        self._run_original = self.pairing.reference(original)
        self.run_candidate = self.pairing.runner(candidate)
        self.doubts = dict.fromkeys(self.outputs, "")
        """The outputs that no trial has checked yet, each with the reason."""
        self.checked = 0
        """The trials that have checked an output."""
        self.worst = 0.0
        self.endless = 0
        """The inputs on which the original had to be stopped."""

    def verdict(self) -> Verdict:
        if not self.outputs:
            raise UnavailableError("the model has no outputs")
        slots, count = self.pairing.slots(), 0
        telling: list[Trial] = []
        for count, trial in enumerate(self._trials(slots), start=1):
            excused = self._random(trial, repeats=_REPEATS if self.may_draw else 1)
            found = _attempt(self.run_candidate, trial.feed)
            # An empty cache may leave no float to move, and so no way to measure the noise.
            has_empty = any(array.size == 0 for array in trial.feed.values()) and not self.pairing.data
            tolerances = dict.fromkeys(
                self.outputs, self.tolerance._replace(precision=self.coarse) if has_empty else self.tolerance
            )
            if _compare(trial, found, tolerances, excused) is not None:
                excused |= self._swamped(trial, found) | self._random(trial, repeats=3)
                if (verdict := _compare(trial, found, tolerances, excused)) is not None:
                    return self._explained(verdict._replace(trials=count), trial, tolerances, excused)
            assert not isinstance(found, RunError)
            if self._count(trial, found, excused):
                telling.append(trial)
        made_up = [] if self.pairing.data else [slot for slot in slots if slot.name not in self.pairing.bound]
        for base, probe in self.prober.probes(made_up, telling):
            if (verdict := self._probed(base, probe)) is not None:
                return verdict._replace(trials=self.checked + 1)
        for name, reason in self.doubts.items():
            message = f"output {name!r} is {reason} on every input tried; --verify-data can give others"
            return Verdict("unchecked", f"could not be checked: {message}", count, output=name)
        inputs = "1 input" if self.checked == 1 else f"{self.checked} inputs"
        return Verdict("same", f"the same on {inputs}, with errors up to {self.worst:.2g}", self.checked, self.worst)

    def _count(self, trial: Trial, found: Results, excused: dict[str, str]) -> bool:
        """Take note of a trial without a difference, and say whether it has checked an output."""
        reasons = {
            name: excused.get(name) or comparison.shows_nothing(trial.results[name])
            for name in found
            if name not in self.pairing.always_empty
        }
        self.doubts = {name: old or new for name, old in self.doubts.items() if (new := reasons.get(name))}
        errors = [comparison.largest_error(trial.results[n], found[n]) for n in found if not reasons.get(n)]
        self.checked, self.worst = self.checked + bool(errors), max([self.worst, *errors])
        return bool(errors)

    def _probed(self, base: Trial, probe: probes.Probe) -> Verdict | None:
        """The difference that a probe shows, if any. Its errors are of another scale, and are not reported."""
        if probe.may_overflow and self.checks.is_halved:
            return None
        if isinstance(results := _attempt(self._try_original, probe.feed), RunError):
            return None
        trial, found = Trial(probe.feed, results), _attempt(self.run_candidate, probe.feed)
        loose = Tolerance(
            precision=max(self.coarse, self.checks.rtol or 0),
            takes_repairs=probe.may_overflow or self.redo is not None,
            flips=self.tolerance.flips,
        )
        tolerances = {
            name: loose._replace(least_scale=comparison.scale_of(result) / _PROBE_SLACK**2)
            for name, result in base.results.items()
        }
        if _compare(trial, found, tolerances, {}) is None:
            self.checked += 1
            return None
        excused = self._random(trial, repeats=_REPEATS if self.may_draw else 1)
        if not isinstance(found, RunError):
            runs = self._shaken(probe.feed, probe.exact)
            for name, expected in results.items():
                others, margin = [run[name] for run in runs], _NOISE_MARGIN**2
                if (
                    comparison.difference(expected, found[name], self.tolerance) is None
                    or comparison.is_noise(expected, found[name], others, tolerances[name], margin)
                    or comparison.is_tie(expected, others)
                ):
                    excused[name] = "swamped"
        verdict = _compare(trial, found, tolerances, excused)
        return verdict and self._explained(verdict, trial, tolerances, excused, f" ({probe.text})")

    def _trials(self, slots: list[Slot]) -> Iterator[Trial]:
        pairing, seed = self.pairing, self.checks.seed
        for given in pairing.data or [pairing.bound]:
            search, first = Search(slots, given, self._try_original, seed), None
            for trial in search.trials(self._wants):
                first = first or trial
                yield trial
            if first is None:
                source = "the given data" if pairing.data else "any made-up input (--verify-data can give real ones)"
                raise UnavailableError(f"the original does not run on {source}: {search.refusal}")
            optional = [slot for slot in slots if slot.name not in first.feed and slot.name in pairing.their_inputs]
            if optional:
                feed = {**first.feed, **{slot.name: slot.overridden() for slot in optional}}
                if not isinstance(results := _attempt(self._try_original, feed), RunError):
                    yield Trial(feed, results)

    def _wants(self, style: Style) -> bool:
        is_random = "random" in self.doubts.values()
        if style is Style.NEUTRAL:  # It ends dropout, but a loop that scales by a factor of 1 never ends.
            return is_random
        # Zeros can silence a random model's noise, but with it most of what the model computes.
        return (bool(self.doubts) or self.checked < 2) and not (is_random and style is Style.PIXELS)

    def _try_original(self, feed: Feed) -> Results:
        """On an input that it has not run on yet. Hundreds may be tried, and few can be waited for."""
        if self.endless >= _MAX_ENDLESS:
            raise RunError("its loop does not end")
        try:
            return self._run_original(feed)
        except EndlessError as error:
            if not self.checked:
                raise UnavailableError(f"the original does not finish: {error}") from error
            self.endless += 1
            raise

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
        runs = self._shaken(trial.feed, self.prober.edges)
        return {
            name: "swamped by rounding errors"
            for name, expected in trial.results.items()
            if comparison.difference(expected, found[name], self.tolerance)
            and comparison.is_noise(expected, found[name], [run[name] for run in runs], self.tolerance, _NOISE_MARGIN)
        }

    def _shaken(self, feed: Feed, exact: Sequence[float] | None) -> list[Results]:
        rng = np.random.default_rng(self.checks.seed)
        nudged = probes.nudged_as_half if self.checks.is_halved else probes.nudged
        feeds = [{name: nudged(a, exact, rng) for name, a in feed.items()} for _ in range(3)]
        runs = (_attempt(self._try_original, feed | self.pairing.bound) for feed in feeds)
        return [run for run in runs if not isinstance(run, RunError)]

    def _explained(
        self, verdict: Verdict, trial: Trial, tolerances: dict[str, Tolerance], excused: dict[str, str], note: str = ""
    ) -> Verdict:
        pairing, redo = self.pairing, self.redo
        lost = [name for name in trial.feed if name not in pairing.their_inputs and name not in pairing.bound]
        if lost and redo is None and verdict.output is not None and not pairing.data:
            raise UnavailableError(f"the second model has no input {lost[0]!r}; if it was bound, give the same --bind")
        shown = [f"{name}={a.item()!r}" if a.size == 1 else f"{name}{list(a.shape)}" for name, a in trial.feed.items()]
        message = f"different on {', '.join(shown[:4]) or 'no inputs'}{note}: {verdict.message}"
        changes = [] if redo is None else redo(None, ())[1].journal.changes
        if redo is None or not changes:
            return verdict._replace(message=message)

        def is_wrong(count: int | None, skipped: Sequence[str] = ()) -> bool:
            gc.collect()  # A graph is full of cycles, and the collector is off.
            found = _attempt(pairing.runner(redo(count, skipped)[0]), trial.feed)
            return _compare(trial, found, tolerances, excused) is not None

        rule, site, removed = changes[(count := first_wrong(len(changes), is_wrong)) - 1][:3]
        if len(redo(count, ())[1].journal.changes) > count:  # What an option asks for is made at one go.
            return verdict._replace(message=f"{message}. The step {rule} caused it", rule=rule)
        node = (removed[0] if site is site.graph.sink and removed else site).label
        message += f". Rule {rule} caused it at node {node!r}"
        with suppress(OptionError):  # What an option asks for is no rule, and can't be skipped.
            message += f", but --skip {rule} is not enough" if is_wrong(None, [rule]) else f"; --skip {rule} avoids it"
        return verdict._replace(message=message, rule=rule, node=node)


def _compare(
    trial: Trial, found: Results | RunError, tolerances: dict[str, Tolerance], excused: dict[str, str]
) -> Verdict | None:
    if isinstance(found, RunError):
        return Verdict("different", f"the second model {found}", error=float("inf"))
    for name, expected in trial.results.items():
        if name not in excused and (difference := comparison.difference(expected, found[name], tolerances[name])):
            return Verdict("different", f"output {name!r} {difference.text}", error=difference.error, output=name)
    return None


def _attempt(run: Callable[[Feed], Results], feed: Feed) -> Results | RunError:
    try:
        return run(feed)
    except UnavailableError:
        raise
    except RunError as error:
        return error
