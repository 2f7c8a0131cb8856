"""What a kind of device must offer: memory for weights, and a recorder whose operations it can replay."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

PAGE_TOKENS = 32
ALIGNMENT = 32  # heads and matrices are padded with zeros to a multiple of this
LARGEST_HEAD = MOST_EXPERTS = 1024  # kernels keep these on the stack
MOST_TAPS = 8  # of a delta net's convolution
UNSETTLED_ROWS = 12  # the latest rows of a recurrent state, which can still be taken back
KEY_EPSILON = 1e-6
ACTIVATIONS = "silu", "gelu", "sigmoid", "clamped"  # see Recorder.gated
_USUAL_SEQUENCE_TOKENS = 8192
_TOKENS_A_STATE, _MOST_STATES = 2048, 64

Rows = TypeVar("Rows")  # a back end's handle on (rows of the step, width) activations
Weights = TypeVar("Weights")  # and on a matrix
Operand = TypeVar("Operand", contravariant=True)


class Silent(NamedTuple):
    """The ranks that have only zeros to add."""

    now: tuple[int, ...] = ()
    next: tuple[int, ...] = ()  # to the all-reduce after this one, if that is sure to come in the same step


Gather = Callable[[NDArray[Any], Silent], int]
"""Given (devices, elements) partial sums with this device's filled in, fetches the others'.

