"""What a kind of device must offer: memory for weights, and a recorder whose operations it can replay."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

PAGE_TOKENS = 32
ALIGNMENT = 32  # heads and matrices are padded with zeros to a multiple of this
LARGEST_HEAD = MOST_EXPERTS = 1024  # kernels keep these on the stack
ACTIVATIONS = "silu", "gelu"  # GELU by its tanh formula
_USUAL_SEQUENCE_TOKENS = 8192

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
    window: int = 0  # 0, or the capacity's


@dataclass(frozen=True)
class Routing:
    """A row goes to the experts that score highest, and weighs them by the softmax of the scores."""

    experts: int
    chosen: int
    normalized: bool = True  # the softmax is over the chosen experts alone


@dataclass(frozen=True)
class Capacity:
    """What a program is recorded for. No step may exceed it."""

    rows: int
    output_rows: int
    pages: int
    context: int
    exact: bool  # float32 KV cache and partial sums, instead of 16 bits
    window: int = 0  # of the model. Layers with a window have a KV cache of their own

    @property
    def window_pages(self) -> int:
        """A step's rows, and a window for each sequence of a usual length that `pages` can hold."""
        sequences = -(-self.pages // pages_for(min(self.context, _USUAL_SEQUENCE_TOKENS)))
        return min(self.pages, pages_for(self.rows) + sequences * (pages_for(self.window) + 1)) if self.window else 0


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE_TOKENS)


def seen_pages(start: int, end: int, window: int) -> range:
    """Which of its sequence's pages the positions from `start` to `end` attend to."""
    return range(max(0, start + 1 - window) // PAGE_TOKENS if window else 0, pages_for(end))


@dataclass(frozen=True)
class Run:
    """Consecutive positions of one sequence."""

    start: int
    count: int
    pages: tuple[int, ...]  # the sequence's KV pages, up to its last position in this run
    window_pages: tuple[int, ...] = ()  # its `seen_pages` in the cache of the layers with a window

    @property
    def end(self) -> int:
        return self.start + self.count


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
    """Nothing is computed while recording. An operation may overwrite its first operand.

    Results live until the next `add`, whose `x` lives for good.
    """

    def inputs(self) -> Rows: ...

    def keep_output_rows(self, x: Rows) -> Rows: ...

    def rms_norm(self, x: Rows, gain: NDArray[np.float32], epsilon: float, size: int | None = None) -> Rows:
        """Of each row or, given their `size` without padding, of each of its heads."""

    def linear(self, x: Rows, *matrices: Operand) -> list[Rows]:
        """For rows that were dispatched, a matrix is all the experts' one below the other, and a row meets its own."""

    def add_bias(self, x: Rows, bias: NDArray[np.float32]) -> Rows: ...

    def scale(self, x: Rows, factor: float) -> Rows: ...

    def rotate(self, x: Rows, frequencies: tuple[float, ...], gain: float = 1.0) -> Rows:
        """RoPE on heads of 2 * len(frequencies), whose first half pairs with their second.

        `gain` multiplies the pairs that turn. Those whose frequency is 0 stay as they are.
        """

    def attend(self, query: Rows, key: Rows, value: Rows, heads: Heads) -> Rows:
        """Stores the keys and values in this layer's pages, then attends causally to each row's own sequence."""

    def gated(self, gate: Rows, up: Rows, activation: str) -> Rows:
        """activation(gate) * up"""

    def dispatch(self, x: Rows, scores: Rows, routing: Routing) -> Rows:
        """A copy of each row for each expert that it chooses."""

    def combine(self, copies: Rows) -> Rows:
        """For each row that was dispatched, the weighted sum of what became of its copies."""

    def all_reduce(self, partial: Rows) -> Rows: ...

    def add(self, x: Rows, y: Rows) -> Rows: ...

    def finish(self, result: Rows) -> Program: ...


class Backend(Protocol[Rows, Weights]):
    def allocate(self, shapes: Sequence[MatrixShape]) -> list[Weights]: ...

    def place(self, matrix: Weights, row: int, column: int, packed: NDArray[np.uint8]) -> None:
        """Copies (panels, blocks, bytes) into the matrix, with their corner at this row and column."""

    def record(self, width: int, capacity: Capacity, rank: int, devices: int) -> Recorder[Rows, Weights]: ...

    def close(self) -> None: ...
