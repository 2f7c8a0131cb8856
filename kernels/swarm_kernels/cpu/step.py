"""A step as the kernels see it: counts, positions and pages in buffers that stay where they are."""

from itertools import accumulate

import numpy as np

from swarm_kernels.backend import PAGE_TOKENS, Batch, Capacity
from swarm_kernels.cpu.attention import JOB_ROWS, SPAN_TOKENS, Job

_SPARE_SUMMARIES = 1024
_SHARED_OUT_ROWS = 8  # a run this short has too few rows to occupy the threads, so its spans become separate jobs


class StepBuffers:
    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        self.max_summaries = capacity.rows + _SPARE_SUMMARIES
        self.rows, self.output_rows, self.job_count, self.parts = np.ones((4, 1), np.int64)
        self.positions, self.places, self.picks, self.bounds = np.zeros((4, capacity.rows + 1), np.int64)
        self.jobs = np.zeros((self.max_summaries, len(Job._fields)), np.int64)
        self.pages = np.zeros(capacity.pages, np.int64)

    def load(self, batch: Batch) -> None:
        """Kernels trust these numbers with raw pointers, so anything out of range raises ValueError here."""
        self._check(batch)
        positions: list[int] = []
        places: list[int] = []
        pages: list[int] = []
        jobs: list[Job] = []
        summaries: list[int] = []  # how many each row has
        spare = _SPARE_SUMMARIES
        for run in batch.runs:
            row, summary, end = len(positions), sum(summaries), run.start + run.count
            spans = -(-end // SPAN_TOKENS)
            if run.count <= _SHARED_OUT_ROWS and run.count * spans <= spare:
                jobs += [Job(row, run.count, i, i + 1, len(pages), summary + i, spans) for i in range(spans)]
                summaries += [spans] * run.count
                spare -= run.count * spans
            else:
                for i in range(0, run.count, JOB_ROWS):
                    rows = min(JOB_ROWS, run.count - i)
                    jobs.append(
                        Job(row + i, rows, 0, -(-(run.start + i + rows) // SPAN_TOKENS), len(pages), summary + i, 1)
                    )
                summaries += [1] * run.count
            positions += range(run.start, end)
            places += [run.pages[p // PAGE_TOKENS] * PAGE_TOKENS + p % PAGE_TOKENS for p in range(run.start, end)]
            pages += run.pages
        self.rows[0], self.output_rows[0], self.job_count[0] = len(positions), len(batch.output_rows), len(jobs)
        self.positions[: len(positions)], self.places[: len(places)] = positions, places
        self.picks[: len(batch.output_rows)] = batch.output_rows
        self.bounds[1 : len(summaries) + 1] = list(accumulate(summaries))
        self.jobs[: len(jobs)], self.pages[: len(pages)] = jobs, pages

    def _check(self, batch: Batch) -> None:
        capacity, rows = self._capacity, sum(run.count for run in batch.runs)
        if not 0 < rows == len(batch.inputs) <= capacity.rows or len(batch.output_rows) > capacity.output_rows:
            raise ValueError(f"a step of {rows} rows does not match its inputs or exceeds the capacity")
        if not all(0 <= row < rows for row in batch.output_rows):
            raise ValueError("an output row lies outside the step")
        for run in batch.runs:
            end = run.start + run.count
            if not 0 <= run.start < end <= capacity.context or len(run.pages) != -(-end // PAGE_TOKENS):
                raise ValueError(f"positions {run.start} to {end} lie outside the context or their pages")
            if min(run.pages) < 0 or max(run.pages) >= capacity.pages:
                raise ValueError("a page lies outside the KV cache")
        if sum(len(run.pages) for run in batch.runs) > len(self.pages):
            raise ValueError("a step names more pages than the KV cache has")
