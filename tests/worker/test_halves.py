"""Cutting the scheduler's own steps in two."""

import random

import numpy as np
import pytest

from swarm.generation.scheduler import Scheduler, Sequence
from swarm.wire.routes import LEAST_HALVED_ROWS
from swarm.worker.halves import half_capacity, halve
from swarm_kernels.backend import PAGE_TOKENS, Batch, Capacity, Run, seen_pages
from swarm_kernels.step import StepBuffers


def rows_of(batch, window):
    """For each row: its input, its position, the pages that it attends to, and whether it gives logits."""
    places = [(run, position) for run in batch.runs for position in range(run.start, run.end)]
    for row, (run, position) in enumerate(places):
        first = seen_pages(run.start, run.end, window).start
        seen = [run.window_pages[page - first] for page in seen_pages(position, position + 1, window)]
        pages = run.pages[: position // PAGE_TOKENS + 1]
        yield batch.inputs[row, 0], batch.side_inputs[row, 0], position, pages, seen, row in batch.output_rows


def saved(batch):
    return {state.slot: state.position for run in batch.runs for state in run.states[1:]}


def steps(draw, capacity):
    scheduler, opening = Scheduler(capacity), draw.choices(range(9), k=150)
    prompts = [opening[: draw.choice([0, 150])] + draw.choices(range(9), k=draw.randint(1, 300)) for _ in range(12)]
    scheduler.add(*(Sequence(each, len(each) - draw.choice([1, min(5, len(each))])) for each in prompts))
    while slots := scheduler.schedule(lambda ready: {each: (1,) * draw.randrange(12) for each in ready}):
        ends = np.cumsum([slot.run.count for slot in slots])
        outputs = tuple(row for slot, end in zip(slots, ends, strict=True) for row in range(end - slot.outputs, end))
        inputs = np.arange(ends[-1], dtype=np.float32)[:, None]
        yield Batch(tuple(slot.run for slot in slots), inputs, outputs, -inputs)
        for sequence, run, _, _ in slots:
            if run.end >= len(sequence.tokens):
                sequence.tokens.append(0)
                scheduler.rewind(sequence, len(sequence.tokens) - 1)
                if draw.random() < 0.3:
                    scheduler.remove(sequence)


@pytest.mark.parametrize("rows", [LEAST_HALVED_ROWS, 193, 256])
def test_the_halves_fit_their_programs_and_hold_the_same_rows_and_states(rows, monkeypatch):
    monkeypatch.setattr("swarm.generation.scheduler.PROMPT_ROWS_BESIDE_ANSWERS", rows)
    capacity = Capacity(rows, 64, 1000, 512, False, window=70, recurrent=True)
    buffers, cut = StepBuffers(half_capacity(capacity)), 0
    for batch in (batch for seed in range(6) for batch in steps(random.Random(seed), capacity)):
        if len(batch.inputs) >= LEAST_HALVED_ROWS:
            first, second = halve(batch, 70)
            buffers.load(first)
            buffers.load(second)
            assert [*rows_of(first, 70), *rows_of(second, 70)] == list(rows_of(batch, 70))
            assert saved(first) | saved(second) == saved(batch)
            cut += 1
    assert cut > 20


@pytest.mark.parametrize(("runs", "outputs"), [((), ()), ((Run(0, 5, (0,)),), ()), ((Run(0, 100, (0,) * 4),), (9, 3))])
def test_a_step_that_makes_no_sense_is_refused(runs, outputs):
    with pytest.raises(ValueError, match="do not match its inputs, or its output rows are out of order"):
        halve(Batch(runs, np.zeros((100, 1), np.float32), outputs), 0)
