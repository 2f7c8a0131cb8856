"""What the back end asks of a card. NVIDIA's driver answers or, with NUMBA_ENABLE_CUDASIM=1, numba's simulator."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

WARP = 32
BLOCK_THREADS = 256  # usually

Capability = tuple[int, int]
OLDEST = 6, 1  # the first with dp4a
BYTE_TENSORS = 7, 5  # the first whose tensor cores multiply bytes
FLOAT_TENSORS = 8, 0  # the first whose tensor cores multiply floats of full range
OVERLAPPING = 9, 0  # the first to start a launch before the last one ends


@dataclass(frozen=True)
class Region:
    """An array in the card's memory."""

    address: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __getitem__(self, items: slice) -> "Region":
        """Flat."""
        kept = range(math.prod(self.shape))[items]
        return Region(self.address + kept.start * self.dtype.itemsize, self.dtype, (len(kept),))

    def reshape(self, shape: tuple[int, ...]) -> "Region":
        return Region(self.address, self.dtype, shape)

    def view(self, dtype: DTypeLike) -> "Region":
        """Flat."""
        return Region(self.address, np.dtype(dtype), (self.nbytes // np.dtype(dtype).itemsize,))


Argument = Region | int | float | tuple["Argument", ...]


class Most(NamedTuple):
    """What an operation's launches must be sized for."""

    rows: int
    jobs: int  # of attention; its blocks go on to further ones
    routed: bool  # the rows are copies for experts, so an earlier launch counts and groups them


class Launch(NamedTuple):
    """`kernel(**constants)` gives the function that each thread runs. Regions reach it as bare pointers."""

    kernel: Callable[..., Callable[..., None]]
    constants: dict[str, Any]
    blocks: tuple[int, int, int]
    threads: int
    arguments: tuple[Argument, ...]
    shared_floats: int = 0
    resident_blocks: int = 1  # the assembler must leave registers for so many on each multiprocessor


class Gemm(NamedTuple):
    """out[:rows, :outputs] = x @ weights, in float32. The rows of `out` are `stride` apart."""

    x: Region  # (rows, columns)
    weights: Region  # (columns, outputs)
    out: Region
    rows: int
    columns: int
    outputs: int
    stride: int


Call = Launch | Gemm


class Card(Protocol):
    """Copies and replays take effect in the order in which they are made, from any thread."""

    name: str
    identity: str  # the same in every process, whatever number the card has there
    capability: Capability

    def free_bytes(self) -> int: ...

    def allocate(self, size_bytes: int) -> int:
        """The address of so many zeros, at least one."""

    def free(self, address: int) -> None: ...

    def upload(self, address: int, source: NDArray[Any]) -> None:
        """From a contiguous array."""

    def upload_lines(self, address: int, pitch_bytes: int, lines: NDArray[np.uint8]) -> None:
        """From the rows of a contiguous array, to lines that start `pitch_bytes` apart."""

    def download(self, address: int, target: NDArray[Any]) -> None: ...

    def prepare(self, calls: Iterable[Call]) -> None:
        """Compiles and loads what they need."""

    def graph(self, calls: Sequence[Call]) -> Callable[[], None]:
        """What replays these prepared calls, without waiting for them."""

    def wait(self) -> None: ...
