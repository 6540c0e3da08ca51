"""Where the bytes of a model stay while it is optimized."""

import mmap
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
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
    """An open file. It is read and not mapped, since mapped pages would count as the process's memory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("rb", buffering=0)
        self._lock = threading.Lock()
        self.size = os.fstat(self._file.fileno()).st_size
        weakref.finalize(self, self._file.close)

    def fileno(self) -> int:
        return self._file.fileno()

    def read(self, offset: int, length: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            data = self._file.read(length)
            while len(data) < length and (more := self._file.read(length - len(data))):  # One read stops at 2 GB.
                data += more
        if len(data) != length:
            raise ModelError(f"{self.path} was cut short while it was being read")
        return data

    @contextmanager
    def mapped(self) -> Iterator[Buffer]:
        """The whole file, for a scan that skips most of it."""
        with mmap.mmap(self.fileno(), 0, access=mmap.ACCESS_READ) as buffer:
            yield buffer


type Source = MemoryStore | FileStore