Returns how many leading parts now add up to the total: all of them, or one if it summed them on the way.
"""

Running = Generator[tuple[NDArray[Any], Silent], int, NDArray[np.float32]]
"""A step that pauses at each all-reduce. It yields what a `Gather` takes, and must be sent what that returns."""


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
class DeltaWeights:
    """The numbers of a delta net's heads on one device."""

    filters: tuple[NDArray[np.float32], ...]  # for queries, keys and values: (their width, taps), the latest tap last
    rates: NDArray[np.float32]  # for each head; negative
    columns: tuple[int, ...]  # for each head: which column of `decay` and of `write` is its own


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
    recurrent: bool = False  # the model has delta-net layers
    step_rows: int = 0  # if the program runs only a part of each step: the rows of the whole

    @property
    def window_pages(self) -> int:
        """A step's rows, and a window for each sequence of a usual length that `pages` can hold."""
        sequences = -(-self.pages // pages_for(min(self.context, _USUAL_SEQUENCE_TOKENS)))
        wanted = pages_for(self.step_rows or self.rows) + sequences * (pages_for(self.window) + 1)
        return min(self.pages, wanted) if self.window else 0

    @property
    def slots(self) -> int:
        """For recurrent states: one for each running sequence, and the rest for snapshots. They grow with `pages`."""
        sequences = -(-self.pages // pages_for(min(self.context, _TOKENS_A_STATE)))
        return min(2 + sequences, _MOST_STATES) if self.recurrent else 0


def padded(size: int) -> int:
    return size + -size % ALIGNMENT


def state_floats(head_size: int, taps: int) -> int:
    """Of a delta-net head in one slot: its memory, and a log of the inputs that the next run may need."""
    return head_size * head_size + (UNSETTLED_ROWS + taps - 1) * (3 * head_size + 16)


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE_TOKENS)


def seen_pages(start: int, end: int, window: int) -> range:
    """Which of its sequence's pages the positions from `start` to `end` attend to."""
    return range(max(0, start + 1 - window) // PAGE_TOKENS if window else 0, pages_for(end))


@dataclass(frozen=True)
class State:
    """What the delta-net layers remember of the tokens before a position, and where it is kept."""

    position: int  # at 0 they remember nothing, whatever the slot holds
    slot: int


@dataclass(frozen=True)
class Run:
    """Consecutive positions of one sequence.

    With delta-net layers, it goes on from the first of its `states`, and saves the others as it passes them. The last
    is the sequence's own, and may share the first's slot. No other slot that a step writes is named twice in it.

    The last may lie up to UNSETTLED_ROWS before the run's end. Its slot then also logs the inputs of the rows after it.
    The next run may start anywhere among those, and first replays the ones before it. That undoes a wrong draft.
    """

    start: int
    count: int
    pages: tuple[int, ...]  # the sequence's KV pages, up to its last position in this run
    window_pages: tuple[int, ...] = ()  # its `seen_pages` in the cache of the layers with a window
    states: tuple[State, ...] = ()

    @property
    def end(self) -> int:
        return self.start + self.count


@dataclass(frozen=True)
class Batch:
    """A ragged step: the rows of its runs, end to end."""

    runs: tuple[Run, ...]
    inputs: NDArray[np.float32]  # (rows, width)
    output_rows: tuple[int, ...]
    side_inputs: NDArray[np.float32] = field(default_factory=lambda: np.empty((0, 0), np.float32))  # (rows, any width)


class Program(Protocol):
    def run(self, batch: Batch, gather: Gather, seconds: dict[str, float] | None = None) -> NDArray[np.float32]:
        """The result stays valid until the next run. Adds the time of each kind of operation to `seconds`, if given."""

    def start(self, batch: Batch, seconds: dict[str, float] | None = None) -> Running: ...


class Recorder(Protocol[Rows, Operand]):
    """Nothing is computed while recording.

    `add_bias`, `scale`, `soft_cap`, `rotate`, `gated`, `weigh`, `all_reduce` and `add` work in place, on their first
    operand. `dispatch` may overwrite its scores. The others leave their operands alone.
    """

    def inputs(self) -> Rows: ...

    def side_inputs(self, columns: range) -> Rows:
        """A copy of these columns of the batch's. A batch that lacks them is refused."""

    def keep_output_rows(self, x: Rows) -> Rows: ...

    def rms_norm(self, x: Rows, gain: NDArray[np.float32], epsilon: float, size: int | None = None) -> Rows:
        """Of each row or, given their `size` without padding, of each of its heads."""

    def linear(self, x: Rows, *matrices: Operand) -> list[Rows]:
        """For rows that were dispatched, a matrix is all the experts' one below the other, and a row meets its own."""

    def add_bias(self, x: Rows, bias: NDArray[np.float32]) -> Rows:
        """For rows that were dispatched, it is all the experts' end to end, and a row gets its own."""

    def scale(self, x: Rows, factor: float) -> Rows: ...

    def soft_cap(self, x: Rows, cap: float) -> Rows:
        """cap * tanh(x / cap)"""

    def rotate(self, x: Rows, frequencies: tuple[float, ...], gain: float = 1.0) -> Rows:
        """RoPE on heads of 2 * len(frequencies), whose first half pairs with their second.

        `gain` multiplies the pairs that turn. Those whose frequency is 0 stay as they are.
        """

    def store(self, key: Rows, value: Rows, heads: Heads) -> int:
        """Puts the keys and values in a new part of their pages. Returns a number for that part."""

    def attend(self, query: Rows, stored: int, heads: Heads, sinks: NDArray[np.float32] | None = None) -> Rows:
        """Causally, to each row's own sequence in a part that was stored with the same KV heads, size and window.

        A head's sink is one more score in its softmax, which is not scaled and has no value.
        """

    def recur(
        self, query: Rows, key: Rows, value: Rows, decay: Rows, write: Rows, heads: Heads, weights: DeltaWeights
    ) -> Rows:
        """A gated delta net, on states of its own in the slots that the runs name. All of it is float32.

        Queries and keys belong to the KV heads, and values to the heads. First, each of their columns becomes
        silu(its filter . that column at the latest `taps` positions), with zeros before position 0. Each query and key
        is divided by sqrt(its sum of squares + KEY_EPSILON), and the query is multiplied by `heads.scale`. Then, for
        each head with its (size, size) memory, and for one position after another:

            memory *= exp(rate * softplus(decay))
            memory += outer(key, sigmoid(write) * (value - key @ memory))
            result = query @ memory
        """

    def gated(self, gate: Rows, up: Rows, activation: str) -> Rows:
        """activation(gate) * up. GELU is by its tanh formula.

        "clamped" is g * sigmoid(1.702 * g) * (clip(up, -7, 7) + 1), where g is min(gate, 7).
        """

    def weigh(self, x: Rows, scores: Rows) -> Rows:
        """Each row times the sigmoid of the first of its scores."""

    def dispatch(self, x: Rows, scores: Rows, routing: Routing, gains: NDArray[np.float32] | None = None) -> Rows:
        """A copy of each row for each expert that it chooses. An expert's gain multiplies its weight, last of all."""

    def combine(self, copies: Rows) -> Rows:
        """For each row that was dispatched, the weighted sum of what became of its copies."""

    def all_reduce(self, partial: Rows, silent: tuple[int, ...] = ()) -> Rows:
        """The `silent` ranks have only zeros to add, so nobody waits for them."""

    def add(self, x: Rows, y: Rows) -> Rows: ...

    def forget(self) -> None:
        """No rows so far are read again, but those of `inputs` and `keep_output_rows`. Their memory may be reused."""

    def finish(self, result: Rows) -> Program: ...

    def begin_again(self) -> None:
        """For a second program of the same work. It has buffers of its own, and the first's KV cache and states."""


class Backend(Protocol[Rows, Weights]):
    def allocate(self, shapes: Sequence[MatrixShape]) -> list[Weights]: ...

    def place(self, matrix: Weights, row: int, column: int, packed: NDArray[np.uint8]) -> None:
        """Copies (panels, blocks, bytes) into the matrix, with their corner at this row and column."""

    def record(self, width: int, capacity: Capacity, rank: int, devices: int) -> Recorder[Rows, Weights]: ...

    def close(self) -> None: ...
