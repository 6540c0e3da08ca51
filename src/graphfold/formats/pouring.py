"""Fills a file from two threads, so that weights are read and computed while others are written."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from graphfold.formats.payloads import Piece, chunks, length
from graphfold.ir.tensor import PIECE_BYTES

_STRETCH_BYTES = 4 * PIECE_BYTES


def pour(path: Path, pieces: Sequence[Piece], on_written: Callable[[int], None]) -> None:
    """Write the pieces into a file that exists. `on_written` hears of each part's size, from either thread."""
    stretches, failures = iter(list(_stretches(pieces))), list[BaseException]()

    def work() -> None:
        try:
            with path.open("r+b", buffering=PIECE_BYTES) as file:
                for offset, stretch in stretches:
                    file.seek(offset)
                    for chunk in chunks(stretch):
                        if failures:
                            return
                        on_written(file.write(chunk))
        except BaseException as failure:
            failures.append(failure)

    second = threading.Thread(target=work, daemon=True)
    second.start()
    work()
    second.join()
    if failures:
        raise failures[0]


def _stretches(pieces: Iterable[Piece]) -> Iterator[tuple[int, list[Piece]]]:
    """Runs of pieces that are long enough for large writes, each with its place in the file."""
    start = stop = 0
    stretch: list[Piece] = []
    for piece in pieces:
        stretch.append(piece)
        stop += length([piece])
        if stop - start >= _STRETCH_BYTES:
            yield start, stretch
            start, stretch = stop, []
    yield start, stretch
