from hypothesis import given, settings
from hypothesis import strategies as st

from swarm.generation.scheduler import Scheduler, Sequence
from swarm_kernels.backend import PAGE_TOKENS, Capacity

CONTEXT = 6 * PAGE_TOKENS
WINDOWS = st.just(0) | st.integers(1, 70)
CAPACITIES = st.builds(
    Capacity, st.integers(1, 80), st.integers(1, 8), st.integers(6, 13), st.just(CONTEXT), st.just(True), WINDOWS
)


class Job(Sequence):
    """Wants logits from `first_output` on, and draws a token from the last of them until it has `length`."""

    def __init__(self, prompt, first_output, length, arrival, cancelled_at):
        super().__init__([0] * prompt, first_output)
        self.wanted, self.outputs = list(range(first_output, length)), []
        self.arrival, self.cancelled_at = arrival, cancelled_at


@st.composite
def jobs(draw):
    length = draw(st.integers(1, CONTEXT))
    prompt, arrival = draw(st.integers(1, length)), draw(st.integers(0, 30))
    return Job(prompt, draw(st.integers(0, prompt - 1)), length, arrival, draw(st.none() | st.integers(31, 90)))


def check_pages(slots, kind, count, window, cache):
    """Acts as a KV cache that remembers who wrote each place."""
    pages = [page for slot in slots for page in getattr(slot.run, kind)]
    assert len(set(pages)) == len(pages) and set(pages) <= set(range(count))
    for job, run, _ in slots:
        seen = range(max(0, run.start + 1 - window), run.start + run.count)
        table = dict(zip(sorted({position // PAGE_TOKENS for position in seen}), getattr(run, kind), strict=True))
        places = {position: (kind, table[position // PAGE_TOKENS], position % PAGE_TOKENS) for position in seen}
        cache.update((places[position], (job, position)) for position in seen[-run.count :])
        assert [cache[place] for place in places.values()] == [(job, position) for position in seen]


def run_step(slots, capacity, cache):
    assert sum(slot.run.count for slot in slots) <= capacity.rows
    assert sum(slot.outputs for slot in slots) <= capacity.output_rows
    check_pages(slots, "pages", capacity.pages, CONTEXT, cache)
    if capacity.window:
        check_pages(slots, "window_pages", capacity.window_pages, capacity.window, cache)
    for job, run, outputs in slots:
        end = run.start + run.count
        assert outputs <= run.count
        job.outputs += range(end - outputs, end)
        if outputs and end == len(job.tokens):
            job.tokens.append(0)


@settings(max_examples=150)
@given(CAPACITIES, st.lists(jobs(), min_size=1, max_size=8))
def test_every_sequence_gets_each_output_once_from_pages_of_its_own(capacity, everyone):
    scheduler, cache, running, now = Scheduler(capacity), {}, [], 0
    while running or now <= 30:
        running += (arrivals := [job for job in everyone if job.arrival == now])
        scheduler.add(*arrivals)
        slots = scheduler.schedule()
        assert bool(slots) == bool(running)
        run_step(slots, capacity, cache)
        for job in [job for job in running if job.outputs == job.wanted or job.cancelled_at == now]:
            scheduler.remove(job)
            running.remove(job)
        now += 1
        assert now < 20_000
    assert all(job.outputs == job.wanted for job in everyone if job.cancelled_at is None)

    scheduler.add(glutton := Sequence([0] * capacity.pages * PAGE_TOKENS, capacity.pages * PAGE_TOKENS))
    while scheduler.schedule():
        pass
    assert glutton.scheduled == len(glutton.tokens)  # so no page leaked


def test_a_running_answer_gets_its_row_before_a_new_prompt():
    scheduler = Scheduler(Capacity(16, 4, 10, 320, True))
    scheduler.add(answer := Sequence([1, 2], 1))
    scheduler.schedule()
    answer.tokens.append(3)
    scheduler.add(prompt := Sequence([0] * 100, 99))
    assert [(owner, run.count, outputs) for owner, run, outputs in scheduler.schedule()] == [
        (answer, 1, 1),
        (prompt, 15, 0),
    ]
