"""Records the back-end interface's operations as calls to CPU kernels."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from swarm_kernels.backend import PAGE_TOKENS, Capacity, Heads
from swarm_kernels.cpu import activations, attention, matmul, rowwise
from swarm_kernels.cpu.compiler import Argument, Compiler, Variant
from swarm_kernels.cpu.isa import Isa
from swarm_kernels.cpu.memory import zeros
from swarm_kernels.cpu.pool import Pool
from swarm_kernels.cpu.program import CpuProgram, Operation, Rows
from swarm_kernels.cpu.replay import Grid
from swarm_kernels.cpu.step import StepBuffers
from swarm_kernels.floats import LOG2_E
from swarm_kernels.formats.floating import Floating
from swarm_kernels.formats.layout import BLOCK_COLUMNS, PANEL_ROWS, Format, IntegerFormat

_TASK_ROWS = 8  # of a row-wise kernel


class Matrix(NamedTuple):
    format: Format
    data: NDArray[np.uint8]  # (panels, blocks, bytes)


def _padded(width: int) -> int:
    return width + -width % BLOCK_COLUMNS


class CpuRecorder:
    def __init__(
        self, compiler: Compiler, pool: Pool, isa: Isa, width: int, capacity: Capacity, rank: int, devices: int
    ) -> None:
        self._compiler, self._pool, self._isa = compiler, pool, isa
        self._width, self._capacity, self._rank = width, capacity, rank
        self._step = StepBuffers(capacity)
        self._inputs = Rows(zeros((capacity.rows, _padded(width))), self._step.rows)
        self._parts = zeros((devices, self._inputs.data.size), np.float32 if capacity.exact else np.uint16)
        self._operations: list[Operation] = []
        self._buffers: dict[object, NDArray[Any]] = {}
        self._live_buffers = 0
        self._turns: dict[tuple[float, ...], NDArray[np.float32]] = {}
        self._cache_users: list[tuple[Operation, int]] = []  # with where their layer starts in a page
        self._page_size = 0

    def inputs(self) -> Rows:
        return self._inputs

    def keep_output_rows(self, x: Rows) -> Rows:
        out = Rows(zeros((self._capacity.output_rows, x.width)), self._step.output_rows)
        self._each_row(rowwise.pick, out, x.data, self._step.picks, out.data, x.width)
        return out

    def rms_norm(self, x: Rows, gain: NDArray[np.float32], epsilon: float) -> Rows:
        out, gain = self._rows(x, x.width), np.pad(gain, (0, x.width - len(gain)))
        self._each_row(rowwise.rms_norm, x, x.data, gain, out.data, x.width, self._width, epsilon)
        return out

    def linear(self, x: Rows, *matrices: Matrix) -> list[Rows]:
        quantized: dict[tuple[int, float], NDArray[np.uint8]] = {}
        results = []
        for format, data in matrices:
            panels, blocks, _ = data.shape
            if blocks * format.block_columns != x.width:
                raise ValueError(f"a matrix of {blocks * format.block_columns} columns meets rows of {x.width}")
            out = self._rows(x, panels * PANEL_ROWS)
            grid = Grid(x.used, self._capacity.rows, matmul.bundles(panels))
            if isinstance(format, Floating):
                floats = data.view(format.dtype)
                self._add("matmul", matmul.float_matmul, grid, x.data, floats, out.data, panels, blocks, isa=self._isa)
            else:
                assert isinstance(format, IntegerFormat)
                form = format.group_columns, activations.offset_factor(format, self._isa)
                if form not in quantized:
                    quantized[form] = self._quantize(x, *form)
                arguments = quantized[form], data, out.data, panels, blocks
                self._add("matmul", matmul.integer_matmul, grid, *arguments, format=format, isa=self._isa)
            results.append(out)
        self._pool.reserve(matmul.SCRATCH_BYTES)
        return results

    def rotate(self, x: Rows, frequencies: tuple[float, ...]) -> Rows:
        pairs = len(frequencies)
        if frequencies not in self._turns:
            turns = self._turns[frequencies] = zeros((self._capacity.rows, 2, pairs))
            self._each_row(rowwise.angles, x, self._step.positions, np.array(frequencies, np.float32), turns, pairs)
        self._each_row(rowwise.rotate, x, x.data, self._turns[frequencies], x.width, pairs)
        return x

    def attend(self, query: Rows, key: Rows, value: Rows, heads: Heads) -> Rows:
        step, size, out = self._step, heads.size, self._rows(query, query.width)
        summaries = self._buffer((step.max_summaries, heads.count, attention.summary_floats(size)), np.float32)
        cache = np.empty(0, np.float32 if self._capacity.exact else np.float16)  # `finish` fills it in, and the stride
        store = self._add(
            "attention", attention.store, Grid(step.rows, self._capacity.rows, heads.kv_count),
            cache, 0, key.data, value.data, step.places, heads.kv_count, size=size, isa=self._isa,
        )  # fmt: skip
        attend = self._add(
            "attention", attention.attend, Grid(step.job_count, 1, heads.kv_count),
            cache, 0, query.data, summaries, step.jobs, step.pages, step.positions,
            heads.count, heads.group, heads.skipped, heads.scale * LOG2_E, size=size, isa=self._isa,
        )  # fmt: skip
        grid = Grid(step.rows, _TASK_ROWS)
        self._add("attention", attention.conclude, grid, summaries, step.bounds, out.data, heads.count, size=size)
        self._cache_users += [(store, self._page_size), (attend, self._page_size)]
        self._page_size += heads.kv_count * 2 * size * PAGE_TOKENS
        self._pool.reserve(attention.scratch_bytes(size, heads.group))
        return out

    def swiglu(self, gate: Rows, up: Rows) -> Rows:
        self._each_row(rowwise.swiglu, gate, gate.data, up.data, gate.width)
        return gate

    def add_all_reduced(self, x: Rows, partial: Rows) -> Rows:
        parts = partial.data
        if len(self._parts) > 1:
            parts = self._parts
            send = self._each_row(rowwise.narrow, x, partial.data, parts[self._rank], x.width, isa=self._isa)
            send.gather_after = partial
        self._each_row(rowwise.add_parts, x, x.data, parts, self._step.parts, parts.shape[1], x.width, isa=self._isa)
        self._live_buffers = 0
        return x

    def finish(self, result: Rows) -> CpuProgram:
        """A page holds all layers, so the cache takes memory page by page. An odd stride spreads it over CPU caches."""
        stride = self._page_size | 2048
        cache = zeros((self._capacity.pages * stride,), np.float32 if self._capacity.exact else np.float16)
        for operation, start in self._cache_users:
            operation.arguments[:2] = cache[start:], stride
        return CpuProgram(self._pool, self._operations, self._step, self._inputs, result, self._parts)

    def _quantize(self, x: Rows, group_columns: int, factor: float) -> NDArray[np.uint8]:
        blocks = x.width // BLOCK_COLUMNS
        out = self._buffer((len(x.data), blocks, activations.block_bytes(group_columns)), np.uint8)
        self._each_row(activations.quantize, x, x.data, out, blocks, factor, group_columns=group_columns)
        return out

    def _buffer(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """Layers of one shape ask for the same buffers in the same order, and so share them."""
        self._live_buffers += 1
        key = self._live_buffers, shape, dtype
        if key not in self._buffers:
            self._buffers[key] = zeros(shape, dtype)
        return self._buffers[key]

    def _rows(self, like: Rows, width: int) -> Rows:
        return Rows(self._buffer((len(like.data), _padded(width)), np.float32), like.used)

    def _each_row(self, kernel: Callable[..., None], x: Rows, *arguments: Argument, **constants: object) -> Operation:
        return self._add("other", kernel, Grid(x.used, _TASK_ROWS), *arguments, **constants)

    def _add(
        self, kind: str, kernel: Callable[..., None], grid: Grid, *arguments: Argument, **constants: object
    ) -> Operation:
        address = self._compiler.address(Variant.of(kernel, arguments, **constants))
        self._operations.append(Operation(kind, address, grid, list(arguments)))
        return self._operations[-1]
