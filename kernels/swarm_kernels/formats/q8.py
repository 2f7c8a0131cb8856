"""Q8_0: 32 signed bytes under a float16 scale."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from swarm_kernels.formats.layout import PANEL_ROWS, Bytes, Codes, IntegerFormat, ReadFloats, Scales, halves, interleave
from swarm_kernels.vector import F16, Pointer


class Q8(IntegerFormat):
    name, largest_code, signed, zero = "q8_0", 128, True, 0
    stored_bytes = 34
    block_bytes = PANEL_ROWS * stored_bytes

    def decode(self, stored: Bytes) -> NDArray[np.float32]:
        return stored[:, 2:].view(np.int8) * halves(stored[:, :2])

    def pack(self, stored: Bytes) -> Bytes:
        return np.concatenate([interleave(stored[..., 2:], 4), interleave(stored[..., :2], 2)], axis=2)

    def unpack(self, block: Pointer, read: ReadFloats) -> Iterator[Codes | Scales]:
        for word in range(8):
            yield Codes(word, (block + 64 * word).load(64))
        yield Scales(read((block + 512).view(F16)))
