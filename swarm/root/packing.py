"""Turns a checkpoint's tensors into units, a few rows or columns at a time. No process ever holds the model whole."""

import math
import statistics
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import xxhash
from numpy.typing import NDArray

from swarm.checkpoints.checkpoint import Checkpoint, Tensor
from swarm.home import cache_folder
from swarm.options import Quant
from swarm.plan.plan import Share
from swarm.plan.units import Cut, Unit, padded, row_places, unit_width, vector_sizes
from swarm.root.vectors import arrange_vectors
from swarm_kernels.formats import FORMATS
from swarm_kernels.formats.floating import Floating
from swarm_kernels.formats.layout import BLOCK_COLUMNS, LAYOUT_VERSION, Bytes

if TYPE_CHECKING:
    from swarm_kernels.cpu.quantize import Quantizer

_SMALL_MODEL_PARAMETERS = 1e9  # below this, four bits do real damage


def decode_rows(tensor: Tensor, rows: slice | list[int]) -> NDArray[np.float32]:
    format = FORMATS[tensor.encoding]
    return format.decode(tensor.data[rows].reshape(-1, format.stored_bytes)).reshape(-1, tensor.columns)


class Packer:
    def __init__(self, checkpoint: Checkpoint, quant: Quant) -> None:
        self._checkpoint, tensors = checkpoint, checkpoint.tensors
        names = [name for name in tensors if name != "embedding" and not name.endswith(("_norm", "_bias"))]
        if any(not isinstance(FORMATS[tensors[name].encoding], Floating) for name in names):
            quant = "none"  # a quantized file runs as it is
        elif quant == "auto":
            parameters = sum(tensors[name].rows * tensors[name].columns for name in names)
            quant = "q8" if parameters < _SMALL_MODEL_PARAMETERS else "q4"
        self.formats = {name: self._format(name, quant) for name in names}

    @property
    def title(self) -> str:
        """The model and its commonest format."""
        return f"{self._checkpoint.name} ({statistics.mode(self.formats.values())})"

    def vectors(self, share: Share) -> dict[str, NDArray[np.float32]]:
        checkpoint = self._checkpoint
        names = vector_sizes(checkpoint.model, share)
        return arrange_vectors(checkpoint, share, {n: decode_rows(checkpoint.tensors[n], slice(1))[0] for n in names})

    def key(self, unit: Unit) -> bytes:
        """Names the recipe of the unit's bytes, so that a worker's cache can never be stale."""
        tensors = self._checkpoint.tensors
        cuts = [(tensors[cut.tensor].identity, cut.rows, cut.columns, self.formats[cut.tensor]) for cut in unit]
        return xxhash.xxh3_128_digest(repr((LAYOUT_VERSION, cuts, unit[0].turned_pairs)).encode())

    def pack(self, unit: Unit) -> bytes:
        return b"".join(self._pack(cut).tobytes() for cut in unit)

    def _format(self, name: str, quant: Quant) -> str:
        if quant != "none" and not name.endswith(".router"):  # it is small, and a near tie changes the experts
            return "q4_0" if quant == "q4" and name != "output" else "q8_0"
        stored = FORMATS[self._checkpoint.tensors[name].encoding]
        if isinstance(stored, Floating):
            return stored.name
        columns = math.gcd(self._cut_columns(name), stored.block_columns)
        if columns < BLOCK_COLUMNS:
            return "q8_0"  # its groups straddle heads, so they are made again, with next to no loss
        return stored.name if columns == stored.block_columns else f"{stored.name}/{columns}"

    def _cut_columns(self, name: str) -> int:
        """How many of a matrix's columns a unit has."""
        columns = self._checkpoint.tensors[name].columns
        if name.endswith(".attention_output"):
            return self._checkpoint.model.layers[int(name.partition(".")[0])].attention.head_size
        return unit_width(columns) if name.endswith("down") else columns

    def _pack(self, cut: Cut) -> Bytes:
        tensor, target = self._checkpoint.tensors[cut.tensor], FORMATS[self.formats[cut.tensor]]
        source, rows = FORMATS[tensor.encoding], tensor.data[cut.rows.start : cut.rows.stop]
        first, skipped = divmod(cut.columns.start, source.stored_columns)  # `skipped` columns of a block that was cut
        end = -(-cut.columns.stop // source.stored_columns)
        stored = rows.reshape(len(rows), -1, source.stored_bytes)[:, first:end]
        if not isinstance(source, Floating) and len(cut.columns) % BLOCK_COLUMNS:
            values = source.decode(stored.reshape(-1, source.stored_bytes)).reshape(len(rows), -1, 1)
            source, stored, skipped = FORMATS["f32"], values.view(np.uint8)[:, skipped:][:, : len(cut.columns)], 0
        stored = self._pad(stored, cut, source.stored_columns)
        if isinstance(source, Floating) and source is not target:
            stored = self._quantize(stored, source, target)
        return target.pack(stored)[:, skipped // target.block_columns :][:, : cut.shape(self.formats)[1]]

    def _pad(self, stored: Bytes, cut: Cut, block_columns: int) -> Bytes:
        """Zeros fill up both sides."""
        rows, blocks, size = stored.shape
        out = np.zeros((padded(rows), padded(blocks * block_columns) // block_columns, size), np.uint8)
        out[row_places(rows, cut.turned_pairs, self._checkpoint.adjacent_rope_pairs), :blocks] = stored
        return out

    @cached_property
    def _quantize(self) -> "Quantizer":
        from swarm_kernels.cpu.quantize import Quantizer  # brings in numba, which a warm start does without

        return Quantizer(cache_folder("kernels"))
