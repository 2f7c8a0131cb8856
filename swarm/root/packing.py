"""Turns a checkpoint's tensors into units, a few rows or columns at a time. No process ever holds the model whole."""

import statistics
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import xxhash
from numpy.typing import NDArray

from swarm.checkpoints.checkpoint import Checkpoint, decode_rows, stored_blocks
from swarm.home import cache_folder
from swarm.model.weights import model_matrices
from swarm.options import Quant
from swarm.plan.plan import Share
from swarm.plan.units import Cut, Unit, row_places
from swarm.root.precision import choose_formats
from swarm.root.vectors import share_vectors
from swarm_kernels.backend import padded
from swarm_kernels.formats import FORMATS
from swarm_kernels.formats.floating import Floating
from swarm_kernels.formats.layout import BLOCK_COLUMNS, LAYOUT_VERSION, Bytes

if TYPE_CHECKING:
    from swarm_kernels.cpu.quantize import Quantizer


class Packer:
    def __init__(self, checkpoint: Checkpoint, quant: Quant) -> None:
        self._checkpoint, self.formats = checkpoint, choose_formats(checkpoint, quant)
        self._matrices = model_matrices(checkpoint.model)

    @property
    def title(self) -> str:
        """The model and its commonest format."""
        return f"{self._checkpoint.name} ({statistics.mode(self.formats.values())})"

    def vectors(self, share: Share) -> dict[str, NDArray[np.float32]]:
        return share_vectors(self._checkpoint, share)

    def key(self, unit: Unit) -> bytes:
        """Names the recipe of the unit's bytes, so that a worker's cache can never be stale."""
        return xxhash.xxh3_128_digest(repr((LAYOUT_VERSION, list(map(self._recipe, unit)))).encode())

    def pack(self, unit: Unit) -> bytes:
        return b"".join(self._pack(cut).tobytes() for cut in unit)

    def pack_ahead(self, units: Iterable[Unit], threads: int) -> Iterator[bytes]:
        """In order. The next few are made while the caller sends this one."""
        with ThreadPoolExecutor(threads) as packers:
            pending: deque[Future[bytes]] = deque()
            for unit in units:
                pending.append(packers.submit(self.pack, unit))
                if len(pending) > threads:
                    yield pending.popleft().result()
            yield from (each.result() for each in pending)

    def _recipe(self, cut: Cut) -> tuple[object, ...]:
        checkpoint, norm = self._checkpoint, self._matrices[cut.tensor].input_norm
        sources = [checkpoint.tensors[name].identity for name in (cut.tensor, norm) if name]
        conventions = checkpoint.adjacent_rope_pairs, checkpoint.gain_offset
        return sources, cut.rows, cut.columns, cut.turned_pairs, self.formats[cut.tensor], conventions

    def _pack(self, cut: Cut) -> Bytes:
        tensor, target = self._checkpoint.tensors[cut.tensor], FORMATS[self.formats[cut.tensor]]
        source, rows = FORMATS[tensor.encoding], slice(cut.rows.start, cut.rows.stop)
        if tensor.update or (not isinstance(source, Floating) and len(cut.columns) % BLOCK_COLUMNS):
            source, stored, skipped = FORMATS["f32"], decode_rows(tensor, rows, cut.columns)[..., None].view("u1"), 0
        else:
            stored, skipped = stored_blocks(tensor, rows, cut.columns)
        stored = self._pad(stored, cut, source.stored_columns)
        tensor.check_unchanged()
        if isinstance(source, Floating) and source is not target:
            stored = self._quantize(stored, source, target, self._importance(cut))
        return target.pack(stored)[:, skipped // target.block_columns :][:, : cut.shape(self.formats)[1]]

    def _importance(self, cut: Cut) -> NDArray[np.float32]:
        """A weight's error is multiplied by its input, and so by the gain of the norm that this has just left."""
        gains = np.ones(padded(len(cut.columns)), np.float32)
        if norm := self._matrices[cut.tensor].input_norm:
            stored = decode_rows(self._checkpoint.tensors[norm], slice(1), cut.columns)[0]
            gains[: len(stored)] = stored + self._checkpoint.gain_offset
        return gains * gains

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
