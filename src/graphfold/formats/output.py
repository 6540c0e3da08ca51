"""Writes files so that they appear whole or not at all."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from graphfold.errors import ModelError
from graphfold.formats.payloads import Piece
from graphfold.formats.stores import FileStore
from graphfold.ir.tensor import StoredTensor


@contextmanager
def staged(target: Path, pieces: Iterable[Piece]) -> Iterator[Path]:
    """A hidden file beside `target` with this content. It goes unless the block renames it."""
    path = target.with_name(f".graphfold-{os.urandom(6).hex()}.tmp")
    try:
        with path.open("xb") as file:
            for piece in pieces:
                _append(file, piece)
        yield path
    finally:
        path.unlink(missing_ok=True)


def write(target: Path, pieces: Iterable[Piece]) -> None:
    with staged(target, pieces) as path:
        path.replace(target)


def _append(file: BinaryIO, piece: Piece) -> None:
    if isinstance(piece, bytes):
        file.write(piece)
    elif sys.platform == "linux" and isinstance(piece, StoredTensor) and isinstance(piece.store, FileStore):
        file.flush()
        at, stop = piece.offset, piece.offset + piece.nbytes
        while at < stop:
            sent = os.sendfile(file.fileno(), piece.store.fileno(), at, stop - at)
            if not sent:
                raise ModelError(f"{piece.store.path} was cut short while it was being read")
            at += sent
    else:
        file.writelines(piece.chunks())
