"""Runs models in one consumer, inside the consumers' own environment: consumer_server.py DRIVERS NAME

NAME is a function in the file DRIVERS. It imports its library and returns `run(path, feed, outputs)`, which gives
the outputs. Consumers crash, hang, print and leave files behind, so each model gets a fork and a folder of its own.
"""

import os
import pickle
import resource
import runpy
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

CPU_SECONDS = 20
IDLE_SECONDS = 300
MEMORY_BYTES = 8 << 30


def attempt(run, name, content, feed, outputs):
    signal.alarm(IDLE_SECONDS)
    for kind, limit in {"CPU": CPU_SECONDS, "DATA": MEMORY_BYTES, "CORE": 0}.items():
        resource.setrlimit(getattr(resource, f"RLIMIT_{kind}"), (limit, limit))
    Path(name).write_bytes(content)
    try:
        return list(run(Path(name), feed, outputs))
    except BaseException as error:  # A panic in Rust is no Exception.
        return " ".join(f"{type(error).__name__}: {error}".split())


def answer(run, job):
    """The outputs, or a line that says why there are none."""
    with tempfile.TemporaryDirectory() as folder:
        reply = Path(folder, "reply")
        if (child := os.fork()) == 0:
            try:
                os.chdir(folder)
                reply.write_bytes(pickle.dumps(attempt(run, *job)))
            finally:
                os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return reply.read_bytes() if reply.exists() else pickle.dumps(f"the process ended with status {status}")


def serve(drivers, name):
    jobs, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0), os.dup2(nowhere, 1)
    run = runpy.run_path(drivers)[name]()
    os.dup2(nowhere, 2)
    with suppress(EOFError):
        while True:
            replies.write(answer(run, pickle.load(jobs)))
            replies.flush()


if __name__ == "__main__":
    serve(*sys.argv[1:])
