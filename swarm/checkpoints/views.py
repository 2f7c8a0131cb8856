"""Tensors whose files keep their bytes in another order than ours. Only what is read gets moved."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from swarm.checkpoints.checkpoint import Rows, Tensor
from swarm_kernels.formats.layout import Bytes


@dataclass(frozen=True, kw_only=True)
class Reordered(Tensor):
    order: NDArray[np.int64]  # which row of `data` each row is

    @property
    def rows(self) -> int:
        return len(self.order)

    def part(self, rows: slice) -> Self:
        return replace(self, order=self.order[rows], identity=f"{self.identity}:{rows.start}")

    def blocks(self, rows: Rows, wanted: slice) -> Bytes:
        return super().blocks(self.order[rows], wanted)


@dataclass(frozen=True, kw_only=True)
class SplitMxfp4(Tensor):
    """As in safetensors. `data` has the codes, with neighbours in one byte, where GGUF pairs those 16 apart."""

    exponents: Bytes  # (rows, blocks)

    def part(self, rows: slice) -> Self:
        return replace(super().part(rows), exponents=self.exponents[rows])

    def blocks(self, rows: Rows, wanted: slice) -> Bytes:
        pairs, exponents = self.data[rows][:, wanted], self.exponents[rows][:, wanted]
        early, late, out = pairs[..., :8], pairs[..., 8:], np.empty((*exponents.shape, 17), np.uint8)
        out[..., 0], out[..., 1::2], out[..., 2::2] = exponents, early & 15 | late << 4, early >> 4 | late & 240
        return out
