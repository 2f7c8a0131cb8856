"""Unquantized weights. A block is 32 columns of 16 rows each."""

import numpy as np
from numpy.typing import NDArray

from swarm_kernels.formats.layout import BLOCK_COLUMNS, PANEL_ROWS, Bytes, Format, interleave

DTYPES = {"f32": np.float32, "f16": np.float16, "bf16": np.uint16}  # NumPy and numba have no bfloat16


class Floating(Format):
    stored_columns = 1

    def __init__(self, name: str) -> None:
        self.name, self.dtype = name, np.dtype(DTYPES[name])
        self.stored_bytes = self.dtype.itemsize
        self.block_bytes = self.stored_bytes * BLOCK_COLUMNS * PANEL_ROWS

    def decode(self, stored: Bytes) -> NDArray[np.float32]:
        values = stored.view(self.dtype)
        return (values.astype(np.uint32) << 16).view(np.float32) if self.name == "bf16" else values.astype(np.float32)

    def pack(self, stored: Bytes) -> Bytes:
        return interleave(stored.reshape(len(stored), -1, BLOCK_COLUMNS * self.stored_bytes), self.stored_bytes)
