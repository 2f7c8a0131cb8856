"""A step as the kernels see it: counts, positions and pages in buffers that stay where they are."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from swarm_kernels.backend import PAGE_TOKENS, Batch, Capacity, Run, seen_pages
from swarm_kernels.jobs import JOB_ROWS, SPAN_TOKENS, AttentionJob, RecurrenceJob
from swarm_kernels.states import check_states

_SPARE_SUMMARIES = 1024
_SHARED_OUT_ROWS = 8  # a run this short has too few rows to occupy the threads, so its spans become separate jobs


def _zeros(*shapes: tuple[int, ...]) -> list[NDArray[np.int64]]:
    """Parts of one array, which a card gets in one copy."""
    *ends, size = accumulate(map(math.prod, shapes))
    return list(map(np.reshape, np.split(np.zeros(size, np.int64), ends), shapes))


class StepBuffers:
    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        counts, (self.positions, self.picks) = _zeros((4, 1), (2, capacity.rows))
        counts[:] = 1
        self.rows, self.output_rows, self.parts, self.one = counts
        self.caches = {0: CacheBuffers(capacity.rows, capacity.pages, 0)}  # by their window
        if capacity.window:
            self.caches[capacity.window] = CacheBuffers(capacity.rows, capacity.window_pages, capacity.window)
        self.states = StateBuffers(capacity.slots)

    def load(self, batch: Batch) -> None:
        """Kernels trust these numbers with raw pointers, so anything out of range raises ValueError here."""
        self._check(batch)
        for window, cache in self.caches.items():
            cache.load(batch.runs, [run.window_pages if window else run.pages for run in batch.runs])
        if self._capacity.recurrent:
            self.states.load(batch.runs)
        positions = [position for run in batch.runs for position in range(run.start, run.end)]
        self.rows[0], self.output_rows[0] = len(positions), len(batch.output_rows)
        self.positions[: len(positions)], self.picks[: len(batch.output_rows)] = positions, batch.output_rows

    def arrays(self) -> Iterator[NDArray[np.int64]]:
        for part in self, self.states, *self.caches.values():
            yield from (each for each in vars(part).values() if isinstance(each, np.ndarray))

    def _check(self, batch: Batch) -> None:
        capacity, rows = self._capacity, sum(run.count for run in batch.runs)
        if not 0 < rows == len(batch.inputs) <= capacity.rows or len(batch.output_rows) > capacity.output_rows:
            raise ValueError(f"a step of {rows} rows does not match its inputs or exceeds the capacity")
        if not all(0 <= row < rows for row in batch.output_rows):
            raise ValueError("an output row lies outside the step")
        for run in batch.runs:
            if not 0 <= run.start < run.end <= capacity.context:
                raise ValueError(f"positions {run.start} to {run.end} lie outside the context")


class StateBuffers:
    """The step's recurrent states, and a job for each run."""

    def __init__(self, slots: int) -> None:
        self.job_count, self.states, self.jobs = _zeros((1,), (2 * slots, 2), (slots, len(RecurrenceJob._fields)))

    def load(self, runs: Sequence[Run]) -> None:
        check_states(runs, len(self.jobs))
        row = first = 0
        for index, run in enumerate(runs):
            end = first + len(run.states)
            self.jobs[index] = RecurrenceJob(row, run.start, run.end, first, end - 1)
            self.states[first:end] = [(state.position, state.slot) for state in run.states]
            row, first = row + run.count, end
        self.job_count[0] = len(runs)


class CacheBuffers:
    """The step's pages in one kind of KV cache, and the jobs that attend to them."""

    def __init__(self, rows: int, pages: int, window: int) -> None:
        self._window, self.max_summaries = window, rows + _SPARE_SUMMARIES
        shapes = (1,), (pages,), (2, rows + 1), (self.max_summaries, len(AttentionJob._fields))
        self.job_count, self.pages, (self.places, self.bounds), self.jobs = _zeros(*shapes)

    def load(self, runs: Sequence[Run], tables: Sequence[Sequence[int]]) -> None:
        places: list[int] = []
        pages: list[int] = []
        jobs: list[AttentionJob] = []
        summaries: list[int] = []  # how many each row has
        spare = _SPARE_SUMMARIES
        for run, table in zip(runs, tables, strict=True):
            seen = seen_pages(run.start, run.end, self._window)
            if len(table) != len(seen):
                raise ValueError(f"positions {run.start} to {run.end} lie outside their pages")
            if min(table) < 0 or max(table) >= len(self.pages):
                raise ValueError("a page lies outside the KV cache")
            row, summary, origin = len(places), sum(summaries), len(pages) - seen.start
            spans = self._spans(run.start, run.end)
            if run.count <= _SHARED_OUT_ROWS and run.count * len(spans) <= spare:
                for i, span in enumerate(spans):
                    jobs.append(AttentionJob(row, run.count, span, span + 1, origin, summary + i, len(spans)))
                summaries += [len(spans)] * run.count
                spare -= run.count * len(spans)
            else:
                for i in range(0, run.count, JOB_ROWS):
                    rows = min(JOB_ROWS, run.count - i)
                    spans = self._spans(run.start + i, run.start + i + rows)
                    jobs.append(AttentionJob(row + i, rows, spans.start, spans.stop, origin, summary + i, 1))
                summaries += [1] * run.count
            pages += table
            for position in range(run.start, run.end):
                places.append(pages[origin + position // PAGE_TOKENS] * PAGE_TOKENS + position % PAGE_TOKENS)
        if len(pages) > len(self.pages):
            raise ValueError("a step names more pages than the KV cache has")
        self.job_count[0], self.jobs[: len(jobs)] = len(jobs), jobs
        self.places[: len(places)], self.pages[: len(pages)] = places, pages
        self.bounds[1 : len(summaries) + 1] = list(accumulate(summaries))

    def _spans(self, start: int, end: int) -> range:
        return range(seen_pages(start, end, self._window).start * PAGE_TOKENS // SPAN_TOKENS, -(-end // SPAN_TOKENS))
