"""Writes files so that, whenever the process stops, the old ones or the new ones are there whole.

Everything is first written under a hidden name and then renamed. So a target that is a link is
replaced, and the file that it led to stays as it is, which a model cache relies on.
"""

import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from graphfold.errors import GraphfoldError, OptionError
from graphfold.formats.payloads import Piece, chunks, length
from graphfold.formats.pouring import pour

type Progress = Callable[[int, int], None]
"""Called now and then with the bytes written so far and the bytes in all."""

_RESERVED_FROM = 1 << 20


def check(target: Path, spared: Iterable[Path] = ()) -> None:
    if os.path.isdir(target):
        raise OptionError(f"cannot write {target}: it is a folder")
    if not os.path.isdir(target.parent):
        raise OptionError(f"cannot write {target}: there is no folder {target.parent}")
    if is_among(target, spared):
        raise OptionError(f"cannot write {target}: it holds weights of the model that is being read")


def is_among(path: Path, others: Iterable[Path]) -> bool:
    return os.path.exists(path) and any(os.path.exists(other) and path.samefile(other) for other in others)


def is_stream(target: Path) -> bool:
    """A device or a pipe. /dev/stdout is one even while it leads to a file."""
    return os.path.exists(target) and (not os.path.isfile(target) or _is_descriptor(target))


def _is_descriptor(path: Path) -> bool:
    """Whether a name that exists leads to its file through one of a process's descriptors."""
    folder = path.parent.resolve()
    if folder.full_match("/proc/**/fd") or folder.full_match("/dev/fd"):
        return True
    return path.is_symlink() and _is_descriptor(folder / path.readlink())


def reason(error: OSError) -> str:
    return (error.strerror or str(error)).lower()


def write(
    target: Path, pieces: Iterable[Piece], on_progress: Progress | None = None, origin: Path | None = None
) -> None:
    pieces = list(pieces)
    check(target)
    with _Staging(target, length(pieces), on_progress, origin).open() as staging:
        if is_stream(target):
            if staging.replaces_original:
                raise OptionError(f"cannot write {target}: it is a descriptor of the model that is being read")
            with target.open("wb") as file:
                file.writelines(chunks(pieces))
        else:
            staging.rename_later(staging.stage(pieces, like=target), target)


def write_pair(
    target: Path,
    data_file: Path,
    model: Callable[[str], Sequence[Piece]],
    data: Sequence[Piece],
    on_progress: Progress | None = None,
    origin: Path | None = None,
) -> None:
    """Write a model and its data file. `model` gives the former's content for a name of the latter.

    Two files can't be renamed at once, and an old model must never be left beside new data. So if
    both exist, the model is first replaced by one that reads the new data under its hidden name.
    """
    check(target)
    check(data_file)
    if is_stream(target) or is_stream(data_file):
        raise OptionError(f"cannot write {target}: a model with external data needs ordinary files")
    final = model(data_file.name)
    with _Staging(target, length(final) + length(data), on_progress, origin).open() as staging:
        new_data = staging.stage(data, like=data_file if data_file.exists() else target)
        if target.exists() and data_file.exists():
            interim = staging.stage(model(new_data.name), like=target)
            staging.rename_later(interim, target, reads=new_data)
            new_data = staging.second_name(new_data)
        staging.rename_later(new_data, data_file)
        staging.rename_later(staging.stage(final, like=target), target)


class _Staging:
    """Hidden files beside a target, and the renames that put them in place once all are written."""

    def __init__(self, target: Path, total: int, on_progress: Progress | None, origin: Path | None) -> None:
        self.target, self.total, self.on_progress = target, total, on_progress
        self.replaces_original = origin is not None and is_among(target, [origin])
        """Then there is no other copy, so the new files must be on the disk before the old ones go."""
        self.written = 0
        self._files: list[Path] = []
        self._renames: list[tuple[Path, Path, Path | None]] = []

    @contextmanager
    def open(self) -> Iterator[_Staging]:
        try:
            yield self
            try:
                self._rename()
            except KeyboardInterrupt, SystemExit:
                self._rename()  # Going on is instant, and going back is not possible.
                raise
        except OSError as error:
            raise GraphfoldError(f"cannot write {self.target}: {reason(error)}") from error
        finally:
            self._clean_up()

    def stage(self, pieces: Sequence[Piece], *, like: Path) -> Path:
        """A hidden file with this content, and with the permissions of `like` if that exists."""
        path = self._new_name()
        with path.open("xb") as file:
            with suppress(OSError):  # It is never more open than `like`, but its owner must be able to fill it.
                path.chmod(stat.S_IMODE(like.stat().st_mode) | stat.S_IRUSR | stat.S_IWUSR)
            if sys.platform == "linux" and length(pieces) > _RESERVED_FROM:
                with suppress(OSError):  # It only makes writing faster.
                    os.posix_fallocate(file.fileno(), 0, length(pieces))
            pour(path, pieces, self._advance)
            with suppress(OSError):  # Some file systems have no permissions.
                path.chmod(stat.S_IMODE(like.stat().st_mode))
            if self.replaces_original:
                os.fsync(file.fileno())
        return path

    def _advance(self, count: int) -> None:
        self.written += count
        if self.on_progress is not None:
            self.on_progress(min(self.written, self.total), self.total)

    def second_name(self, path: Path) -> Path:
        twin = self._new_name()
        try:
            twin.hardlink_to(path)
        except OSError:  # Some file systems have no links.
            import shutil

            shutil.copy(path, twin)
        return twin

    def rename_later(self, path: Path, target: Path, *, reads: Path | None = None) -> None:
        """`reads` is a hidden file that must stay if a later rename fails."""
        self._renames.append((path, target, reads))

    def _new_name(self) -> Path:
        self._files.append(self.target.with_name(f".graphfold-{os.urandom(6).hex()}.tmp"))
        return self._files[-1]

    def _rename(self) -> None:
        for path, target, _ in self._renames:
            if path.exists():
                path.replace(target)

    def _clean_up(self) -> None:
        is_halfway = any(path.exists() for path, _, _ in self._renames)
        in_use = [reads for path, _, reads in self._renames if is_halfway and not path.exists()]
        for path in self._files:
            if path not in in_use:
                with suppress(OSError):
                    path.unlink()
