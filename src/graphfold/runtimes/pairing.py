"""Lines up the interfaces of two models, which the user may have asked to differ."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphfold.errors import OptionError, unknown_name
from graphfold.formats.document import Document
from graphfold.ir.dtypes import Array
from graphfold.ir.tensor import ArrayTensor
from graphfold.ops.inference import Inference
from graphfold.runtimes import sessions
from graphfold.runtimes.inputs import Slot, default_of, inputs_of
from graphfold.runtimes.sessions import Feed, Results, RunError, UnavailableError


class Checks(NamedTuple):
    """How the second model was derived from the first, and how to compare them."""

    outputs: Sequence[str] = ()
    bind: Mapping[str, Any] = {}
    input_shapes: Mapping[str, Sequence[int | str | None]] = {}
    input_layout: Mapping[str, Sequence[int]] = {}
    """The second model's input is the original's, transposed so. Likewise for outputs."""
    output_layout: Mapping[str, Sequence[int]] = {}
    data: Sequence[Mapping[str, Array]] = ()
    """Real inputs for the original. Any that they leave out are made up."""
    rtol: float | None = None
    atol: float | None = None
    seed: int = 0


class Pairing:
    """Everything here is in the original's terms. An empty name stands for the only input or output."""

    def __init__(self, original: Document, candidate: Document, checks: Checks, *, is_own_work: bool) -> None:
        """Of graphfold's own work nothing is taken on trust, such as a dim that has become fixed."""
        self._name_of, self._is_own_work = original.dialect.tensor_name, is_own_work
        self.inputs, self.their_inputs = inputs_of(original.model.graph), inputs_of(candidate.model.graph)
        # Where no outputs are declared, the end nodes include those for training and saving.
        self._declares_outputs = original.format.declares_outputs
        chooser = original if self._declares_outputs or is_own_work else candidate
        self.outputs = list({self._name_of(name): None for name in chooser.model.graph.output_names if name})
        self.bound = self._arrays(checks.bind)
        for name, array in self.bound.items():  # So that it is known which branches run.
            self.inputs[name].hold(ArrayTensor(array))
        Inference(original.model.space).infer_graph(original.model.graph)
        graph = original.model.graph
        ends = zip(graph.output_names, graph.outputs, strict=True)
        self.always_empty = {self._name_of(name) for name, value in ends if name and value.size == 0}
        self.data = [self._arrays(feed) | self.bound for feed in checks.data]
        self._shapes, self._layouts = self._by_input(checks.input_shapes), self._by_input(checks.input_layout)
        self._undo = {self._name_of(n or self.outputs[0]): np.argsort(p) for n, p in checks.output_layout.items()}

    def slots(self) -> list[Slot]:
        slots = []
        for name, value in self.inputs.items():
            if value.dtype is None or value.dtype.kind == "handle":
                raise UnavailableError(f"input {name!r} is not a plain tensor, so no value can be made for it")
            slots.append(Slot(value, value.dtype))
            if (stated := self._stated_shape(name)) is not None:
                slots[-1].narrow(stated)
        return slots

    def runner(self, document: Document) -> Callable[[Feed], Results]:
        """Runs a second model as if it were the original. If it can't be loaded, every run fails."""
        graph = document.model.graph
        values = (value.name for node in graph.nodes for value in node.outputs)
        present = set(graph.output_names if self._declares_outputs else [*values, *graph.output_names])
        if missing := [name for name in self.outputs if name not in present]:
            return _failing(f"has no output {missing[0]!r}; if it was cut, give the same --outputs")
        try:
            session = sessions.start(document)
        except RunError as error:
            if isinstance(error, UnavailableError) and not self._is_own_work:
                raise
            return _failing(f"does not load: {error}")
        inputs = inputs_of(graph)

        def run(feed: Feed) -> Results:
            fed = {name: _transposed(array, self._layouts.get(name)) for name, array in feed.items() if name in inputs}
            try:
                results = session.run(fed, self.outputs)
            except UnavailableError:
                raise
            except RunError as error:
                raise RunError(f"fails: {error}") from error
            return {name: _transposed(result, self._undo.get(name)) for name, result in results.items()}

        return run

    def _stated_shape(self, name: str) -> Sequence[int | str | None] | None:
        if name in self._shapes:
            return self._shapes[name]  # type: ignore[no-any-return]
        theirs = self.their_inputs[name].shape if name in self.their_inputs else None
        if theirs is None or self._is_own_work or name in self._layouts:
            return None
        return [size if isinstance(size, int) else None for size in theirs]

    def _by_input(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        required = [name for name, value in self.inputs.items() if default_of(value) is None]
        only = required[0] if len(required) == 1 else ""
        named = {self._name_of(name or only): setting for name, setting in settings.items()}
        if strangers := [name for name in named if name not in self.inputs]:
            raise unknown_name("input", strangers[0], self.inputs)
        return named

    def _arrays(self, contents: Mapping[str, Any]) -> dict[str, Array]:
        arrays = {}
        for name, content in self._by_input(contents).items():
            value = self.inputs[name]
            try:
                array = np.asarray(content, None if value.dtype is None else value.dtype.numpy)
            except (ValueError, TypeError, OverflowError) as error:
                raise OptionError(f"the value for input {name!r} is not of its type, {value.dtype}") from error
            shape = value.static_shape
            arrays[name] = array if array.ndim or shape is None else np.full(shape, array, array.dtype)
        return arrays


def _failing(reason: str) -> Callable[[Feed], Results]:
    def run(feed: Feed) -> Results:
        raise RunError(reason)

    return run


def _transposed(array: Any, perm: Any) -> Any:
    return array if perm is None or np.ndim(array) != len(perm) else np.ascontiguousarray(np.transpose(array, perm))
