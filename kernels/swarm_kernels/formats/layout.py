"""What a weight format is.

A matrix is stored as (panels, blocks, bytes). A panel is 16 rows, interleaved so that each vector lane is one output
and no horizontal sum is needed. A block is a run of columns. The layout is the same on every CPU.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from swarm_kernels.vector import LANES, Pointer, Value

LAYOUT_VERSION = 3  # raise it whenever the packed bytes of a given tensor change: it keys the workers' caches
PANEL_ROWS = LANES
BLOCK_COLUMNS = 32  # activations share a scale over this many columns, and every format's block is a multiple of it

Bytes = NDArray[np.uint8]


class Instructions(Protocol):
    """What unpacking asks of a CPU."""

    def read(self, source: Pointer) -> Value: ...

    def look_up(self, table: Sequence[int], codes: Value) -> Value: ...


class Format(ABC):
    name: str
    block_columns: int = BLOCK_COLUMNS
    block_bytes: int  # of one block of a panel
    stored_columns: int = BLOCK_COLUMNS  # of one block of a row in a model file
    stored_bytes: int

    def shape(self, rows: int, columns: int) -> tuple[int, int, int]:
        return -(-rows // PANEL_ROWS), -(-columns // self.block_columns), self.block_bytes

    @abstractmethod
    def decode(self, stored: Bytes) -> NDArray[np.float32]:
        """(blocks, stored_bytes) -> (blocks, stored_columns)"""

    @abstractmethod
    def pack(self, stored: Bytes) -> Bytes:
        """(rows, stored blocks, stored_bytes) -> (panels, blocks, block_bytes), for whole panels."""

    def __repr__(self) -> str:
        return self.name


class Codes(NamedTuple):
    """Columns 4 * word to 4 * word + 3 of a step: four bytes for each of the 16 rows."""

    word: int
    codes: Value


class Scales(NamedTuple):
    """Ends a group of columns. Its weights are scale * (code - zero), or scale * code + minimum."""

    scale: Value
    minimum: Value | None = None


class IntegerFormat(Format):
    """Kernels walk it in steps of 32 columns, however wide its blocks are."""

    largest_code: int
    signed: bool = False
    zero: int | None  # None if the groups have minimums
    group_columns: int = BLOCK_COLUMNS

    @property
    def block_steps(self) -> int:
        return self.block_columns // BLOCK_COLUMNS

    @abstractmethod
    def unpack(self, matrix: Pointer, step: Value, cpu: Instructions) -> Iterator[Codes | Scales]:
        """Emits the code that reads one step, a group at a time. Steps count on from panel to panel."""


def interleave(field: Bytes, item_bytes: int) -> Bytes:
    """(rows, blocks, n * item_bytes) -> (panels, blocks, n * 16 * item_bytes): each item beside its panel's others."""
    items = field.view(f"u{item_bytes}").reshape(len(field) // PANEL_ROWS, PANEL_ROWS, field.shape[1], -1)
    return np.ascontiguousarray(items.transpose(0, 2, 3, 1)).view(np.uint8).reshape(len(items), field.shape[1], -1)
