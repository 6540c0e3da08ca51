"""What all formats share: a model that was read, and that can be written again under unique names."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple

from graphfold.formats import output
from graphfold.formats.format import Format
from graphfold.formats.output import Progress as Progress
from graphfold.ir.graph import Model, Node
from graphfold.ops.dialect import Dialect


class Request(NamedTuple):
    """What a reader must know beforehand."""

    outputs: Sequence[str] = ()
    """Tensors that take the place of the model's own outputs."""
    custom_ops: Mapping[tuple[str, str], type[Node]] = {}
    """Classes for ops that the dialect does not know, by domain and type."""
    signatures: Sequence[str] = ()
    """The entry points to keep, if not all."""
    target: Path | None = None
    """Where the result will go, which may decide what it can hold."""
    clears_devices: bool = False


class Document:
    format: Format
    model: Model
    dialect: Dialect
    origin: Path | None = None
    """The file that it was read from."""
    data_files: Sequence[Path] = ()
    """Other files that hold its weights."""
    afresh: Callable[[], Document]
    """Reads it again, as it was before any change."""

    @property
    def entries(self) -> Mapping[str, Document]:
        """Its entry points by name, each of which is optimized and verified by itself. Some names may share one."""
        return {"": self}

    @property
    def notes(self) -> Sequence[str]:
        """What the user should know about the result, beyond what rules have done."""
        return ()

    def written_names(self) -> Mapping[Node, Sequence[str]]:
        """What each node was called when the model was last written, followed by the names of its outputs."""
        raise NotImplementedError

    def sharing(self) -> AbstractContextManager[None]:
        """For as long as an entry point is optimized, its graph shows which weights others need as they are."""
        return nullcontext()

    def start_over(self, allowance: int) -> bool:
        """Asked once all entry points are optimized. If what came out calls for it, read them anew and say so."""
        return False

    def check_target(self, target: Path) -> None:
        """Refuse a place that the result can't or mustn't be written to."""
        output.check(target, spared=self.data_files)

    def save(self, target: Path, *, external_data: bool = False, on_progress: Progress | None = None) -> int:
        """Write the model, as text if the suffix says so, and return the size of its files."""
        raise NotImplementedError

    def to_bytes(self) -> bytes:
        """The model as one serialized message."""
        raise NotImplementedError

    def to_message[M](self, kind: type[M]) -> M:
        """The model as a new message of the caller's own class."""
        return kind.FromString(self.to_bytes())  # type: ignore[attr-defined,no-any-return]


class Namespace(set[str]):
    """The names that are taken."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        super().__init__(taken)
        self._suffixes: dict[str, int] = {}

    def claim(self, wish: str) -> str:
        """Take this name if it is free, and otherwise the next free one of `wish_1`, `wish_2`..."""
        name = wish
        while name in self:
            self._suffixes[wish] = suffix = self._suffixes.get(wish, 0) + 1
            name = f"{wish}_{suffix}"
        self.add(name)
        return name
