"""The errors that graphfold reports to its users."""

from collections.abc import Iterable
from itertools import pairwise

_FEW_NAMES = 8
_SHORT_LIST = 500


class GraphfoldError(Exception):
    """The work could not be done; the message says why in one line."""


class ModelError(GraphfoldError):
    """The input is not a valid model, or is past a stated limit."""


class OptionError(GraphfoldError):
    """An option is malformed or does not fit the model."""


class RuleCycleError(GraphfoldError):
    """Rules keep undoing each other's work."""


class VerificationError(GraphfoldError):
    """The result was not shown to be the same as the original, so it was not written."""

    def __init__(self, message: str, *, is_different: bool = False) -> None:
        super().__init__(message)
        self.is_different = is_different
        """False if the two could not be checked."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> OptionError:
    """The error for a name that the user gave, with the nearest real one."""
    import difflib

    names = list(dict.fromkeys(map(str, known)))
    nearest = [other for other in names if other.lower() == name.lower()]
    nearest = nearest or difflib.get_close_matches(name, _most_alike(name, names), n=1, cutoff=0.55)
    nearest = nearest or sorted((other for other in names if len(name) > 2 and name in other), key=len)
    advice = f"; did you mean {nearest[0]!r}?" if nearest else ""
    if not nearest and 0 < len(names) <= _FEW_NAMES:
        advice = f"; there is only {', '.join(map(repr, names))}"
    return OptionError(f"there is no {kind} {name!r}{advice}")


def _most_alike(name: str, names: list[str]) -> list[str]:
    """A short list by shared pairs of letters, since difflib takes many seconds over a large graph's names."""
    pairs = set(pairwise(name))
    return sorted(names, key=lambda other: len(pairs.symmetric_difference(pairwise(other))))[:_SHORT_LIST]
