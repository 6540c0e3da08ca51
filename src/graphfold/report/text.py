"""Words, numbers and tables as a terminal shows them."""

import os
from collections.abc import Sequence
from typing import TextIO

_CODES = {"bold": 1, "dim": 2, "green": 32, "yellow": 33, "cyan": 36}


class Style:
    """Emphasis for a terminal, and none for a pipe or under NO_COLOR."""

    def __init__(self, stream: TextIO | None = None) -> None:
        self.enabled = is_terminal(stream) and not os.environ.get("NO_COLOR")

    def __call__(self, look: str, text: str) -> str:
        return f"\x1b[{_CODES[look]}m{text}\x1b[0m" if self.enabled else text


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def printable(text: str) -> str:
    """Text from a model, with whatever could move the cursor or turn the writing direction spelt out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def size(nbytes: float | None) -> str:
    return "?" if nbytes is None else amount(nbytes, "B")


def amount(number: float, unit: str = "") -> str:
    for prefix, scale in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= scale * 0.9995:
            return f"{number / scale:.3g} {prefix}{unit}"
    return f"{number:.0f} {unit}".rstrip()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def percent_change(before: float, after: float) -> str:
    if not before or before == after:
        return ""
    percent = (after - before) / before * 100
    is_near_a_limit = abs(percent) < 1 or -100 < percent < -99
    return "" if abs(percent) < 0.05 else f"{max(percent, -99.9) if after else -100:+.{int(is_near_a_limit)}f}%"


def listed(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def table(rows: Sequence[Sequence[str]], alignments: str) -> list[str]:
    """Indented lines, with each column aligned by its `<` or `>`."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [min(60, max(map(len, column))) for column in zip(*cells, strict=True)]
    layouts = [f"{alignment}{width}" for alignment, width in zip(alignments, widths, strict=False)]
    return [("  " + "  ".join(map(format, row, layouts))).rstrip() for row in cells]
