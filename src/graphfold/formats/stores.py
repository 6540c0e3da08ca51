"""Where the bytes of a model stay while it is optimized."""

import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path

from graphfold.errors import ModelError

type Buffer = bytes | mmap.mmap


class MemoryStore:
    def __init__(self, data: bytes) -> None:
        self.size = len(data)
        self._data = data

    def read(self, offset: int, length: int) -> memoryview:
        return memoryview(self._data)[offset : offset + length]

    @contextmanager
    def mapped(self) -> Iterator[Buffer]:
        yield self._data


class FileStore:
    """A file that is open only while it is read, so a model may have any number, and nothing needs closing.

    It is read and not mapped, since mapped pages would count as the process's memory.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._absolute = str(path.absolute())
        with FileIO(self._absolute) as file:
            self._version = _version(file)
        self.size = self._version[0]

    def read(self, offset: int, length: int) -> bytes:
        with self._open() as file:
            file.seek(offset)
            data = file.read(length)
            while len(data) < length and (more := file.read(length - len(data))):  # One read stops at 2 GB.
                data += more
            self._require_unchanged(file)
        if len(data) != length:
            raise ModelError(f"{self.path} was cut short while it was being read")
        return data

    @contextmanager
    def mapped(self) -> Iterator[Buffer]:
        """The whole file, for a scan that skips most of it."""
        with self._open() as file:
            self._require_unchanged(file)
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as buffer:
                yield buffer
            self._require_unchanged(file)

    def _open(self) -> FileIO:
        try:
            return FileIO(self._absolute)
        except OSError as error:
            raise ModelError(f"{self.path} can no longer be read: {str(error.strerror).lower()}") from error

    def _require_unchanged(self, file: FileIO) -> None:
        if _version(file) != self._version:
            raise ModelError(f"{self.path} was changed while it was being read")


def _version(file: FileIO) -> tuple[int, ...]:
    """A program that writes a file can set the time of modification back, but not that of the last change."""
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


type Source = MemoryStore | FileStore
