"""A model loaded into its format's own runtime, with that runtime's optimizations off."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from graphfold.formats.document import Document
from graphfold.ir.dtypes import Array
from graphfold.runtimes.availability import LIBRARIES

type Feed = Mapping[str, Array]
type Results = dict[str, Any]
"""By output: an array, or for ONNX's other types a list, a dict or None."""

RUN_SECONDS = 120
"""Made-up inputs can keep a loop going for ever."""
_MAX_REASON = 300
_CODES_AND_PLACES = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from .*? failed:|/\S+\.(?:cc|h):\d+ ")


class RunError(Exception):
    """The runtime refuses the model or the inputs."""


class UnavailableError(RunError):
    """Something that a check needs is not to be had: the runtime, an input, or an op that may be run."""


class EndlessError(RunError):
    """A run was stopped at its time limit."""


class Session:
    def run(self, feed: Feed, outputs: Sequence[str]) -> Results:
        raise NotImplementedError


def start(document: Document, *, is_original: bool = False, is_halved: bool = False) -> Session:
    """An original runs as the user gave it wherever that is possible, so no fault of graphfold's can hide.

    In one that `is_halved`, every float16 value must really be rounded, and overflow where it is too large.
    """
    try:
        module = import_module(f"{__package__}.{document.format.name}_session")
    except Exception as error:  # A build that does not fit its NumPy can raise anything.
        raise UnavailableError(LIBRARIES[document.format.runtime].lack(error)) from error
    session: Session = module.start(document, is_original=is_original, is_halved=is_halved)
    return session


@contextmanager
def refusals() -> Iterator[None]:
    """Runtimes raise many unrelated classes, with messages of many lines."""
    try:
        yield
    except Exception as error:
        cause = error.__context__ if hasattr(error.__context__, "error_code") else error  # TensorFlow wraps its own.
        text = " ".join(_CODES_AND_PLACES.sub("", getattr(cause, "message", None) or str(cause)).split())
        reason = text if len(text) <= _MAX_REASON else f"{text[: _MAX_REASON // 2]} ... {text[-_MAX_REASON // 2 :]}"
        if found := re.search(r"(\S+)\(-?\d+\) is not a registered function/op|Op type not registered '(.*?)'", text):
            raise UnavailableError(f"the runtime does not have the custom op {found[1] or found[2]}") from error
        raise RunError(reason) from error
