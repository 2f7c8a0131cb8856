"""Matrices in a device's memory."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from swarm_kernels.backend import MatrixShape, padded
from swarm_kernels.formats import FORMATS
from swarm_kernels.formats.layout import PANEL_ROWS, Format

_START_BYTES = 128  # a cache line of any device


class Matrix(NamedTuple):
    format: Format
    data: Any  # (panels, blocks, bytes)


def lay_out(shapes: Sequence[MatrixShape], zeros: Callable[[tuple[int, ...], DTypeLike], Any]) -> list[Matrix]:
    """One run of memory for all, so that small matrices get huge pages too."""
    packed = [FORMATS[each.format].shape(padded(each.rows), each.columns) for each in shapes]
    starts = [0, *accumulate(math.prod(shape) + -math.prod(shape) % _START_BYTES for shape in packed)]
    memory = zeros((starts.pop(),), np.uint8)
    return [
        Matrix(FORMATS[each.format], memory[start : start + math.prod(shape)].reshape(shape))
        for each, shape, start in zip(shapes, packed, starts, strict=True)
    ]


def corner(matrix: Matrix, row: int, column: int) -> tuple[int, int]:
    """Its panel and its block."""
    return row // PANEL_ROWS, column // matrix.format.block_columns
