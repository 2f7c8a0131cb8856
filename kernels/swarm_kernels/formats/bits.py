"""Numbers narrower than a byte.

In a panel they lie in runs as long as a vector, and never move between lanes. Each run of bytes takes as many whole
runs of numbers as fit, and the remaining numbers are pieced together from the bits left over at the top. So two runs
of nibbles share one run of bytes, and of eight runs of 5 bits, five lie whole and three in pieces.
"""

import math
from collections.abc import Iterator
from functools import reduce
from operator import or_

import numpy as np

from swarm_kernels.formats.layout import Bytes
from swarm_kernels.vector import Pointer, Value


def period(bits: int) -> int:
    """The fewest numbers that fill whole bytes."""
    return 8 // math.gcd(8, bits)


def pieces(bits: int, index: int) -> Iterator[tuple[int, int, int]]:
    """Each piece of a period's number: its byte, how far right that byte shifts into place, and the piece's mask."""
    each, spare = divmod(8, bits)
    if (late := index - each * (period(bits) * bits // 8)) < 0:
        yield index // each, index % each * bits, (1 << bits) - 1
        return
    for byte in range(late * bits // spare, -(-(late + 1) * bits // spare)):
        lowest = byte * spare - late * bits  # the number's bit at which the byte's spare ones start
        yield byte, 8 - spare - lowest, (1 << min(lowest + spare, bits)) - (1 << max(lowest, 0))


def squeeze(numbers: Bytes, bits: int, run: int) -> Bytes:
    """(..., n) -> (..., n * bits / 8)"""
    if bits == 8:
        return numbers
    runs = np.ascontiguousarray(numbers.view(f"V{run}").reshape(-1, period(bits)).T).view(np.uint8)
    out = np.zeros((len(runs) * bits // 8, runs.shape[1]), np.uint8)
    for index, each in enumerate(runs):
        for byte, shift, mask in pieces(bits, index):
            out[byte] |= (each & mask) * np.uint8(1 << shift)
    return np.ascontiguousarray(out.view(f"V{run}").T).view(np.uint8).reshape(*numbers.shape[:-1], -1)


def read_run(squeezed: Pointer, bits: int, run: int, index: int) -> Value:
    """Emits the code that undoes `squeeze` for one run."""
    periods, index = divmod(index, period(bits))
    first = squeezed + periods * period(bits) * bits // 8 * run
    parts = [(first + byte * run).load(run) >> shift & mask for byte, shift, mask in pieces(bits, index)]
    return reduce(or_, parts)


def planes(field: Bytes, bits: int, run: int) -> Bytes:
    """(blocks, n) -> (blocks, n * 8 / bits). In GGUF, each `run` bytes hold runs of numbers, lowest bits first."""
    whole = np.ascontiguousarray(field).reshape(-1, run)
    runs = [(whole >> shift & (1 << bits) - 1).view(f"V{run}") for shift in range(0, 8, bits)]
    return np.concatenate(runs, axis=1).view(np.uint8).reshape(len(field), -1)
