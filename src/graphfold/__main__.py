"""The process behind the `graphfold` command, set up for one short run."""

import atexit
import gc
import os
import signal
import sys
from typing import NoReturn


def run() -> NoReturn:
    gc.disable()  # A graph is full of cycles that all stay alive, so collecting would only cost time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Starting BLAS threads takes longer than most runs.
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that a half-written file is removed.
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
