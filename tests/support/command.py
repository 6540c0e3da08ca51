"""The `graphfold` command, in this process or as a process of its own."""

import contextlib
import io
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from graphfold import cli

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "classifier.onnxtxt"
COMMAND = [sys.executable, "-m", "graphfold"]
_UNUSUAL = ("NO_COLOR", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def call(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        status = cli.main(list(map(str, arguments)))
    return Outcome(status, out.getvalue(), err.getvalue())


def refusal(*arguments):
    """The one line with which the command refuses these arguments."""
    status, out, err = call(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1), err
    assert "internal error" not in err
    return err


def start(command, *, env=None, **streams):
    """A process that imports graphfold from this checkout."""
    inherited = {name: value for name, value in os.environ.items() if name not in _UNUSUAL}
    environment = inherited | {"PYTHONPATH": str(ROOT / "src"), "TERM": "xterm"} | (env or {})
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.Popen(list(map(str, command)), env=environment, text=True, **streams)


def finish(process):
    out, err = process.communicate(timeout=120)
    return Outcome(process.returncode, out, err)


def saved(model, path):
    path.write_bytes(model.SerializeToString())
    return path
