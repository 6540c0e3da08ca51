"""How verification allows for a change that the user has asked for."""

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING

from graphfold.ir.dtypes import Array
from graphfold.runtimes.sessions import Feed as Feed
from graphfold.runtimes.sessions import Results as Results

if TYPE_CHECKING:
    from graphfold.runtimes.inputs import Slot

type Run = Callable[[Feed], Results]


class Adapter:
    """Feeds and results have the original's names throughout. As it stands, it allows for nothing."""

    bound: Mapping[str, Array] = {}
    """Inputs that only the original has, with their values."""
    reshaped: Collection[str | None] = ()
    """Inputs whose shape in the second model is no guide to what the original is fed."""
    new_names: Mapping[str, str] = {}
    """What the second model calls an input or output."""

    def restrict(self, slot: Slot) -> None:
        """Say what is made up for an input."""

    def as_asked(self, original: Run) -> Run:
        """For a change in what is computed: the same, done with the original and NumPy."""
        return original

    def as_before(self, candidate: Run) -> Run:
        """For a change of form: the second model behind the interface that it had before."""
        return candidate
