"""Times a back end's own kernels, on feed-forward blocks of zeros."""

from dataclasses import dataclass
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

from swarm.plan.survey import Speed
from swarm_kernels.backend import Backend, Batch, Capacity, MatrixShape, Program, Run, pages_for
from swarm_kernels.formats import FORMATS

_DECODING_WINDOWS, _PROMPT_WINDOWS = 5, 3


@dataclass(frozen=True)
class Trial:
    """The sizes that keep a kind of device busy."""

    width: int  # of square matrices
    prompt_rows: int
    weight_bytes: int  # for decoding to read: far more than the caches hold
    prompt_passes: int = 1  # over the same weights, so that getting the rows there counts for little


def time_kernels(backend: Backend[Any, Any], format: str, trial: Trial, seconds: float) -> Speed:
    width, rows, passes = max(trial.width, FORMATS[format].block_columns), trial.prompt_rows, trial.prompt_passes
    block = [MatrixShape(format, width, width)] * 3
    zeros = [np.zeros(FORMATS[format].shape(each.rows, each.columns), np.uint8) for each in block]
    block_bytes = sum(each.nbytes for each in zeros)
    blocks = max(1, trial.weight_bytes // block_bytes)
    matrices = backend.allocate(block * blocks)
    for matrix, packed in zip(matrices, zeros * blocks, strict=True):
        backend.place(matrix, 0, 0, packed)  # memory that was never written would all be one page
    window = seconds / (_DECODING_WINDOWS + _PROMPT_WINDOWS)
    decoding = _steps_per_second(_record(backend, matrices, 1, width), 1, width, window, _DECODING_WINDOWS)
    prompt = _steps_per_second(
        _record(backend, matrices[:3] * passes, rows, width), rows, width, window, _PROMPT_WINDOWS
    )
    return Speed(decoding * blocks * block_bytes, prompt * passes * rows * 3 * width * width)


def _record(backend: Backend[Any, Any], matrices: list[Any], rows: int, width: int) -> Program:
    ops = backend.record(width, Capacity(rows, rows, pages_for(rows), rows, exact=False), 0, 1)
    x, gain = ops.inputs(), np.ones(width, np.float32)
    for gate, up, down in zip(matrices[::3], matrices[1::3], matrices[2::3], strict=True):
        gated, scaled = ops.linear(ops.rms_norm(x, gain, 1e-5), gate, up)
        x = ops.add(x, ops.linear(ops.gated(gated, scaled, "silu"), down)[0])
        ops.forget()
    return ops.finish(ops.keep_output_rows(x))


def _steps_per_second(program: Program, rows: int, width: int, window_seconds: float, windows: int) -> float:
    """The mean within a window, so that a quota's pauses count; the median over them, so that a hiccup does not."""
    batch = Batch((Run(0, rows, tuple(range(pages_for(rows)))),), np.ones((rows, width), np.float32), ())
    rates = []
    for _ in range(windows):
        started, steps = perf_counter(), 0
        while not steps or perf_counter() - started < window_seconds:
            program.run(batch, lambda *_: 1)
            steps += 1
        rates.append(steps / (perf_counter() - started))
    return median(rates)
