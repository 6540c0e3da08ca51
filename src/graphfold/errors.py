"""The errors that graphfold reports to its users."""

from collections.abc import Iterable


class GraphfoldError(Exception):
    """The work could not be done; the message says why in one line."""


class ModelError(GraphfoldError):
    """The input is not a valid model, or is past a stated limit."""


class OptionError(GraphfoldError):
    """An option is malformed or does not fit the model."""


class RuleCycleError(GraphfoldError):
    """Rules keep undoing each other's work."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> OptionError:
    """The error for a name that the user gave, with the nearest real one."""
    import difflib

    nearest = difflib.get_close_matches(name, list(known), n=1, cutoff=0.4)
    return OptionError(f"there is no {kind} {name!r}" + (f"; did you mean {nearest[0]!r}?" if nearest else ""))
