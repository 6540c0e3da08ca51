"""The process behind the `graphfold` command, set up for one short run."""

import atexit
import gc
import os
import signal
import sys
from typing import NoReturn

_ENDINGS = [ending for ending in signal.Signals if ending.name in ("SIGTERM", "SIGHUP", "SIGQUIT")]


def _interrupt(*_: object) -> NoReturn:
    """Unwind, so that half-written files are removed. A closing terminal signals twice, which must not stop that."""
    for ending in _ENDINGS:
        signal.signal(ending, signal.SIG_IGN)
    raise KeyboardInterrupt


def run() -> NoReturn:
    gc.disable()  # A graph is full of cycles that all stay alive, so collecting would only cost time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Starting BLAS threads takes longer than most runs.
    bytes(16 << 20)  # Once it has freed so large a block, glibc keeps smaller ones, and spares their page faults.
    for ending in _ENDINGS:
        if signal.getsignal(ending) is not signal.SIG_IGN:  # As nohup leaves it.
            signal.signal(ending, _interrupt)
    try:
        from graphfold.cli import main

        status = main(sys.argv[1:])
    except KeyboardInterrupt:
        print("graphfold: interrupted", file=sys.stderr, flush=True)
        status = 130
    atexit._run_exitfuncs()  # They remove temporary files and stop workers.
    os._exit(status)  # Everything is flushed, and freeing a large graph object by object is slow.


if __name__ == "__main__":
    run()
