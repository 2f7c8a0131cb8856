"""Cuts a large step into two batches, which give the same bits if the first is ahead of the second in every layer."""

from bisect import bisect_left
from dataclasses import replace
from itertools import accumulate

from swarm.wire.routes import LEAST_HALVED_ROWS
from swarm_kernels.backend import UNSETTLED_ROWS, Batch, Capacity, Run, State, pages_for, seen_pages


def half_capacity(capacity: Capacity) -> Capacity:
    """For either half, and for a step that is too small to cut."""
    rows = max(LEAST_HALVED_ROWS, capacity.rows // 2 + 1 + UNSETTLED_ROWS)
    return replace(capacity, rows=rows, output_rows=min(rows, capacity.output_rows), step_rows=capacity.rows)


def halve(batch: Batch, window: int) -> tuple[Batch, Batch]:
    ends = list(accumulate(run.count for run in batch.runs))
    if ends[-1:] != [len(batch.inputs)] or list(batch.output_rows) != sorted(batch.output_rows):
        raise ValueError("a step's runs do not match its inputs, or its output rows are out of order")
    index = bisect_left(ends, ends[-1] // 2)
    run, origin = batch.runs[index], batch.runs[index].end - ends[index]  # the position of the step's row 0, in it
    position = max(run.start, min([origin + ends[-1] // 2, *(state.position for state in run.states[-1:])]))
    early, late = _cut(run, position, window)
    row, outputs = position - origin, bisect_left(batch.output_rows, position - origin)
    later_outputs = tuple(each - row for each in batch.output_rows[outputs:])
    return (
        Batch(batch.runs[:index] + early, batch.inputs[:row], batch.output_rows[:outputs], batch.side_inputs[:row]),
        Batch(late + batch.runs[index + 1 :], batch.inputs[row:], later_outputs, batch.side_inputs[row:]),
    )


def _cut(run: Run, position: int, window: int) -> tuple[tuple[Run, ...], tuple[Run, ...]]:
    """Its part before this position and its part from there, if it has them. They meet in the sequence's own slot."""
    if position in (run.start, run.end):
        return ((), (run,)) if position == run.start else ((run,), ())
    early, late = run.states, run.states
    if run.states:
        passed = sum(each.position <= position for each in run.states[:-1])
        meeting = State(position, run.states[-1].slot)
        early, late = (*run.states[:passed], meeting), (meeting, *run.states[passed:])
    first_page = seen_pages(run.start, run.end, window).start

    def part(start: int, end: int, states: tuple[State, ...]) -> tuple[Run]:
        seen = seen_pages(start, end, window)
        window_pages = run.window_pages[seen.start - first_page : seen.stop - first_page]
        return (Run(start, end - start, run.pages[: pages_for(end)], window_pages, states),)

    return part(run.start, position, early), part(position, run.end, late)
