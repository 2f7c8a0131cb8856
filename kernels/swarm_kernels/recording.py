"""What recording is on every kind of device: the buffers of each operation, and the arguments of its kernels."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from swarm_kernels.backend import ALIGNMENT, PAGE_TOKENS, Capacity, DeltaWeights, Heads, Routing, padded, state_floats
from swarm_kernels.floats import LOG2_E
from swarm_kernels.formats.layout import PANEL_ROWS, Format
from swarm_kernels.jobs import GROUP_WORDS, MATRICES, summary_floats
from swarm_kernels.matrices import Matrix
from swarm_kernels.memory import zeros
from swarm_kernels.program import Operation, Pause, Recorded, RecordedProgram, Routes, Rows
from swarm_kernels.step import StepBuffers

Kernel = Callable[..., Any]
Product = tuple[Any, Rows]  # a matrix's data, and its result


class Recording(ABC):
    """A back end has modules `rowwise` and `experts`, whose kernels have the same names and arguments in all."""

    _rowwise: Any
    _experts: Any
    _narrowing: dict[str, Any]  # the constants of the kernels that round partial sums

    def __init__(self, width: int, capacity: Capacity, rank: int, devices: int) -> None:
        self._width, self._capacity, self._rank, self._devices = width, capacity, rank, devices
        self._lasting: list[Any] = []
        self.begin_again()

    def begin_again(self) -> None:
        width, capacity, devices, self._lasting_used = self._width, self._capacity, self._devices, 0
        self._step = StepBuffers(capacity)
        self._one_group = np.array([0, 0, capacity.rows], np.int64), self._step.one
        self._inputs = Rows(zeros((capacity.rows, padded(width))), self._step.rows)
        self._parts = zeros((devices, self._inputs.data.size), np.float32 if capacity.exact else np.uint16)
        self._cache = np.empty(0, np.float32 if capacity.exact else np.float16)  # stands in until `finish`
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
        take = self._each_row(self._rowwise.take_columns, out, side, out.data, 0, out.width, len(columns))
        self._side_users.append((take, columns))
        return out

    def keep_output_rows(self, x: Rows) -> Rows:
        out = Rows(zeros((self._capacity.output_rows, x.width)), self._step.output_rows)
        self._each_row(self._rowwise.pick, out, x.data, self._step.picks, out.data, x.width)
        return out

    def rms_norm(self, x: Rows, gain: NDArray[np.float32], epsilon: float, size: int | None = None) -> Rows:
        out, gain = self._rows(x, x.width), np.pad(gain, (0, padded(size or x.width) - len(gain)))
        widths = x.width, len(gain), size or self._width
        self._each_row(self._rowwise.rms_norm, x, x.data, gain, out.data, *widths, epsilon)
        return out

    def linear(self, x: Rows, *matrices: Matrix) -> list[Rows]:
        results, count = [], x.routes.routing.experts if x.routes else 1
        alike: dict[Format, list[Product]] = {}
        for format, data in matrices:
            panels, blocks, _ = data.shape
            if blocks * format.block_columns != x.width:
                raise ValueError(f"a matrix of {blocks * format.block_columns} columns meets rows of {x.width}")
            results.append(self._rows(x, panels // count * PANEL_ROWS))
            alike.setdefault(format, []).append((data, results[-1]))
        bunches = [(f, each[i : i + MATRICES]) for f, each in alike.items() for i in range(0, len(each), MATRICES)]
        self._multiply(x, bunches, *((x.routes.groups, x.routes.group_count) if x.routes else self._one_group))
        return results

    def add_bias(self, x: Rows, bias: NDArray[np.float32]) -> Rows:
        if x.routes:
            biases = bias.reshape(x.routes.routing.experts, x.width)
            self._each_row(self._experts.add_bias, x, x.data, biases, x.routes.owners, x.width)
        else:
            self._each_row(self._rowwise.add, x, x.data, bias.reshape(x.width), x.width, 0)
        return x

    def scale(self, x: Rows, factor: float) -> Rows:
        if factor != 1:
            self._each_row(self._rowwise.scale, x, x.data, x.width, factor)
        return x

    def soft_cap(self, x: Rows, cap: float) -> Rows:
        self._each_row(self._rowwise.soft_cap, x, x.data, x.width, cap)
        return x

    def rotate(self, x: Rows, frequencies: tuple[float, ...], gain: float = 1.0) -> Rows:
        pairs = len(frequencies)
        if (frequencies, gain) not in self._turns:
            turns = self._turns[frequencies, gain] = zeros((self._capacity.rows, 2 * pairs))
            rates = np.array(frequencies, np.float32)
            self._each_row(self._rowwise.angles, Rows(turns, x.used), self._step.positions, rates, turns, pairs, gain)
        self._each_row(self._rowwise.rotate, x, x.data, self._turns[frequencies, gain], x.width, pairs)
        return x

    def store(self, key: Rows, value: Rows, heads: Heads) -> int:
        start, places = self._page_sizes[heads.window], self._step.caches[heads.window].places
        self._page_sizes[heads.window] += heads.kv_count * 2 * heads.size * PAGE_TOKENS
        operation = self._store(heads, key, self._cache, 0, key.data, value.data, places, heads.kv_count)
        self._cache_users.append((operation, heads.window, start))
        return start

    def attend(self, query: Rows, stored: int, heads: Heads, sinks: NDArray[np.float32] | None = None) -> Rows:
        paged, out = self._step.caches[heads.window], self._rows(query, query.width)
        summaries = self._buffer((paged.max_summaries, heads.count, summary_floats(heads.size)), np.float32)
        operation = self._attend(
            heads, paged.job_count,
            self._cache, 0, query.data, summaries, paged.jobs, paged.pages, self._step.positions,
            heads.count, heads.group, heads.skipped, heads.scale * LOG2_E, heads.window or self._capacity.context,
        )  # fmt: skip
        self._cache_users.append((operation, heads.window, stored))
        sinks = np.full(heads.count, -np.inf, np.float32) if sinks is None else sinks * np.float32(LOG2_E)
        self._conclude(heads, out, summaries, paged.bounds, sinks.reshape(heads.count), out.data, heads.count)
        return out

    def recur(
        self, query: Rows, key: Rows, value: Rows, decay: Rows, write: Rows, heads: Heads, weights: DeltaWeights
    ) -> Rows:
        step, out, taps = self._step.states, self._rows(value, value.width), weights.filters[0].shape[1]
        kv_heads = [(heads.skipped + head) // heads.group for head in range(heads.count)]
        queries, keys, values = (each.reshape(-1, heads.size, taps) for each in weights.filters)
        filters = np.hstack([queries[kv_heads], keys[kv_heads], values]).mT.copy()  # (heads, taps, 3 * size)
        sources = np.array(list(zip(kv_heads, weights.columns, strict=True)), np.int64)
        slots = self._lasting_memory(self._capacity.slots * heads.count * state_floats(heads.size, taps), np.float32)
        self._recur(
            heads, taps, step.job_count,
            slots, query.data, key.data, value.data, decay.data, write.data, out.data, filters, weights.rates, sources,
            step.jobs, step.states, heads.count, heads.kv_count, decay.width, heads.scale,
        )  # fmt: skip
        return out

    def gated(self, gate: Rows, up: Rows, activation: str) -> Rows:
        self._each_row(self._rowwise.gated, gate, gate.data, up.data, gate.width, activation=activation)
        return gate

    def weigh(self, x: Rows, scores: Rows) -> Rows:
        self._each_row(self._rowwise.weigh, x, x.data, scores.data, x.width, scores.width)
        return x

    def dispatch(self, x: Rows, scores: Rows, routing: Routing, gains: NDArray[np.float32] | None = None) -> Rows:
        copies, sizes = len(x.data) * routing.chosen, (routing.experts, routing.chosen)
        picks, places, sources, owners = self._buffer((4, copies), np.int64)
        weights, counts = self._buffer((copies,), np.float32), self._buffer((2,), np.int64)
        groups = self._buffer((routing.experts, GROUP_WORDS), np.int64)
        gains = np.ones(routing.experts, np.float32) if gains is None else gains
        choice = picks, weights, gains, scores.width, *sizes, int(routing.normalized)
        self._each_row(self._experts.choose, scores, scores.data, *choice)
        self._once(self._experts.sort, x.used, picks, places, sources, owners, groups, counts, *sizes)
        routes = Routes(routing, x.used, weights, places, owners, groups, counts[1:])
        out = Rows(self._buffer((copies, x.width), np.float32), counts[:1], routes)
        self._each_row(self._rowwise.pick, out, x.data, sources, out.data, x.width)
        return out

    def combine(self, copies: Rows) -> Rows:
        assert copies.routes
        routes, width, chosen = copies.routes, copies.width, copies.routes.routing.chosen
        out = Rows(self._buffer((len(copies.data) // chosen, width), np.float32), routes.rows)
        self._each_row(self._experts.combine, out, copies.data, routes.places, routes.weights, out.data, width, chosen)
        return out

    def all_reduce(self, partial: Rows, silent: tuple[int, ...] = ()) -> Rows:
        if len(self._parts) > 1:
            parts, x, width, fixed = self._parts, partial.data, partial.width, self._narrowing
            narrow = self._each_row(self._rowwise.narrow, partial, x, parts[self._rank], width, **fixed)
            narrow.gather_after = Pause(partial.used, silent)
            self._each_row(self._rowwise.sum_parts, partial, x, parts, self._step.parts, parts.shape[1], width, **fixed)
        return partial

    def add(self, x: Rows, y: Rows) -> Rows:
        self._each_row(self._rowwise.add, x, x.data, y.data, x.width, y.width)
        return x

    def forget(self) -> None:
        self._live_buffers = 0

    def finish(self, result: Rows) -> RecordedProgram:
        """A page holds all its layers, so a cache grows page by page. An odd stride spreads it over CPU caches."""
        strides = {window: size | 2048 for window, size in self._page_sizes.items()}
        sizes = {window: len(self._step.caches[window].pages) * stride for window, stride in strides.items()}
        caches = {window: self._lasting_memory(size, self._cache.dtype) for window, size in sizes.items()}
        for operation, window, start in self._cache_users:
            operation.arguments[:2] = caches[window][start:], strides[window]
        width = max((columns.stop for _, columns in self._side_users), default=0)
        side = zeros((self._capacity.rows, width + ALIGNMENT))
        for operation, columns in self._side_users:
            operation.arguments[0], operation.arguments[2] = side[:, columns.start :], width + ALIGNMENT
        arrays = self._inputs, side, width, result, self._parts, self._rank
        return self._program(Recorded(self._operations, self._step, *arrays))

    def _buffer(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """Layers of one shape ask for the same buffers in the same order, and so share them."""
        self._live_buffers += 1
        key = self._live_buffers, shape, dtype
        if key not in self._buffers:
            self._buffers[key] = zeros(shape, dtype)
        return self._buffers[key]

    def _lasting_memory(self, count: int, dtype: DTypeLike) -> Any:
        """For what outlives a step. A second recording asks for the same in the same order, and so shares it."""
        if self._lasting_used == len(self._lasting):
            self._lasting.append(self._memory(count, dtype))
        self._lasting_used += 1
        return self._lasting[self._lasting_used - 1]

    def _rows(self, like: Rows, width: int) -> Rows:
        return Rows(self._buffer((len(like.data), padded(width)), np.float32), like.used, like.routes)

    @abstractmethod
    def _memory(self, count: int, dtype: DTypeLike) -> Any:
        """Zeros that only kernels touch."""

    @abstractmethod
    def _each_row(self, kernel: Kernel, x: Rows, *arguments: Any, **constants: object) -> Operation:
        """For the rows that the step fills of `x`, which is as wide as the kernel's work."""

    @abstractmethod
    def _once(self, kernel: Kernel, *arguments: Any) -> None: ...

    @abstractmethod
    def _multiply(
        self, x: Rows, bunches: list[tuple[Format, list[Product]]], groups: NDArray[Any], group_count: NDArray[Any]
    ) -> None: ...

    @abstractmethod
    def _store(self, heads: Heads, key: Rows, *arguments: Any) -> Operation: ...

    @abstractmethod
    def _attend(self, heads: Heads, job_count: NDArray[Any], *arguments: Any) -> Operation: ...

    @abstractmethod
    def _conclude(self, heads: Heads, out: Rows, *arguments: Any) -> None: ...

    @abstractmethod
    def _recur(self, heads: Heads, taps: int, job_count: NDArray[Any], *arguments: Any) -> None: ...

    @abstractmethod
    def _program(self, recorded: Recorded) -> RecordedProgram: ...
