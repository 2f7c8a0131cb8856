"""What a weight format is.

A matrix is stored as (panels, blocks, bytes). A panel is 16 rows, interleaved so that each vector lane is one output
and no horizontal sum is needed. A block is a run of columns. The layout is the same on every CPU.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from swarm_kernels.vector import LANES, Pointer, Value

LAYOUT_VERSION = 4  # raise it whenever the packed bytes of a given tensor change: it keys the workers' caches
PANEL_ROWS = LANES
BLOCK_COLUMNS = 32  # activations share a scale over this many columns, and every format's block is a multiple of it
STEP_WORDS = BLOCK_COLUMNS // 4

Bytes = NDArray[np.uint8]


class Instructions(Protocol):
    """What unpacking asks of a CPU."""

    def read(self, source: Pointer) -> Value: ...

    def look_up(self, table: Sequence[int], codes: Value) -> Value: ...

    def bias(self, format: "IntegerFormat") -> int: ...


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


class Scales(NamedTuple):
    """Of a group of columns. Its weights are scale * (code - zero), or scale * code + minimum."""

    scale: Value
    minimum: Value | None = None


StepScales = Callable[[Value], list[Scales]]  # from a step of a block, to the scales of its groups


class IntegerFormat(Format):
    """Kernels walk a block in steps of 32 columns, however wide it is."""

    largest_code: int
    signed: bool = False
    zero: int | None  # None if the groups have minimums
    group_columns: int = BLOCK_COLUMNS

    @property
    def block_steps(self) -> int:
        return self.block_columns // BLOCK_COLUMNS

    @property
    def terms(self) -> int:
        """Of a group's `Scales`."""
        return 2 if self.zero is None else 1

    @property
    def step_groups(self) -> int:
        return BLOCK_COLUMNS // self.group_columns

    @abstractmethod
    def unpack_codes(self, block: Pointer, step: Value, cpu: Instructions) -> Iterator[Value]:
        """A step's eight words: each four columns of the 16 rows, as bytes with the CPU's bias."""

    @abstractmethod
    def unpack_scales(self, block: Pointer, cpu: Instructions) -> StepScales:
        """Emits what the block's steps have in common."""


def interleave(field: Bytes, item_bytes: int) -> Bytes:
    """(rows, blocks, n * item_bytes) -> (panels, blocks, n * 16 * item_bytes): each item beside its panel's others."""
    items = field.view(f"u{item_bytes}").reshape(len(field) // PANEL_ROWS, PANEL_ROWS, field.shape[1], -1)
    return np.ascontiguousarray(items.transpose(0, 2, 3, 1)).view(np.uint8).reshape(len(items), field.shape[1], -1)
