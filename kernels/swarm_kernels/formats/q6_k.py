"""Q6_K: six-bit codes in groups of 16, each with a byte that multiplies the float16 scale of its 256 columns.

A panel's block is 64 columns with a copy of that scale, so that a cut between heads needs no requantizing.
A group takes three vectors: the first three words in their low six bits, and the fourth across their top two.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from swarm_kernels.formats.layout import PANEL_ROWS, Bytes, Codes, IntegerFormat, ReadFloats, Scales, halves, interleave
from swarm_kernels.vector import F16, F32, Pointer


def _codes(stored: Bytes) -> Bytes:
    """(..., 210) -> (..., 256). Each half has 64 bytes of low nibbles and 32 bytes of high bit pairs."""
    low = stored[..., :128].reshape(-1, 2, 64)
    high = stored[..., 128:192].reshape(-1, 2, 32)
    low, high = np.dstack([low & 15, low >> 4]), np.dstack([high * 16, high * 4, high, high >> 2])
    return (low | high & 48).view(np.uint8).reshape(*stored.shape[:-1], 256)


class Q6K(IntegerFormat):
    name, largest_code, zero, group_columns = "q6_k", 63, 32, 16
    stored_columns, stored_bytes = 256, 210
    block_columns, block_bytes = 64, PANEL_ROWS * 54

    def decode(self, stored: Bytes) -> NDArray[np.float32]:
        scales = halves(stored[:, 208:]) * stored[:, 192:208].view(np.int8)
        return (_codes(stored).astype(np.float32) - 32) * scales.repeat(16, axis=1)

    def pack(self, stored: Bytes) -> Bytes:
        rows = len(stored)
        words = _codes(stored).view(np.uint32).reshape(-1, 4)
        spliced = np.stack([words[:, i] | words[:, 3] << 6 - 2 * i & 0xC0C0C0C0 for i in range(3)], axis=1)
        fields = [
            interleave(spliced.view(np.uint8).reshape(rows, -1, 48), 4),
            interleave(stored[..., 192:208].reshape(rows, -1, 4), 1),
            interleave(stored[..., 208:], 2).repeat(4, axis=1),
        ]
        return np.concatenate(fields, axis=2)

    def unpack(self, block: Pointer, read: ReadFloats) -> Iterator[Codes | Scales]:
        for group in range(4):
            words = [(block + 64 * (3 * group + i)).load(64) for i in range(3)]
            for i, word in enumerate(words):
                yield Codes(4 * group + i, word & 63)
            yield Codes(4 * group + 3, words[0] >> 6 | words[1] >> 4 & 12 | words[2] >> 2 & 48)
            yield Scales((block + 768 + PANEL_ROWS * group).load().to(F32) * read((block + 832).view(F16)))
