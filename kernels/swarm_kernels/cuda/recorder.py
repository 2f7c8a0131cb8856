"""Records the back-end interface's operations as launches on a card."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from swarm_kernels.backend import Capacity, Heads
from swarm_kernels.cuda import attention, cublas, experts, matmul, recurrence, rowwise
from swarm_kernels.cuda.card import Card, Region
from swarm_kernels.cuda.memory import CardMemory
from swarm_kernels.cuda.program import CudaProgram
from swarm_kernels.formats.floating import Floating
from swarm_kernels.formats.layout import BLOCK_COLUMNS, PANEL_ROWS, Format
from swarm_kernels.program import Operation, Recorded, Rows
from swarm_kernels.recording import Kernel, Product, Recording


class CudaRecorder(Recording):
    _rowwise, _experts = rowwise, experts

    def __init__(self, card: Card, memory: CardMemory, width: int, capacity: Capacity, rank: int, devices: int) -> None:
        super().__init__(width, capacity, rank, devices)
        self._card, self._card_memory, self._narrowing = card, memory, {"kind": self._parts.dtype.name}
        self._band: Region | None = None
        self._latest_elementwise: Operation | None = None

    def _memory(self, count: int, dtype: DTypeLike) -> Region:
        return self._card_memory.zeros((count,), dtype)

    def _each_row(self, kernel: Kernel, x: Rows, *arguments: Any, **constants: Any) -> Operation:
        return self._each_element("other", kernel, x, *arguments, **constants)

    def _once(self, kernel: Kernel, *arguments: Any) -> None:
        self._add("other", kernel, self._inputs, *arguments)

    def _multiply(
        self, x: Rows, bunches: list[tuple[Format, list[Product]]], groups: NDArray[Any], group_count: NDArray[Any]
    ) -> None:
        floats = x.data, x.data
        quantized = floats if all(isinstance(format, Floating) for format, _ in bunches) else self._quantize(x)
        count = x.routes.routing.experts if x.routes else 1
        for format, products in bunches:
            dtype, inputs = (format.dtype, floats) if isinstance(format, Floating) else (np.dtype(np.int32), quantized)
            if parts := [(data.view(dtype), out.data, out.width // PANEL_ROWS) for data, out in products if out.width]:
                tensor_cores = matmul.has_tensor_cores(self._card.capability, format)
                band = self._cublas_band() if inputs is floats and x.width and not (x.routes or tensor_cores) else None
                launches = partial(
                    matmul.launches, format=format, columns=x.width, experts=count, tensor_cores=tensor_cores, band=band
                )
                self._add("matmul", launches, x, x.used, groups, group_count, *inputs, *parts)

    def _store(self, heads: Heads, key: Rows, *arguments: Any) -> Operation:
        kind = self._cache.dtype.name
        return self._each_element("attention", attention.store, key, *arguments, size=heads.size, kind=kind)

    def _attend(self, heads: Heads, job_count: NDArray[Any], *arguments: Any) -> Operation:
        launches = partial(attention.launches, heads=heads, context=self._capacity.context)
        return self._add("attention", launches, self._inputs, *arguments, job_count)

    def _conclude(self, heads: Heads, out: Rows, *arguments: Any) -> None:
        self._each_element("attention", attention.conclude, out, *arguments, size=heads.size)

    def _recur(self, heads: Heads, taps: int, job_count: NDArray[Any], *arguments: Any) -> None:
        launches = partial(recurrence.launches, heads=heads, taps=taps, slots=self._capacity.slots)
        self._add("attention", launches, self._inputs, *arguments, job_count)

    def _program(self, recorded: Recorded) -> CudaProgram:
        return CudaProgram(self._card, self._card_memory, self._capacity, recorded)

    def _cublas_band(self) -> Region | None:
        if self._capacity.rows >= cublas.CUBLAS_ROWS:
            self._band = self._band or self._memory(cublas.BAND_FLOATS, np.float32)
        return self._band

    def _quantize(self, x: Rows) -> tuple[NDArray[Any], NDArray[Any]]:
        """As part of the last launch, if each of its threads has just finished the same element of rows like these."""
        steps = x.data.size // BLOCK_COLUMNS + matmul.TALLEST  # a tile reads on past the last row
        codes, terms = self._buffer((steps, BLOCK_COLUMNS), np.uint8), self._buffer((steps, 4), np.float32)
        last, arguments = self._latest_elementwise, (x.data, codes, terms, x.width)
        if last and last.grid.used is x.used and last.grid.width == x.width:
            last.arguments[-1], self._latest_elementwise = arguments, None
        else:
            self._each_row(rowwise.quantize, x, *arguments)
        return codes.view(np.int32), terms

    def _each_element(self, kind: str, body: Kernel, x: Rows, /, *arguments: Any, **constants: Any) -> Operation:
        launches = partial(rowwise.launches, width=x.width, body=body, **constants)
        operation = self._add(kind, launches, x, *arguments, x.used, ())
        if body in (rowwise.rms_norm, rowwise.gated, rowwise.scale, rowwise.pick, attention.conclude):
            self._latest_elementwise = operation
        return operation

    def _add(self, kind: str, launches: Kernel, x: Rows, *arguments: Any) -> Operation:
        self._operations.append(Operation(kind, launches, x, list(arguments)))
        self._latest_elementwise = None
        return self._operations[-1]
