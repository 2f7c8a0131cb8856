"""Unquantized prompts through cuBLAS, which gets the weights a band at a time, widened to float32."""

from collections.abc import Callable, Iterator
from functools import cache

from swarm_kernels.cuda.card import Call, Gemm, Launch, Region
from swarm_kernels.cuda.lanes import Pointer, begin, four_floats, gpu
from swarm_kernels.cuda.unpacking import QUADS
from swarm_kernels.formats.floating import Floating
from swarm_kernels.formats.layout import BLOCK_COLUMNS, PANEL_ROWS

BAND_FLOATS = 32 << 20
CUBLAS_ROWS = 32  # from so many on


def through_cublas(
    rows: int, x: Region, matrix: Region, out: Region, panels: int, band: Region, format: Floating, columns: int
) -> Iterator[Call]:
    most = band.shape[0] // (PANEL_ROWS * columns)
    for first in range(0, panels, most):
        count = min(most, panels - first)
        arguments = matrix[first * PANEL_ROWS * columns :], band, columns
        blocks = columns // BLOCK_COLUMNS, count, 1
        yield Launch(_widen, {"kind": format.dtype.name}, blocks, BLOCK_COLUMNS * QUADS, arguments)
        yield Gemm(x, band, out[first * PANEL_ROWS :], rows, columns, count * PANEL_ROWS, panels * PANEL_ROWS)


@cache
def _widen(kind: str) -> Callable[..., None]:
    load = four_floats(kind)

    def kernel(matrix: Pointer, band: Pointer, columns: int) -> None:
        """From (panels, columns, 16) to (columns, panels * 16)."""
        begin(True)
        (step, panel, _), row = gpu.block(), 4 * (gpu.thread() & 3)
        column = step * BLOCK_COLUMNS + (gpu.thread() >> 2)
        at = (column * gpu.blocks()[1] + panel) * PANEL_ROWS + row
        band[at], band[at + 1], band[at + 2], band[at + 3] = load(matrix, (panel * columns + column) * PANEL_ROWS + row)

    return kernel
