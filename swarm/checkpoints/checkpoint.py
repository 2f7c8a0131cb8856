"""A model as stored, in one form for every file type and family."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swarm.model.description import Model


@dataclass(frozen=True)
class Tensor:
    """A matrix in a memory map, as the file encodes it. A vector is a matrix of one row."""

    encoding: str  # f32, f16, bf16, or a GGUF block type in lower case, such as q4_0
    columns: int
    data: NDArray[np.uint8]  # (rows, bytes of a row)
    identity: str  # changes whenever the bytes may have: the file's hub hash or path, size and mtime; and the name
    update: "LowRank | None" = None  # what an adapter adds to it
    check_unchanged: Callable[[], None] = lambda: None  # raises ModelError if its file was overwritten since

    @property
    def rows(self) -> int:
        return len(self.data)


@dataclass(frozen=True)
class LowRank:
    """scale * b[rows] @ a"""

    a: Tensor
    b: Tensor
    scale: float
    rows: NDArray[np.int64]


@dataclass(frozen=True)
class Checkpoint:
    """`tensors` has these names, each with the shape (outputs, inputs) that `model` implies:

    embedding, output_norm, output (the embedding again, if tied), and for each layer N:
    N.attention_norm, N.query, N.key, N.value, N.attention_output, N.feed_forward_norm, N.gate, N.up, N.down

    Where the layer has them, there are also N.query_bias and the like, N.query_norm, N.key_norm,
    N.attention_result_norm and N.feed_forward_result_norm. With experts there is N.router, and for each expert E:
    N.E.gate, N.E.up and N.E.down.
    """

    name: str
    model: Model
    tensors: Mapping[str, Tensor]
    adjacent_rope_pairs: bool  # a head's rotated pairs are rows (2i, 2i + 1), as in GGUF, not (i, i + pairs)
    text_source: Path | Mapping[str, Any]  # the folder with the tokenizer's files, or a GGUF file's metadata
    gain_offset: float = 0.0  # a norm's gain is this plus the stored number
