"""Numbers narrower than a byte.

In a panel they lie in runs as long as a vector, and never move between lanes. Lane by lane, the bytes of consecutive
runs form a stream of bits, lowest first. So two runs of nibbles share one run of bytes, and eight of 5 bits share five.
"""

import math
from collections.abc import Iterator

import numpy as np

from swarm_kernels.formats.layout import Bytes
from swarm_kernels.vector import Pointer, Value


def period(bits: int) -> int:
    """The fewest numbers that fill whole bytes."""
    return 8 // math.gcd(8, bits)


def _pieces(bits: int, index: int) -> Iterator[tuple[int, int]]:
    """The one or two bytes that hold a stream's number, each with the bit at which the number starts, seen from it."""
    for byte in range(index * bits // 8, -(-(index + 1) * bits // 8)):
        yield byte, index * bits - 8 * byte


def squeeze(numbers: Bytes, bits: int, run: int) -> Bytes:
    """(..., n) -> (..., n * bits / 8)"""
    if bits == 8:
        return numbers
    runs = np.ascontiguousarray(numbers.view(f"V{run}").reshape(-1, period(bits)).T).view(np.uint8)
    out = np.zeros((len(runs) * bits // 8, runs.shape[1]), np.uint8)
    for index, each in enumerate(runs):
        for byte, start in _pieces(bits, index):
            out[byte] |= each * np.uint8(1 << start) if start >= 0 else each >> -start
    return np.ascontiguousarray(out.view(f"V{run}").T).view(np.uint8).reshape(*numbers.shape[:-1], -1)


def read_run(squeezed: Pointer, bits: int, run: int, index: int) -> Value:
    """Emits the code that undoes `squeeze` for one run."""
    mask, parts = (1 << bits) - 1, []
    for byte, start in _pieces(bits, index):
        loaded = (squeezed + byte * run).load(run)
        parts.append((loaded >> start if start >= 0 else loaded << -start) & mask)
    return parts[0] | parts[-1]


def planes(field: Bytes, bits: int, run: int) -> Bytes:
    """(blocks, n) -> (blocks, n * 8 / bits). In GGUF, each `run` bytes hold runs of numbers, lowest bits first."""
    whole = np.ascontiguousarray(field).reshape(-1)
    runs = [(whole >> shift & (1 << bits) - 1).view(f"V{run}") for shift in range(0, 8, bits)]
    return np.stack(runs, axis=1).view(np.uint8).reshape(len(field), -1)
