"""Graphs from recipes, which Hypothesis draws.

A recipe is a seed for the whole graph and one for each motif. So it costs Hypothesis little to draw,
and leaving out a step leaves the others much as they were, which is what shrinks a failing graph.
"""

import zlib
from functools import partial
from importlib import import_module
from typing import NamedTuple

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from fuzz import motifs  # noqa: F401  (registers them)
from fuzz.properties import Fault, Subject
from fuzz.sketch import add_motif

_SKETCHES = {"onnx": "OnnxSketch", "graphdef": "GraphDefSketch"}
# Hypothesis also draws the literals of the source, and at this length no edit of it changes what a seed gives.
_SEEDS = st.binary(min_size=37, max_size=37).map(lambda drawn: f"{zlib.crc32(drawn):08x}")


class Recipe(NamedTuple):
    format: str
    start: str
    steps: tuple[str, ...]

    def __str__(self):
        return "-".join([self.format, self.start, *self.steps])

    @staticmethod
    def parse(text):
        format, start, *steps = text.split("-")
        return Recipe(format, start, tuple(steps))

    def sketch(self):
        g = getattr(import_module(f"fuzz.{self.format}_sketch"), _SKETCHES[self.format])(self.start)
        with g.building():
            for step in self.steps:
                g.dice.seed(self.start + step)
                add_motif(g)
        return g


def recipes(format):
    return st.builds(Recipe, st.just(format), _SEEDS, st.lists(_SEEDS, min_size=2, max_size=9).map(tuple))


def drawn(format, count, number):
    """So many recipes, always the same for one number."""
    found = []

    @seed(number)
    @settings(
        max_examples=count, database=None, phases=[Phase.generate], deadline=None, suppress_health_check=HealthCheck
    )
    @given(recipes(format))
    def collect(recipe):
        # Hypothesis likes to vary one step of an earlier recipe, and a wholly new graph finds more.
        found.append(recipe._replace(start=f"{zlib.crc32(f'{recipe}{number}'.encode()):08x}"))

    collect()
    return found


def fault_of(subject):
    try:
        if subject.runs:
            subject.check()
    except Fault as fault:
        return fault
    return None


def shrunk(recipe, fault, setting=None):
    """The fewest steps that still show this fault, then the fewest outputs, then new inputs for inner values."""
    subject_of = partial(Subject, setting=setting)
    subject = subject_of(recipe.sketch())

    def shows(candidate):
        found = fault_of(candidate)
        return found if found and (found.kind, found.rule) == (fault.kind, fault.rule) else None

    for index in reversed(range(len(recipe.steps))):
        shorter = recipe._replace(steps=recipe.steps[:index] + recipe.steps[index + 1 :])
        if found := shows(candidate := subject_of(shorter.sketch())):
            recipe, subject, fault = shorter, candidate, found
    sketch = subject.sketch
    inner = [x for x in sketch.scopes[0] if x not in sketch.inputs.values()]
    for x in inner:
        if found := shows(candidate := subject_of(sketch, [x])):
            subject, fault = candidate, found
            break
    for x in subject.outputs if len(subject.outputs) > 1 else ():
        if (rest := [y for y in subject.outputs if y is not x]) and (
            found := shows(candidate := subject_of(sketch, rest))
        ):
            subject, fault = candidate, found
    for x in reversed(inner):
        if x.dtype.kind == "f" and x not in subject.outputs and sketch.can_cut(x, subject.message):
            sketch.inputs[sketch.name_of(x)] = x
            if found := shows(candidate := subject_of(sketch, subject.outputs)):
                subject, fault = candidate, found
            else:
                del sketch.inputs[sketch.name_of(x)]
    return recipe, subject, fault
