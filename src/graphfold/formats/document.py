"""What all formats share: a model that was read, and that can be written again under unique names."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from graphfold.formats.format import Format
from graphfold.ir.graph import Model, Node
from graphfold.ops.dialect import Dialect

type Progress = Callable[[int, int], None]
"""Called now and then with the bytes written so far and the bytes in all."""


class Request(NamedTuple):
    """What a reader must know beforehand."""

    outputs: Sequence[str] = ()
    """Tensors that take the place of the model's own outputs."""
    custom_ops: Mapping[tuple[str, str], type[Node]] = {}
    """Classes for ops that the dialect does not know, by domain and type."""


class Document:
    format: Format
    model: Model
    dialect: Dialect
    origin: Path | None = None
    """The file that it was read from."""
    data_files: Sequence[Path] = ()
    """Other files that hold its weights."""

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
