"""Records the back-end interface's operations as calls to CPU kernels."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from swarm_kernels.backend import Capacity, Heads, state_floats
from swarm_kernels.cpu import activations, attention, experts, matmul, products, recurrence, rowwise
from swarm_kernels.cpu.compiler import Argument, Compiler, Variant
from swarm_kernels.cpu.isa import Isa
from swarm_kernels.cpu.pool import Pool
from swarm_kernels.cpu.program import CpuProgram
from swarm_kernels.cpu.replay import Grid
from swarm_kernels.formats.floating import Floating
from swarm_kernels.formats.layout import BLOCK_COLUMNS, PANEL_ROWS, Format, IntegerFormat
from swarm_kernels.jobs import MATRICES
from swarm_kernels.memory import zeros
from swarm_kernels.program import Operation, Recorded, Rows
from swarm_kernels.recording import Kernel, Product, Recording

_TASK_ROWS = 2  # of a row-wise kernel


class CpuRecorder(Recording):
    _rowwise, _experts = rowwise, experts

    def __init__(
        self, compiler: Compiler, pool: Pool, isa: Isa, width: int, capacity: Capacity, rank: int, devices: int
    ) -> None:
        super().__init__(width, capacity, rank, devices)
        self._compiler, self._pool, self._isa, self._narrowing = compiler, pool, isa, {"isa": isa}

    def _memory(self, count: int, dtype: DTypeLike) -> NDArray[Any]:
        return zeros((count,), dtype)

    def _each_row(self, kernel: Kernel, x: Rows, *arguments: Argument, **constants: object) -> Operation:
        return self._add("other", kernel, Grid(x.used, _TASK_ROWS), *arguments, **constants)

    def _once(self, kernel: Kernel, *arguments: Argument) -> None:
        self._add("other", kernel, Grid(self._step.one, 1), *arguments)

    def _multiply(
        self, x: Rows, bunches: list[tuple[Format, list[Product]]], groups: NDArray[Any], group_count: NDArray[Any]
    ) -> None:
        quantized: dict[tuple[int, float, bool], NDArray[np.uint8]] = {}
        for format, parts in bunches:
            if isinstance(format, Floating):
                floats = [(data.view(format.dtype), out) for data, out in parts]
                self._add_products(matmul.float_matmul, x.data, floats, groups, group_count)
            else:
                assert isinstance(format, IntegerFormat)
                factor = activations.offset_factor(format, self._isa)
                form = format.group_columns, factor, self._isa.limits_pairs(format)
                if form not in quantized:
                    quantized[form] = self._quantize(x, *form)
                self._add_products(matmul.integer_matmul, quantized[form], parts, groups, group_count, format=format)
        self._pool.reserve(matmul.SCRATCH_BYTES)

    def _store(self, heads: Heads, key: Rows, *arguments: Argument) -> Operation:
        grid = Grid(key.used, self._capacity.rows, heads.kv_count)
        return self._add("attention", attention.store, grid, *arguments, size=heads.size, isa=self._isa)

    def _attend(self, heads: Heads, job_count: NDArray[Any], *arguments: Argument) -> Operation:
        self._pool.reserve(attention.scratch_bytes(heads.size, heads.group))
        grid = Grid(job_count, 1, heads.kv_count)
        return self._add("attention", attention.attend, grid, *arguments, size=heads.size, isa=self._isa)

    def _conclude(self, heads: Heads, out: Rows, *arguments: Argument) -> None:
        self._add("attention", attention.conclude, Grid(out.used, _TASK_ROWS), *arguments, size=heads.size)

    def _recur(self, heads: Heads, taps: int, job_count: NDArray[Any], *arguments: Argument) -> None:
        self._pool.reserve(4 * state_floats(heads.size, taps))
        grid = Grid(job_count, 1, heads.count)
        self._add("attention", recurrence.recur, grid, *arguments, size=heads.size, taps=taps)

    def _program(self, recorded: Recorded) -> CpuProgram:
        return CpuProgram(self._pool, recorded)

    def _add_products(
        self,
        product: Kernel,
        x: NDArray[Any],
        parts: list[Product],
        groups: NDArray[Any],
        group_count: NDArray[Any],
        **constants: object,
    ) -> None:
        words: list[Argument] = []
        bundles = 0
        for index in range(MATRICES):  # spare places get no tasks, and so one kernel serves all
            matrix, out = parts[index % len(parts)]
            words += matrix, out.data, out.width // PANEL_ROWS, bundles
            bundles += matmul.bundles(out.width // PANEL_ROWS) if index < len(parts) else 0
        _, blocks, block_size = matrix.shape
        self._add(
            "matmul", products.multiply, Grid(group_count, 1, bundles),
            groups, group_count, out.used, bundles, x, blocks, blocks * block_size, *words,
            product=product.__name__, isa=self._isa, **constants,
        )  # fmt: skip

    def _quantize(self, x: Rows, group_columns: int, factor: float, limits_pairs: bool) -> NDArray[np.uint8]:
        blocks = x.width // BLOCK_COLUMNS
        out = self._buffer((len(x.data), blocks, activations.block_bytes(group_columns)), np.uint8)
        self._each_row(
            activations.quantize, x, x.data, out, blocks, factor, group_columns=group_columns, limits_pairs=limits_pairs
        )
        return out

    def _add(self, kind: str, kernel: Kernel, grid: Grid, *arguments: Argument, **constants: object) -> Operation:
        address = self._compiler.address(Variant.of(kernel, arguments, **constants))
        self._operations.append(Operation(kind, address, grid, list(arguments)))
        return self._operations[-1]
