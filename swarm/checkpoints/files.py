"""Reading a checkpoint's files, with errors that name the file and what is wrong with it."""

import json
import math
import mmap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from swarm.checkpoints.checkpoint import Tensor
from swarm.checkpoints.encodings import ENCODINGS, SUPPORTED_TYPES
from swarm.errors import ModelError
from swarm_kernels.formats.layout import Format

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

    def need(self, size: int) -> None:
        """Check that the file reaches this far."""
        if size > len(self.content):
            raise damaged(self.path, f"it has {len(self.content):,} bytes and its header calls for {size:,}")

    def tensor(self, stored: StoredTensor) -> Tensor:
        """A view of the map, with all but the last axis merged into rows."""
        name = quoted(stored.name)
        encoding = encoding_of(self.path, stored)
        *outer, columns = stored.shape or [1]
        rows = math.prod(outer)
        if not rows or not columns or columns % encoding.stored_columns:
            raise damaged(self.path, f"{name} has the impossible shape {quoted(stored.shape)}")
        size = rows * (columns // encoding.stored_columns) * encoding.stored_bytes
        self.need(stored.offset + size)
        data = np.frombuffer(self.content, np.uint8, size, stored.offset).reshape(rows, -1)
        return Tensor(stored.encoding, columns, data, f"{self.identity}:{stored.name}")


def encoding_of(source: Path | str, stored: StoredTensor) -> Format:
    if stored.encoding not in ENCODINGS:
        raise ModelError(
            f"{source} stores {quoted(stored.name)} as {quoted(stored.encoding.upper())}, which is not supported; "
            f"use a version of the model in one of {SUPPORTED_TYPES}"
        )
    return ENCODINGS[stored.encoding]


def map_file(path: Path) -> MappedFile:
    status = path.stat()
    if status.st_size == 0:
        raise damaged(path, "it is empty")
    with path.open("rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    _refuse_lfs_pointer(path, content)
    return MappedFile(path, content, f"{path.resolve()}:{status.st_size}:{status.st_mtime_ns}")


def read_json(path: Path) -> dict[str, Any]:
    content = path.read_bytes()
    _refuse_lfs_pointer(path, content)
    return parse_json(path, content)


def parse_json(path: Path, content: bytes) -> dict[str, Any]:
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
