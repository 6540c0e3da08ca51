"""What must hold when a generated graph is optimized."""

import math
import operator
import random
import signal
import traceback
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

from fuzz.sketch import F16, SPECIAL_WORLD, WORLDS
from graphfold import formats, pipeline
from graphfold.errors import OptionError
from graphfold.ir import dims, tensor
from graphfold.options import Options
from graphfold.passes.analysis import cost, rounding
from graphfold.runtimes import comparison
from graphfold.runtimes.inputs import inputs_of
from graphfold.runtimes.sessions import RunError
from graphfold.runtimes.verification import first_wrong
from support.compare import has_other_zeros

_CPU_SECONDS = 5
_FUNCTIONS = {
    "floordiv": operator.floordiv,
    "product": operator.mul,
    "min": min,
    "max": max,
    "equal": operator.eq,
    "less": operator.lt,
    "select": lambda condition, a, b: a if condition else b,
    "broadcast": lambda *sizes: next((size for size in sizes if size != 1), 1),
}


class Fault(Exception):  # noqa: N818
    """`kind` is the property that does not hold. With `rule`, it tells one fault from another."""

    change = None
    """The number of the first wrong change, if bisection has found it."""

    def __init__(self, kind, detail, rule=""):
        super().__init__(kind, detail, rule)
        self.kind, self.detail, self.rule = kind, detail, rule

    def __str__(self):
        return f"{self.kind}{f' ({self.rule})' if self.rule else ''}: {self.detail}"


class Run(NamedTuple):
    world: int
    feed: dict
    values: dict
    floats: list
    """The values whose rounding errors others may have."""


class Setting(NamedTuple):
    """How graphs are optimized, and where the results are run."""

    target: str | None = None
    """By default, graphs take turns between the portable target and the format's own runtime."""
    session: Callable | None = None
    """Loads a message into another consumer. That is asked only about graphs whose original it gets right."""
    is_careless: bool = False
    """Switches the analysis of rounding off, to show that the graphs can tell."""


