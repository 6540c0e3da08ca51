"""A progress bar for work that takes more than a second."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from graphfold.report.text import is_terminal

DELAY_SECONDS = 1.0
_FRAME_SECONDS = 0.1


class Progress:
    """How far the work is. Noting it costs next to nothing, since the bar reads it from a thread of its own."""

    stage = ""
    steps: tuple[int, int | None] = 0, None

    def begin(self, stage: str) -> None:
        self.stage, self.steps = stage, (0, None)

    def update(self, done: int, total: int) -> None:
        self.steps = done, total


@contextmanager
def shown(stream: TextIO | None, *, enabled: bool) -> Iterator[Progress]:
    progress = Progress()
    if not enabled or not is_terminal(stream):
        yield progress
        return
    finished = threading.Event()
    painter = threading.Thread(target=_paint, args=(progress, stream, finished), daemon=True)
    painter.start()
    try:
        yield progress
    finally:
        finished.set()
        painter.join()


def _paint(progress: Progress, stream: TextIO, finished: threading.Event) -> None:
    if finished.wait(DELAY_SECONDS):
        return
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table

    def frame() -> Table:
        (done, total), row = progress.steps, Table.grid(padding=(0, 1))
        row.add_row(f"{progress.stage:10}", ProgressBar(total, done, width=40), f"{done / total:.0%}" if total else "")
        return row

    with Live(console=Console(file=stream), transient=True, auto_refresh=False, get_renderable=frame) as live:
        live.refresh()
        while not finished.wait(_FRAME_SECONDS):
            live.refresh()
