"""Quantizes float weights into the blocks that a GGUF file would hold."""

from pathlib import Path

import numpy as np

from swarm_kernels.cpu.activations import to_bytes
from swarm_kernels.cpu.compiler import Compiler, Task
from swarm_kernels.cpu.isa import Isa, available
from swarm_kernels.floats import ROUNDER, magnitude
from swarm_kernels.formats.floating import Floating
from swarm_kernels.formats.layout import BLOCK_COLUMNS, Bytes, Format
from swarm_kernels.vector import F16, F32, I8, I32, Pointer, Value, fma, loop, maximum, minimum, select


def _q8_0(x: Value) -> tuple[Value, Value]:
    rounded, scale = to_bytes(x)
    return scale, rounded.view(I32).to(I8)


def _q4_0(x: Value) -> tuple[Value, Value]:
    """The value of largest size gets the code -8, whichever its sign."""
    largest = magnitude(x).fold(maximum).view(F32)
    scale = select(x.fold(maximum).equals(largest), largest / -8.0, largest / 8.0)
    inverse = select(largest > 1e-30, 1.0 / scale, 0.0)
    codes = minimum(fma(x, inverse, ROUNDER + 8), ROUNDER + 15).view(I32).to(I8)
    return scale, codes[:16] | codes[16:] << 4


_RULES = {"q8_0": _q8_0, "q4_0": _q4_0}


def _quantize(task: Task, weights: Pointer, out: Pointer, *, format: Format, isa: Isa) -> None:
    for block in loop(task.first_row, task.end_row):
        scale, codes = _RULES[format.name](isa.read(weights + block * BLOCK_COLUMNS, BLOCK_COLUMNS))
        out[block * format.stored_bytes] = isa.narrow(scale.spread(4), F16)[:1]
        out[block * format.stored_bytes + 2] = codes


class Quantizer:
    def __init__(self, cache_folder: Path) -> None:
        self._compiler, self._isa = Compiler(cache_folder), available()[0]

    def __call__(self, stored: Bytes, source: Floating, target: Format) -> Bytes:
        """(rows, columns, source.stored_bytes) -> (rows, blocks, target.stored_bytes)"""
        out = np.empty((len(stored), stored.shape[1] // BLOCK_COLUMNS, target.stored_bytes), np.uint8)
        weights = np.ascontiguousarray(stored).view(source.dtype)
        self._compiler.call(_quantize, weights.size // BLOCK_COLUMNS, weights, out, format=target, isa=self._isa)
        return out