class Subject:
    """A generated graph, and every value of it in each world where it runs."""

    def __init__(self, sketch, outputs=None, setting=None):
        self.sketch, self.outputs, self.setting = sketch, outputs or sketch.outputs, setting or Setting()
        self.names = [sketch.name_of(x) for x in self.outputs]
        self.message = sketch.message(self.outputs)
        self.runs, self.refusal = [], "it has no outputs"
        if self.outputs:
            dice = random.Random(sketch.seed)
            self.wishes = self._wishes(dice)
            target = self.setting.target or dice.choice(["portable", sketch.runtime])
            self.plain = Options(**sketch.options(self.outputs), target=target)
            self.options = Options(**sketch.options(self.outputs), target=target, **self.wishes)
            self._run_original()
            if self.setting.session and self.runs:
                self._try_in_consumer()

    def _wishes(self, dice):
        """Now and then, one of the options that change what is computed from what."""
        sketch, way = self.sketch, dice.randrange(16)
        names = [name for name in sketch.input_names(self.message) if name in sketch.inputs]
        fixed = [name for name in names if all(size.fixed for size in sketch.inputs[name].shape)]
        if way < 2 and fixed:
            name = min(fixed, key=lambda name: sketch.inputs[name].rank) if way else dice.choice(fixed)
            return {"bind": {name: sketch.feed(0)[name]}}
        if way in (2, 3) and sketch.format == "onnx":
            return {"opset": dice.randint(sketch.opset, 24) if way == 2 else dice.randint(7, sketch.opset)}
        if way == 15:
            return {"float16": True}
        ends = (
            {name: sketch.inputs[name] for name in names}
            if way == 4
            else dict(zip(self.names, self.outputs, strict=True))
        )
        if way in (4, 5) and (ends := [(name, x.rank) for name, x in ends.items() if x.rank > 1]):
            name, rank = dice.choice(ends)
            return {"input_layout" if way == 4 else "output_layout": {name: dice.sample(range(rank), rank)}}
        return {}

    def _run_original(self):
        sketch = self.sketch
        watched = [x for x in dict.fromkeys([*sketch.scopes[0], *self.outputs]) if x not in sketch.inputs.values()]
        probe, alone = sketch.message(watched), {sketch.name_of(x) for x in watched if x.stands_alone}
        try:
            session, inputs = sketch.session(probe), sketch.input_names(probe)
        except RunError as error:
            self.refusal = str(error)
            return
        for world in reversed(WORLDS):
            feed = {name: array for name, array in sketch.feed(world).items() if name in inputs}
            feed |= self.wishes.get("bind", {})
            try:
                values = feed | session.run(feed, [sketch.name_of(x) for x in watched])
            except RunError as error:
                self.refusal = str(error)
                continue
            # On empty tensors a runtime may stray from the standard, and then it is no judge.
            strays = [x for x in watched if values[sketch.name_of(x)].shape != x.shape_in(world)]
            if strays and not sketch.may_stray(strays[0]):
                self.refusal = f"{sketch.name_of(strays[0])} has an unforeseen shape"
            else:
                floats = [array for name, array in values.items() if array.dtype.kind == "f" and name not in alone]
                self.runs.insert(0, Run(world, feed, values, floats))

    def _try_in_consumer(self):
        inputs = self.sketch.input_names(self.message)
        self.runs = [run for run in self.runs if not self._run_result(self.message, inputs, [run], self.plain)]
        self.refusal = "the consumer fails on the original"

    @contextmanager
    def _conditions(self):
        with ExitStack() as stack:
            if self.sketch.has_large_weights:
                stack.enter_context(_all_weights_large())
            if self.setting.is_careless:
                stack.enter_context(careless_rounding())
            yield

    def check(self):
        """Raise a Fault, or return the names of the rules that fired."""
        with self._conditions():
            return self._check()

    def _check(self):
        result, turned = None, {**self.options.input_layout, **self.options.output_layout}
        with crashes_as_faults(*[OptionError] * bool(self.wishes)):
            document = formats.from_message(self.message, self.options.request)
            values = [value for node in document.model.graph.nodes for value in node.outputs]
            named = {value.name: value for value in values if value.name not in turned}
            changes = pipeline.run(document, self.options).journal.changes
            result = document.to_message(type(self.message))
        if result is None:
            return []
        for run in () if self.options.float16 else self.runs:
            _check_inference(named, run)
        if (fault := self._judge(document, result)) is not None:
            if changes:
                fault.change = first_wrong(len(changes), self._is_wrong_after)
                fault.rule = changes[fault.change - 1].rule
            raise fault
        with crashes_as_faults():
            again = pipeline.run(formats.from_message(result, self.plain.request), self.plain).journal.changes
        if again and not self.options.float16:
            raise Fault("unsettled", f"a second run changes {again[0].site.op_type}", again[0].rule)
        return [change.rule for change in changes]

    def optimized(self, stop_after=None):
        document = formats.from_message(self.message, self.options.request)
        with self._conditions():
            pipeline.run(document, self.options, stop_after=stop_after)
        return document, document.to_message(type(self.message))

    def _is_wrong_after(self, count):
        with crashes_as_faults():
            stopped = self.optimized(count)
        return self._judge(*stopped) is not None

    def _judge(self, document, result):
        sketch = self.sketch
        if sketch.interface(result) != [
            end for end in sketch.interface(self.message) if end[0] not in self.options.bind
        ]:
            return Fault("interface", f"it has become {sketch.interface(result)}")
        if (complaint := _complaint(sketch, result)) and not _complaint(sketch, self.message):
            return Fault("invalid", complaint)
        return self._run_result(result, inputs_of(document.model.graph), self.runs, self.options)

    def _run_result(self, message, inputs, runs, options):
        try:
            session = (self.setting.session or self.sketch.session)(message)
            for run in runs:
                feed = {name: _turned(a, options.input_layout.get(name)) for name, a in run.feed.items()}
                found = session.run({name: array for name, array in feed.items() if name in inputs}, self.names)
                for x, name in zip(self.outputs, self.names, strict=True):
                    expected = _turned(run.values[name], options.output_layout.get(name))
                    judge = _half_difference if options.float16 else _difference
                    if difference := judge(x, expected, found[name], run):
                        return Fault("different", f"{name} {difference}, on {_shapes(run)}")
        except RunError as error:
            return Fault("fails", str(error))
        return None


@contextmanager
def crashes_as_faults(*refusals):
    def interrupt(_, frame):
        raise Fault("hang", "".join(traceback.format_stack(frame, limit=12)))

    signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_SECONDS)
    try:
        yield
    except Fault:
        raise
    except refusals:
        pass
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        place = next(frame for frame in reversed(frames) if "graphfold" in frame.filename or frame is frames[0])
        raise Fault(
            "crash", "".join(traceback.format_exception(error, limit=-4)), f"{Path(place.filename).stem}.{place.name}"
        ) from error
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


