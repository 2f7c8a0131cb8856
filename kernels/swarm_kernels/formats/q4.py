"""Q4_0 and Q4_1: 32 four-bit codes under a float16 scale, and for Q4_1 a float16 minimum.

Byte j of a row's 16 holds column j in its low nibble and column j + 16 in its high one, in files and in panels.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from swarm_kernels.formats.layout import PANEL_ROWS, Bytes, Codes, IntegerFormat, ReadFloats, Scales, halves, interleave
from swarm_kernels.vector import F16, Pointer


class Q4(IntegerFormat):
    largest_code = 15

    def __init__(self, name: str, zero: int | None) -> None:
        self.name, self.zero = name, zero
        self._head_bytes = 4 if zero is None else 2
        self.stored_bytes = self._head_bytes + 16
        self.block_bytes = PANEL_ROWS * self.stored_bytes

    def decode(self, stored: Bytes) -> NDArray[np.float32]:
        head, pairs = halves(stored[:, : self._head_bytes]), stored[:, self._head_bytes :]
        codes = np.hstack([pairs & 15, pairs >> 4]).astype(np.float32)
        return codes * head[:, :1] + head[:, 1:] if self.zero is None else (codes - self.zero) * head

    def pack(self, stored: Bytes) -> Bytes:
        head, pairs = np.split(stored, [self._head_bytes], axis=2)
        return np.concatenate([interleave(pairs, 4), interleave(head, 2)], axis=2)

    def unpack(self, block: Pointer, read: ReadFloats) -> Iterator[Codes | Scales]:
        for word in range(4):
            pairs = (block + 64 * word).load(64)
            yield Codes(word, pairs & 15)
            yield Codes(word + 4, pairs >> 4)
        head = (block + 256).view(F16)
        yield Scales(read(head), read(head + PANEL_ROWS) if self.zero is None else None)
