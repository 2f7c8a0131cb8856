"""Times a back end's own kernels, on feed-forward blocks of zeros."""

from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

from swarm.plan.survey import Speed
from swarm_kernels.backend import Backend, Batch, Capacity, MatrixShape, Program, Run, pages_for
from swarm_kernels.formats import FORMATS

_WIDTH, _COLUMNS, _PROMPT_ROWS = 2048, 2048, 128
_DECODING_WINDOWS, _PROMPT_WINDOWS = 5, 3


def time_kernels(backend: Backend[Any, Any], format: str, weight_bytes: int, seconds: float) -> Speed:
    """Decoding reads about `weight_bytes`, which should be far more than the caches hold."""
    block = [MatrixShape(format, *size) for size in ((_COLUMNS, _WIDTH), (_COLUMNS, _WIDTH), (_WIDTH, _COLUMNS))]
    zeros = [np.zeros(FORMATS[format].shape(each.rows, each.columns), np.uint8) for each in block]
    block_bytes = sum(each.nbytes for each in zeros)
    blocks = max(1, weight_bytes // block_bytes)
    matrices = backend.allocate(block * blocks)
    for matrix, packed in zip(matrices, zeros * blocks, strict=True):
        backend.place(matrix, 0, 0, packed)  # memory that was never written would all be one page
    window = seconds / (_DECODING_WINDOWS + _PROMPT_WINDOWS)
    decoding = _steps_per_second(_record(backend, matrices, 1), 1, window, _DECODING_WINDOWS)
    prompt = _steps_per_second(_record(backend, matrices[:3], _PROMPT_ROWS), _PROMPT_ROWS, window, _PROMPT_WINDOWS)
    return Speed(decoding * blocks * block_bytes, prompt * _PROMPT_ROWS * 3 * _WIDTH * _COLUMNS)


def _record(backend: Backend[Any, Any], matrices: list[Any], rows: int) -> Program:
    ops = backend.record(_WIDTH, Capacity(rows, rows, pages_for(rows), rows, exact=False), 0, 1)
    x, gain = ops.inputs(), np.ones(_WIDTH, np.float32)
    for gate, up, down in zip(matrices[::3], matrices[1::3], matrices[2::3], strict=True):
        gated, scaled = ops.linear(ops.rms_norm(x, gain, 1e-5), gate, up)
        x = ops.add(x, ops.linear(ops.gated(gated, scaled, "silu"), down)[0])
    return ops.finish(x)


def _steps_per_second(program: Program, rows: int, window_seconds: float, windows: int) -> float:
    """The mean within a window, so that a quota's pauses count; the median over them, so that a hiccup does not."""
    batch = Batch((Run(0, rows, tuple(range(pages_for(rows)))),), np.ones((rows, _WIDTH), np.float32), ())
    rates = []
    for _ in range(windows):
        started, steps = perf_counter(), 0
        while not steps or perf_counter() - started < window_seconds:
            program.run(batch, len)
            steps += 1
        rates.append(steps / (perf_counter() - started))
    return median(rates)