@contextmanager
def _all_weights_large():
    """Small tensors then take the paths of large ones: deferred, computed a piece at a time, and worth more nodes."""
    with (
        mock.patch.object(tensor, "SMALL_BYTES", 16),
        mock.patch.object(tensor, "PIECE_BYTES", 256),
        mock.patch.object(
            cost.Cost, "_terms", lambda *arguments, terms=cost.Cost._terms: islice(terms(*arguments), 1, None)
        ),
    ):
        yield


@contextmanager
def careless_rounding():
    with (
        mock.patch.object(rounding._Survey, "hazard", lambda *_: rounding.Hazard.NONE),
        mock.patch.object(rounding, "loses_addend", lambda *_, **__: False),
    ):
        yield


def _turned(array, perm):
    return array if perm is None else np.ascontiguousarray(array.transpose(perm))


def _complaint(sketch, message):
    try:
        sketch.validate(message)
    except Exception as error:
        return " ".join(str(error).split())
    return None


def _shapes(run):
    return f"world {run.world}: " + " ".join(f"{name}{list(array.shape)}" for name, array in run.feed.items())


def _difference(x, expected, found, run):
    if (expected.dtype, expected.shape) == (found.dtype, found.shape):
        is_regular = run.world != SPECIAL_WORLD and all(np.isfinite(array).all() for array in run.floats)
        if expected.tobytes() == found.tobytes() or not (x.strict or x.stands_alone or is_regular):
            return None
        if x.strict and has_other_zeros(expected, found):
            return "has a zero of the other sign"
    difference = comparison.difference(expected, found, _tolerance(x, run))
    return difference and difference.text


def _half_difference(x, expected, found, run):
    """Any step may turn, so only what is finite must stay so, on ordinary inputs."""
    if expected.dtype != found.dtype:
        return f"is {found.dtype}"
    is_ordinary = run.world != SPECIAL_WORLD and all(np.isfinite(array).all() for array in run.floats)
    return (
        is_ordinary
        and found.dtype.kind == "f"
        and np.isfinite(expected).all() > np.isfinite(found).all()
        and "is not finite"
    )


def _tolerance(x, run):
    """Rounding errors go with the largest value along the way, since terms may cancel."""
    if x.stands_alone:
        return comparison.Tolerance(2e-4, 1e-6)
    rtol = 0 if x.exact else 2e-2 if any(array.dtype == F16 for array in run.floats) else 2e-4
    magnitudes = (np.abs(array.astype(np.float64)) for array in run.floats)
    scale = max([1, *(array[array < 1e20].max(initial=0) for array in magnitudes)])
    return comparison.Tolerance(rtol, rtol * float(scale) / 4)


def _check_inference(named, run):
    """Each symbol takes the size at which it is first seen, and every expression must then come out right."""
    symbols = {}
    for name, array in run.values.items():
        value = named.get(name)
        if value is None:
            continue
        claims = [] if value.shape is None else list(zip(value.shape, array.shape, strict=False))
        if value.entries is not None and run.world != SPECIAL_WORLD:
            claims += zip(value.entries, map(int, array.ravel()), strict=False)
        is_right = value.rank in (None, array.ndim) and (value.dtype is None or value.dtype.numpy == array.dtype)
        if not (is_right and all(_agrees(dim, actual, symbols) for dim, actual in claims)):
            found = f"{array.dtype}{list(array.shape)}{f' = {array.tolist()}' if value.entries else ''}"
            detail = f"{value} = {value.entries} is {found}, on {_shapes(run)}"
            raise Fault("inference", detail, value.producer.op_type)


def _agrees(dim, actual, symbols):
    if not isinstance(dim, int) and dim.function and not dim.args:
        symbols.setdefault(dim, actual)
    low, high = dims.bounds(dim)
    try:
        return low <= actual <= high and _evaluate(dim, symbols) == actual
    except KeyError:
        return True


def _evaluate(dim, symbols):
    if isinstance(dim, int):
        return dim
    if dim.function:
        return _FUNCTIONS[dim.function](*(_evaluate(arg, symbols) for arg in dim.args)) if dim.args else symbols[dim]
    atoms = dim.space.atoms
    return sum(c * math.prod(_evaluate(atoms[n], symbols) for n in monomial) for monomial, c in dim.terms.items())
