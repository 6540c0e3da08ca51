"""Lines up the interfaces of two models, which the user may have asked to differ."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphfold.errors import OptionError, unknown_name
from graphfold.formats.document import Document
from graphfold.ir.dtypes import Array
from graphfold.ir.tensor import ArrayTensor
from graphfold.ops.inference import Inference
from graphfold.runtimes import sessions
from graphfold.runtimes.adapter import Adapter, Run
from graphfold.runtimes.inputs import Slot, inputs_of
from graphfold.runtimes.sessions import Feed, Results, RunError, UnavailableError


class Checks(NamedTuple):
    """How the second model was derived from the first, and how to compare them."""

    adapters: Sequence[Adapter] = ()
    """In the order in which the changes were made."""
    data: Sequence[Mapping[str, Array]] = ()
    """Real inputs for the original. Any that they leave out are made up."""
    rtol: float | None = None
    atol: float | None = None
    seed: int = 0
    is_halved: bool = False
    """The second model computes in float16."""


class Pairing:
    """Everything here is in the original's terms."""

    def __init__(self, original: Document, candidate: Document, checks: Checks, *, is_own_work: bool) -> None:
        """Of graphfold's own work nothing is taken on trust, such as a dim that has become fixed."""
        self._name_of, self._is_own_work = original.dialect.tensor_name, is_own_work
        self._adapters, self._is_halved = checks.adapters, checks.is_halved
        self._new_names = {old: new for adapter in checks.adapters for old, new in adapter.new_names.items()}
        old_names = {new: old for old, new in self._new_names.items()}
        self.inputs = inputs_of(original.model.graph)
        self.their_inputs = {old_names.get(name, name): x for name, x in inputs_of(candidate.model.graph).items()}
        # Where no outputs are declared, the end nodes include those for training and saving.
        self._declares_outputs = original.format.declares_outputs
        chooser = original if self._declares_outputs or is_own_work else candidate
        self.outputs = list({self._name_of(name): None for name in chooser.model.graph.output_names if name})
        if chooser is not original:
            self.outputs = [old_names.get(name, name) for name in self.outputs]
        self.bound = {n: array for each in checks.adapters for n, array in each.bound.items() if n in self.inputs}
        for name, array in self.bound.items():  # So that it is known which branches run.
            self.inputs[name].hold(ArrayTensor(array))
        Inference(original.model.space).infer_graph(original.model.graph)
        graph = original.model.graph
        ends = zip(graph.output_names, graph.outputs, strict=True)
        self.always_empty = {self._name_of(name) for name, value in ends if name and value.size == 0}
        self.data = [self._arrays(feed) | self.bound for feed in checks.data]

    def slots(self) -> list[Slot]:
        slots = []
        for name, value in self.inputs.items():
            if value.dtype is None or value.dtype.kind == "handle":
                raise UnavailableError(f"input {name!r} is not a plain tensor, so no value can be made for it")
            slots.append(Slot(value, value.dtype))
            theirs = self.their_inputs[name].shape if name in self.their_inputs else None
            if theirs is not None and not self._is_own_work and not any(name in a.reshaped for a in self._adapters):
                slots[-1].narrow([size if isinstance(size, int) else None for size in theirs])
            for adapter in self._adapters:
                adapter.restrict(slots[-1])
        return slots

    def reference(self, original: Document) -> Run:
        """Gives what the second model must give."""
        run: Run = partial(sessions.start(original, is_original=True).run, outputs=self.outputs)
        for adapter in self._adapters:
            run = adapter.as_asked(run)
        return run

    def runner(self, document: Document) -> Run:
        """Runs a second model as if it were the original. If it can't be loaded, every run fails."""
        graph = document.model.graph
        values = (value.name for node in graph.nodes for value in node.outputs)
        present = set(graph.output_names if self._declares_outputs else [*values, *graph.output_names])
        fetched = {name: self._new_names.get(name, name) for name in self.outputs}
        if missing := [name for name in fetched.values() if name not in present]:
            return _failing(
                f"has no output {missing[0]!r}; if it was cut or renamed, give the same --outputs or --rename"
            )
        try:
            session = sessions.start(document, is_halved=self._is_halved)
        except RunError as error:
            if isinstance(error, UnavailableError) and not self._is_own_work:
                raise
            return _failing(f"does not load: {error}")
        inputs = inputs_of(graph)

        def run(feed: Feed) -> Results:
            renamed = {self._new_names.get(name, name): array for name, array in feed.items()}
            try:
                results = session.run({n: a for n, a in renamed.items() if n in inputs}, list(fetched.values()))
            except UnavailableError:
                raise
            except RunError as error:
                raise RunError(f"fails: {error}") from error
            return {old: results[new] for old, new in fetched.items()}

        adapted: Run = run
        for adapter in reversed(self._adapters):
            adapted = adapter.as_before(adapted)
        return adapted

    def _arrays(self, contents: Mapping[str, Any]) -> dict[str, Array]:
        arrays = {}
        for spelling, content in contents.items():
            if (value := self.inputs.get(name := self._name_of(spelling))) is None:
                raise unknown_name("input", name, self.inputs)
            try:
                array = np.asarray(content, None if value.dtype is None else value.dtype.numpy)
            except (ValueError, TypeError, OverflowError) as error:
                raise OptionError(f"the value for input {name!r} is not of its type, {value.dtype}") from error
            shape = value.static_shape
            arrays[name] = array if array.ndim or shape is None else np.full(shape, array, array.dtype)
        return arrays


def _failing(reason: str) -> Run:
    def run(feed: Feed) -> Results:
        raise RunError(reason)

    return run
