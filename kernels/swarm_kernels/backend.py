"""What a kind of device must offer: memory for weights, and a recorder whose operations it can replay."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

PAGE_TOKENS = 32
ALIGNMENT = 32  # heads and matrices are padded with zeros to a multiple of this

Rows = TypeVar("Rows")  # a back end's handle on (rows of the step, width) activations
Weights = TypeVar("Weights")  # and on a matrix
Operand = TypeVar("Operand", contravariant=True)

Gather = Callable[[NDArray[Any]], int]
"""Given (devices, elements) partial sums with this device's filled in, fetches the others'.

Returns how many leading parts now add up to the total: all of them, or one if it summed them on the way.
"""


@dataclass(frozen=True)
class MatrixShape:
    format: str
    rows: int
    columns: int


@dataclass(frozen=True)
class Heads:
    """The attention heads of one layer on one device."""

    count: int
    kv_count: int
    group: int  # query heads for each KV head, in the whole model
    skipped: int  # query heads of the first KV head that lie on other devices
    size: int
    scale: float


@dataclass(frozen=True)
class Capacity:
    """What a program is recorded for. No step may exceed it."""

    rows: int
    output_rows: int
    pages: int
    context: int
    exact: bool  # float32 KV cache and partial sums, instead of 16 bits


@dataclass(frozen=True)
class Run:
    """Consecutive positions of one sequence."""

    start: int
    count: int
    pages: tuple[int, ...]  # the sequence's KV pages, up to its last position in this run


@dataclass(frozen=True)
class Batch:
    """A ragged step: the rows of its runs, end to end."""

    runs: tuple[Run, ...]
    inputs: NDArray[np.float32]  # (rows, width)
    output_rows: tuple[int, ...]


class Program(Protocol):
    def run(self, batch: Batch, gather: Gather, seconds: dict[str, float] | None = None) -> NDArray[np.float32]:
        """The result stays valid until the next run. Adds the time of each kind of operation to `seconds`, if given."""


class Recorder(Protocol[Rows, Operand]):
    """Nothing is computed while recording. Results live until the next `add_all_reduced`; its `x` lives for good."""

    def inputs(self) -> Rows: ...

    def keep_output_rows(self, x: Rows) -> Rows: ...

    def rms_norm(self, x: Rows, gain: NDArray[np.float32], epsilon: float) -> Rows: ...

    def linear(self, x: Rows, *matrices: Operand) -> list[Rows]: ...

    def rotate(self, x: Rows, frequencies: tuple[float, ...]) -> Rows:
        """RoPE on heads of 2 * len(frequencies), whose first half pairs with their second."""

    def attend(self, query: Rows, key: Rows, value: Rows, heads: Heads) -> Rows:
        """Stores the keys and values in this layer's pages, then attends causally to each row's own sequence."""

    def swiglu(self, gate: Rows, up: Rows) -> Rows: ...

    def add_all_reduced(self, x: Rows, partial: Rows) -> Rows: ...

    def finish(self, result: Rows) -> Program: ...


class Backend(Protocol[Rows, Weights]):
    def allocate(self, shapes: Sequence[MatrixShape]) -> list[Weights]: ...

    def place(self, matrix: Weights, row: int, column: int, packed: NDArray[np.uint8]) -> None:
        """Copies (panels, blocks, bytes) into the matrix, with their corner at this row and column."""

    def record(self, width: int, capacity: Capacity, rank: int, devices: int) -> Recorder[Rows, Weights]: ...

    def close(self) -> None: ...
