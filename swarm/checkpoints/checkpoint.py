"""A model as stored, in one form for every file type and family."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from swarm.model.description import Model
from swarm_kernels.formats import FORMATS
from swarm_kernels.formats.layout import Bytes

Rows = slice | list[int] | NDArray[np.int64]


@dataclass(frozen=True)
class Tensor:
    """A matrix in a memory map, as the file encodes it. A vector is a matrix of one row."""

    encoding: str  # f32, f16, bf16, or a GGUF block type in lower case, such as q4_0
    columns: int
    data: NDArray[np.uint8]  # (rows, bytes of a row), or a view of (rows, blocks, bytes)
    identity: str  # changes whenever the bytes may have: its file's, and its name
    update: "LowRank | None" = None  # what an adapter adds to it
    check_unchanged: Callable[[], None] = lambda: None  # raises ModelError if its file was overwritten since

    @property
    def rows(self) -> int:
        return len(self.data)

    def part(self, rows: slice) -> Self:
        return replace(self, data=self.data[rows], identity=f"{self.identity}:{rows.start}")

    def blocks(self, rows: Rows, wanted: slice) -> Bytes:
        """(rows, blocks, bytes), as GGUF would store them."""
        data = self.data[rows]
        return data.reshape(len(data), -1, FORMATS[self.encoding].stored_bytes)[:, wanted]


@dataclass(frozen=True)
class LowRank:
    """scale * b[rows] @ a"""

    a: Tensor
    b: Tensor
    scale: float
    rows: NDArray[np.int64]


@dataclass(frozen=True)
class Checkpoint:
    """`tensors` has the embedding, any layer_embedding, and all that `model/weights.py` lists.

    Their shapes are (outputs, inputs). Layer N's are named N.ROLE, and those of its expert E are N.E.ROLE.
    """

    name: str
    model: Model
    tensors: Mapping[str, Tensor]
    adjacent_rope_pairs: bool  # a head's rotated pairs are rows (2i, 2i + 1), as in GGUF, not (i, i + pairs)
    text_source: Path | Mapping[str, Any]  # the folder with the tokenizer's files, or a GGUF file's metadata
    gain_offset: float = 0.0  # a norm's gain is this plus the stored number

    def embed(self, tokens: list[int]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """A step's inputs and its side inputs."""
        inputs = decode_rows(self.tensors["embedding"], tokens)
        if not self.model.layer_embedding:
            return inputs, inputs[:, :0]
        return inputs, np.hstack([inputs, decode_rows(self.tensors["layer_embedding"], tokens)])


def decode_rows(tensor: Tensor, rows: Rows, columns: range | None = None) -> NDArray[np.float32]:
    """With the tensor's update added, if it has one."""
    format, columns = FORMATS[tensor.encoding], columns or range(tensor.columns)
    blocks, skipped = stored_blocks(tensor, rows, columns)
    values = format.decode(blocks.reshape(-1, format.stored_bytes)).reshape(len(blocks), -1)
    tensor.check_unchanged()
    values = values[:, skipped : skipped + len(columns)]
    if update := tensor.update:
        values += update.scale * decode_rows(update.b, update.rows[rows]) @ decode_rows(update.a, slice(None), columns)
    return values


def stored_blocks(tensor: Tensor, rows: Rows, columns: range) -> tuple[Bytes, int]:
    """The (rows, blocks, bytes) that hold these columns, and how many columns of the first come before them."""
    tensor.check_unchanged()
    width = FORMATS[tensor.encoding].stored_columns
    first, skipped = divmod(columns.start, width)
    return tensor.blocks(rows, slice(first, -(-columns.stop // width))), skipped
