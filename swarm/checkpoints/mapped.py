"""A file of weights in a memory map, and its tensors as views of that."""

import math
import mmap
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from swarm.checkpoints.changes import Watch
from swarm.checkpoints.checkpoint import Tensor
from swarm.checkpoints.encodings import ENCODINGS, SUPPORTED_TYPES, Encoding
from swarm.checkpoints.files import damaged, quoted, refuse_lfs_pointer
from swarm.errors import ModelError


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
    refuse_lfs_pointer(path, content)
    return MappedFile(path, content, watch.identity, watch.check)
