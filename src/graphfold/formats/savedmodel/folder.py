"""The folder of a SavedModel: finding its files, and putting a new one in place whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from graphfold.errors import GraphfoldError, ModelError, OptionError
from graphfold.formats import output
from graphfold.formats.companions import companion

GRAPH_FILES = ("saved_model.pb", "saved_model.pbtxt")
_COPIED = ("assets", "assets.extra")
_MEMBERS = {*GRAPH_FILES, *_COPIED, "variables", "debug", "fingerprint.pb", "keras_metadata.pb", ".DS_Store"}


def graph_file(path: Path) -> Path:
    """From itself, its folder, or a serving folder with one numbered version."""
    if not path.is_dir():
        return path
    versions = [folder for folder in path.iterdir() if folder.name.isdecimal() and _graph_files(folder)]
    if not _graph_files(path) and len(versions) > 1:
        numbers = sorted((folder.name for folder in versions), key=int)
        raise ModelError(f"it holds the versions {', '.join(numbers)}; name one, as in {path / numbers[-1]}")
    for file in _graph_files(path) or [file for folder in versions for file in _graph_files(folder)]:
        return file
    raise ModelError(f"it has no {GRAPH_FILES[0]}; a SavedModel that is split into chunks is not supported")


def _graph_files(folder: Path) -> list[Path]:
    return [folder / name for name in GRAPH_FILES if os.path.isfile(folder / name)]


def member(graph: Path, name: str) -> Path:
    return companion(graph, name, f"it needs {name!r}")


def assets(graph: Path) -> dict[str, Path]:
    """Every file of the asset folders, since an op may be given the name of a folder, or find a file by itself."""
    found = {}
    for top in (graph.parent / name for name in _COPIED):
        for folder, _, files in top.walk(on_error=_unless_absent, follow_symlinks=False):
            for path in sorted(folder / file for file in files):
                name = path.relative_to(graph.parent).as_posix()
                if path.is_dir():
                    raise ModelError(f"{name!r} is a link to a folder; put the files themselves there")
                found[name] = member(graph, name)
    return found


def _unless_absent(error: OSError) -> None:
    if not isinstance(error, (FileNotFoundError, NotADirectoryError)):
        raise error


def named_by(target: Path) -> Path:
    """As with IN, the graph's file stands for its folder."""
    return target.parent if target.name in GRAPH_FILES else target


def check_outside(target: Path, source: Path) -> None:
    """Neither by its own name nor by where a link of that name leads."""
    place = Path(os.path.abspath(target))
    real, original = Path(os.path.realpath(place)), source.resolve()
    if real.is_relative_to(original) or Path(os.path.realpath(place.parent)).is_relative_to(original):
        raise OptionError(f"cannot write {target}: the result is only for serving, so it must not go into {source}")
    if original.is_relative_to(real):
        raise OptionError(f"cannot write {target}: it holds the model that is being read")


def check_replaceable(target: Path) -> None:
    if not os.path.isdir(os.path.dirname(os.path.abspath(target))):
        raise OptionError(f"cannot write {target}: there is no folder {target.parent}")
    if not os.path.exists(target):
        return
    if not target.is_dir() or (any(target.iterdir()) and not _graph_files(target)):
        raise OptionError(f"cannot write {target}: it exists and is not a SavedModel")
    if strangers := sorted({path.name for path in target.iterdir()} - _MEMBERS):
        raise OptionError(f"cannot write {target}: {strangers[0]!r} is no part of a SavedModel, and would be lost")


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A hidden folder, which takes the target's place if the block ends well."""
    place = Path(os.path.abspath(target))
    staging = place.with_name(f".graphfold-{os.urandom(6).hex()}.tmp")
    new, old = staging / "new", staging / "old"
    try:
        new.mkdir(parents=True)
        yield new
        if os.path.isdir(place):
            shutil.copymode(place, new)
        if os.path.lexists(place):
            place.rename(old)
        new.rename(place)
    except OSError as error:
        raise GraphfoldError(f"cannot write {target}: {output.reason(error)}") from error
    finally:
        if os.path.lexists(old) and not os.path.lexists(place):
            old.rename(place)
        shutil.rmtree(staging, ignore_errors=True)
