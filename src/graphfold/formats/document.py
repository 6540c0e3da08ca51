"""What every format offers: a model that was read, and that can be written again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from graphfold.ir.graph import Model, Node
from graphfold.ops.dialect import Dialect


class Request(NamedTuple):
    """What a reader must know beforehand."""

    outputs: Sequence[str] = ()
    """Tensors that take the place of the model's own outputs."""
    custom_ops: Mapping[tuple[str, str], type[Node]] = {}
    """Classes for ops that the dialect does not know, by domain and type."""


class Document:
    model: Model
    dialect: Dialect

    def save(self, target: Path, *, external_data: bool = False) -> int:
        """Write the model, as text if the suffix says so, and return the size of its files."""
        raise NotImplementedError

    def to_bytes(self) -> bytes:
        """The model as one serialized message."""
        raise NotImplementedError
