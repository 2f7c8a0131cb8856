"""Reading a checkpoint's files, with errors that name the file and what is wrong with it."""

import json
import math
import mmap
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swarm.checkpoints.changes import Watch
from swarm.checkpoints.checkpoint import Tensor
from swarm.checkpoints.encodings import ENCODINGS, SUPPORTED_TYPES, Encoding
from swarm.errors import ModelError

MAX_JSON_BYTES = 1 << 25
_MAX_JSON_VALUES = 1 << 21
_LFS_POINTER = b"version https://git-lfs"


@dataclass(frozen=True)
class StoredTensor:
    """What a file's header claims about a tensor."""

    name: str
    encoding: str
    shape: Sequence[int]  # outermost first
    offset: int  # from the start of the file


@dataclass(frozen=True)
class MappedFile:
    path: Path
    content: mmap.mmap
    identity: str
    check_unchanged: Callable[[], None]

    def need(self, size: int) -> None:
        """Check that the file reaches this far."""
        if size > len(self.content):
            raise damaged(self.path, f"it has {len(self.content):,} bytes and its header calls for {size:,}")

    def tensor(self, stored: StoredTensor) -> Tensor:
        """A view of the map, with all but the last axis merged into rows."""
        name = quoted(stored.name)
        encoding = _encoding_of(self.path, stored)
        *outer, columns = stored.shape or [1]
        rows = math.prod(outer)
        if not rows or not columns or columns % encoding.stored_columns:
            raise damaged(self.path, f"{name} has the impossible shape {quoted(stored.shape)}")
        data = self.rows_at(stored.offset, rows, columns // encoding.stored_columns * encoding.stored_bytes)
        identity = f"{self.identity}:{stored.name}"
        return Tensor(stored.encoding, columns, data, identity, check_unchanged=self.check_unchanged)

    def rows_at(self, offset: int, rows: int, row_bytes: int) -> NDArray[np.uint8]:
        self.need(offset + rows * row_bytes)
        return np.frombuffer(self.content, np.uint8, rows * row_bytes, offset).reshape(rows, -1)


def _encoding_of(source: Path, stored: StoredTensor) -> Encoding:
    if stored.encoding not in ENCODINGS:
        raise ModelError(
            f"{source} stores {quoted(stored.name)} as {quoted(stored.encoding.upper())}, which is not supported; "
            f"use a version of the model in one of {SUPPORTED_TYPES}"
        )
    return ENCODINGS[stored.encoding]


def map_file(path: Path) -> MappedFile:
    """The map outlives a file that is deleted or replaced, but shows what is written into the file itself."""
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size == 0:
            raise damaged(path, "it is empty")
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        watch = Watch(path, file.fileno(), content)
    _refuse_lfs_pointer(path, content)
    return MappedFile(path, content, watch.identity, watch.check)


def read_small(path: Path, most_bytes: int = MAX_JSON_BYTES) -> bytes:
    if path.exists() and not path.is_file():  # a device or a pipe need never end
        raise damaged(path, "it is not a plain file")
    check_size(path, path.stat().st_size, most_bytes)
    content = path.read_bytes()
    _refuse_lfs_pointer(path, content)
    return content


def check_size(source: object, size_bytes: int, most_bytes: int = MAX_JSON_BYTES) -> None:
    if size_bytes > most_bytes:
        raise ModelError(f"{source} has {size_bytes:,} bytes and the limit is {most_bytes:,}; use another copy of it")


def read_json(path: Path) -> dict[str, Any]:
    return parse_json(path, read_small(path))


def parse_json(path: Path, content: bytes) -> dict[str, Any]:
    if sum(map(content.count, b",[{")) > _MAX_JSON_VALUES:
        raise damaged(path, f"its JSON has more than {_MAX_JSON_VALUES:,} values")
    try:
        value = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise damaged(path, f"its JSON is broken ({error})") from error
    if not isinstance(value, dict):
        raise damaged(path, "its JSON is not an object")
    return value


@contextmanager
def readable(source: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ModelError(
            f"Cannot read {error.filename or source}: {error.strerror}; check the path and its permissions"
        ) from error


def damaged(path: Path, cause: str) -> ModelError:
    target = path.resolve() if path.is_symlink() else "it"  # the hub cache would only link to the same bytes again
    return ModelError(f"{path} is damaged or cut short: {cause}; delete {target} and download it again")


def quoted(value: object) -> str:
    """A value from a file, made safe for a one-line message."""
    return " ".join(repr(value).split())[:100]


def _refuse_lfs_pointer(path: Path, content: bytes | mmap.mmap) -> None:
    if content[: len(_LFS_POINTER)] == _LFS_POINTER:
        raise ModelError(f"{path} is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository")
