"""Records the back-end interface's operations as calls to CPU kernels."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from swarm_kernels.backend import ALIGNMENT, PAGE_TOKENS, Capacity, DeltaWeights, Heads, Routing, padded, state_floats
from swarm_kernels.cpu import activations, attention, experts, matmul, products, recurrence, rowwise
from swarm_kernels.cpu.compiler import Argument, Compiler, Variant
from swarm_kernels.cpu.experts import Routes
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


class CpuRecorder:
    def __init__(
        self, compiler: Compiler, pool: Pool, isa: Isa, width: int, capacity: Capacity, rank: int, devices: int
    ) -> None:
        self._compiler, self._pool, self._isa = compiler, pool, isa
        self._width, self._capacity, self._rank = width, capacity, rank
        self._step = StepBuffers(capacity)
        self._one_group = np.array([0, 0, capacity.rows], np.int64), self._step.one
        self._inputs = Rows(zeros((capacity.rows, padded(width))), self._step.rows)
        self._parts = zeros((devices, self._inputs.data.size), np.float32 if capacity.exact else np.uint16)
        self._operations: list[Operation] = []
        self._buffers: dict[object, NDArray[Any]] = {}
        self._live_buffers = 0
        self._turns: dict[tuple[tuple[float, ...], float], NDArray[np.float32]] = {}
        self._cache_users: list[tuple[Operation, int, int]] = []  # with their window, and their place in a page
        self._page_sizes: Counter[int] = Counter()  # by window
        self._side_users: list[tuple[Operation, range]] = []

    def inputs(self) -> Rows:
        return self._inputs

    def side_inputs(self, columns: range) -> Rows:
        out, side = self._rows(self._inputs, len(columns)), np.empty(0, np.float32)  # `finish` fills it in
        take = self._each_row(rowwise.take_columns, out, side, out.data, 0, out.width, len(columns))
        self._side_users.append((take, columns))
        return out

    def keep_output_rows(self, x: Rows) -> Rows:
        out = Rows(zeros((self._capacity.output_rows, x.width)), self._step.output_rows)
        self._each_row(rowwise.pick, out, x.data, self._step.picks, out.data, x.width)
        return out

    def rms_norm(self, x: Rows, gain: NDArray[np.float32], epsilon: float, size: int | None = None) -> Rows:
        out, gain = self._rows(x, x.width), np.pad(gain, (0, padded(size or x.width) - len(gain)))
        self._each_row(rowwise.rms_norm, x, x.data, gain, out.data, x.width, len(gain), size or self._width, epsilon)
        return out

    def linear(self, x: Rows, *matrices: Matrix) -> list[Rows]:
        quantized: dict[tuple[int, float], NDArray[np.uint8]] = {}
        results, count = [], x.routes.routing.experts if x.routes else 1
        alike: dict[Format, list[tuple[NDArray[Any], Rows]]] = {}
        for format, data in matrices:
            panels, blocks, _ = data.shape
            if blocks * format.block_columns != x.width:
                raise ValueError(f"a matrix of {blocks * format.block_columns} columns meets rows of {x.width}")
            results.append(self._rows(x, panels // count * PANEL_ROWS))
            alike.setdefault(format, []).append((data, results[-1]))
        for format, parts in alike.items():
            if isinstance(format, Floating):
                self._multiply(matmul.float_matmul, x.data, [(data.view(format.dtype), out) for data, out in parts])
            else:
                assert isinstance(format, IntegerFormat)
                form = format.group_columns, activations.offset_factor(format, self._isa)
                if form not in quantized:
                    quantized[form] = self._quantize(x, *form)
                self._multiply(matmul.integer_matmul, quantized[form], parts, format=format)
        self._pool.reserve(matmul.SCRATCH_BYTES)
        return results

    def add_bias(self, x: Rows, bias: NDArray[np.float32]) -> Rows:
        if x.routes:
            biases = bias.reshape(x.routes.routing.experts, x.width)
            self._each_row(experts.add_bias, x, x.data, biases, x.routes.owners, x.width)
        else:
            self._each_row(rowwise.add, x, x.data, bias.reshape(x.width), x.width, 0)
        return x

    def scale(self, x: Rows, factor: float) -> Rows:
        if factor != 1:
            self._each_row(rowwise.scale, x, x.data, x.width, factor)
        return x

    def soft_cap(self, x: Rows, cap: float) -> Rows:
        self._each_row(rowwise.soft_cap, x, x.data, x.width, cap)
        return x

    def rotate(self, x: Rows, frequencies: tuple[float, ...], gain: float = 1.0) -> Rows:
        pairs = len(frequencies)
        if (frequencies, gain) not in self._turns:
            turns = self._turns[frequencies, gain] = zeros((self._capacity.rows, 2, pairs))
            rates = np.array(frequencies, np.float32)
            self._each_row(rowwise.angles, x, self._step.positions, rates, turns, pairs, gain)
        self._each_row(rowwise.rotate, x, x.data, self._turns[frequencies, gain], x.width, pairs)
        return x

    def store(self, key: Rows, value: Rows, heads: Heads) -> int:
        paged, start = self._step.caches[heads.window], self._page_sizes[heads.window]
        self._page_sizes[heads.window] += heads.kv_count * 2 * heads.size * PAGE_TOKENS
        grid = Grid(self._step.rows, self._capacity.rows, heads.kv_count)
        self._on_cache(attention.store, grid, heads, start, key.data, value.data, paged.places, heads.kv_count)
        return start

    def attend(self, query: Rows, stored: int, heads: Heads, sinks: NDArray[np.float32] | None = None) -> Rows:
        step, size, out = self._step, heads.size, self._rows(query, query.width)
        paged, window = step.caches[heads.window], heads.window or self._capacity.context
        summaries = self._buffer((paged.max_summaries, heads.count, attention.summary_floats(size)), np.float32)
        self._on_cache(
            attention.attend, Grid(paged.job_count, 1, heads.kv_count), heads, stored,
            query.data, summaries, paged.jobs, paged.pages, step.positions,
            heads.count, heads.group, heads.skipped, heads.scale * LOG2_E, window,
        )  # fmt: skip
        sinks = np.full(heads.count, -np.inf, np.float32) if sinks is None else sinks * np.float32(LOG2_E)
        self._add(
            "attention", attention.conclude, Grid(step.rows, _TASK_ROWS),
            summaries, paged.bounds, sinks.reshape(heads.count), out.data, heads.count, size=size,
        )  # fmt: skip
        self._pool.reserve(attention.scratch_bytes(size, heads.group))
        return out

    def recur(
        self, query: Rows, key: Rows, value: Rows, decay: Rows, write: Rows, heads: Heads, weights: DeltaWeights
    ) -> Rows:
        step, out, taps = self._step.states, self._rows(value, value.width), weights.filters[0].shape[1]
        kv_heads = [(heads.skipped + head) // heads.group for head in range(heads.count)]
        filters = recurrence.arrange_filters(weights.filters, kv_heads, heads.size)
        sources = np.array(list(zip(kv_heads, weights.columns, strict=True)), np.int64)
        slots = zeros((self._capacity.slots, heads.count, state_floats(heads.size, taps)))
        self._add(
            "attention", recurrence.recur, Grid(step.job_count, 1, heads.count),
            slots, query.data, key.data, value.data, decay.data, write.data, out.data, filters, weights.rates, sources,
            step.jobs, step.states, heads.count, heads.kv_count, decay.width, heads.scale, size=heads.size, taps=taps,
        )  # fmt: skip
        self._pool.reserve(4 * state_floats(heads.size, taps))
        return out

    def gated(self, gate: Rows, up: Rows, activation: str) -> Rows:
        self._each_row(rowwise.gated, gate, gate.data, up.data, gate.width, activation=activation)
        return gate

    def weigh(self, x: Rows, scores: Rows) -> Rows:
        self._each_row(rowwise.weigh, x, x.data, scores.data, x.width, scores.width)
        return x

    def dispatch(self, x: Rows, scores: Rows, routing: Routing, gains: NDArray[np.float32] | None = None) -> Rows:
        copies, sizes = len(x.data) * routing.chosen, (routing.experts, routing.chosen)
        picks, places, sources, owners = self._buffer((4, copies), np.int64)
        weights, counts = self._buffer((copies,), np.float32), self._buffer((2,), np.int64)
        groups = self._buffer((routing.experts, products.GROUP_WORDS), np.int64)
        gains = np.ones(routing.experts, np.float32) if gains is None else gains
        normalized, one_task = int(routing.normalized), Grid(self._step.one, 1)
        self._each_row(experts.choose, x, scores.data, picks, weights, gains, scores.width, *sizes, normalized)
        self._add("other", experts.sort, one_task, x.used, picks, places, sources, owners, groups, counts, *sizes)
        routes = Routes(routing, x.used, weights, places, owners, groups, counts[1:])
        out = Rows(self._buffer((copies, x.width), np.float32), counts[:1], routes)
        self._each_row(rowwise.pick, out, x.data, sources, out.data, x.width)
        return out

    def combine(self, copies: Rows) -> Rows:
        assert copies.routes
        routes, width, chosen = copies.routes, copies.width, copies.routes.routing.chosen
        out = Rows(self._buffer((len(copies.data) // chosen, width), np.float32), routes.rows)
        self._each_row(experts.combine, out, copies.data, routes.places, routes.weights, out.data, width, chosen)
        return out

    def all_reduce(self, partial: Rows) -> Rows:
        if len(self._parts) > 1:
            parts, x, width = self._parts, partial.data, partial.width
            self._each_row(rowwise.narrow, partial, x, parts[self._rank], width, isa=self._isa).gather_after = partial
            self._each_row(rowwise.sum_parts, partial, x, parts, self._step.parts, parts.shape[1], width, isa=self._isa)
        return partial

    def add(self, x: Rows, y: Rows) -> Rows:
        self._each_row(rowwise.add, x, x.data, y.data, x.width, y.width)
        return x

    def forget(self) -> None:
        self._live_buffers = 0

    def finish(self, result: Rows) -> CpuProgram:
        """A page holds all its layers, so a cache grows page by page. An odd stride spreads it over CPU caches."""
        strides = {window: size | 2048 for window, size in self._page_sizes.items()}
        dtype = np.float32 if self._capacity.exact else np.float16
        caches = {each: zeros((len(self._step.caches[each].pages) * strides[each],), dtype) for each in strides}
        for operation, window, start in self._cache_users:
            operation.arguments[:2] = caches[window][start:], strides[window]
        width = max((columns.stop for _, columns in self._side_users), default=0)
        side = zeros((self._capacity.rows, width + ALIGNMENT))
        for operation, columns in self._side_users:
            operation.arguments[0], operation.arguments[2] = side[:, columns.start :], width + ALIGNMENT
        return CpuProgram(self._pool, self._operations, self._step, self._inputs, side[:, :width], result, self._parts)

    def _on_cache(self, kernel: Callable[..., None], grid: Grid, heads: Heads, start: int, *rest: Argument) -> None:
        cache = np.empty(0, np.float32 if self._capacity.exact else np.float16)  # `finish` fills it in, and the stride
        operation = self._add("attention", kernel, grid, cache, 0, *rest, size=heads.size, isa=self._isa)
        self._cache_users.append((operation, heads.window, start))

    def _multiply(
        self, product: Callable[..., None], x: NDArray[Any], parts: list[tuple[NDArray[Any], Rows]], **constants: object
    ) -> None:
        for start in range(0, len(parts), products.MATRICES):
            words: list[Argument] = []
            bundles, together = 0, parts[start : start + products.MATRICES]
            for index in range(products.MATRICES):  # spare places get no tasks, and so one kernel serves all
                matrix, out = together[index % len(together)]
                words += matrix, out.data, out.width // PANEL_ROWS, bundles
                bundles += matmul.bundles(out.width // PANEL_ROWS) if index < len(together) else 0
            groups, count = (out.routes.groups, out.routes.group_count) if out.routes else self._one_group
            _, blocks, block_size = matrix.shape
            self._add(
                "matmul", products.multiply, Grid(count, 1, bundles),
                groups, count, out.used, bundles, x, blocks, blocks * block_size, *words,
                product=product.__name__, isa=self._isa, **constants,
            )  # fmt: skip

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
        return Rows(self._buffer((len(like.data), padded(width)), np.float32), like.used, like.routes)

    def _each_row(self, kernel: Callable[..., None], x: Rows, *arguments: Argument, **constants: object) -> Operation:
        return self._add("other", kernel, Grid(x.used, _TASK_ROWS), *arguments, **constants)

    def _add(
        self, kind: str, kernel: Callable[..., None], grid: Grid, *arguments: Argument, **constants: object
    ) -> Operation:
        address = self._compiler.address(Variant.of(kernel, arguments, **constants))
        self._operations.append(Operation(kind, address, grid, list(arguments)))
        return self._operations[-1]
