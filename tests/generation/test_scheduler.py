import random
from collections import deque
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from swarm.generation.scheduler import PROMPT_ROWS_BESIDE_ANSWERS, Scheduler, Sequence
from swarm_kernels.backend import PAGE_TOKENS, Capacity
from swarm_kernels.states import check_states

CONTEXT = 6 * PAGE_TOKENS
WINDOWS = st.just(0) | st.integers(1, 70)
CAPACITIES = st.builds(
    Capacity,
    st.integers(1, 80),
    st.integers(1, 8),
    st.integers(6, 13),
    st.just(CONTEXT),
    st.just(True),
    WINDOWS,
    st.booleans(),
)
ROOMY = Capacity(256, 64, 1000, 4096, True)
RECURRENT = replace(ROOMY, recurrent=True)


class Job(Sequence):
    """Wants logits from `first_output` on, and draws the rest of its `text` from the last of them."""

    def __init__(self, text, prompt, first_output, arrival, cancelled_at):
        super().__init__(text[:prompt], first_output)
        self.text, self.wanted, self.outputs = text, list(range(first_output, len(text))), []
        self.arrival, self.cancelled_at = arrival, cancelled_at


@st.composite
def jobs(draw):
    length, shared = draw(st.integers(1, CONTEXT)), draw(st.integers(0, CONTEXT))
    text = ([0] * shared + [draw(st.integers(1, 2))] * length)[:length]
    prompt, arrival = draw(st.integers(1, length)), draw(st.integers(0, 30))
    first_output = draw(st.just(prompt - 1) | st.integers(0, prompt - 1))
    return Job(text, prompt, first_output, arrival, draw(st.none() | st.integers(31, 90)))


def check_pages(slots, kind, count, window, cache):
    """Acts as a KV cache in which each place remembers all the tokens that it was computed from."""
    pages = [page for slot in slots for page in getattr(slot.run, kind)]
    assert len(pages) <= count and set(pages) <= set(range(count))
    expected = []
    for job, run, _, draft in slots:
        seen, tokens = range(max(0, run.start + 1 - window), run.end), bytes([*job.tokens, *draft])
        table = dict(zip(sorted({position // PAGE_TOKENS for position in seen}), getattr(run, kind), strict=True))
        places = [((kind, table[at // PAGE_TOKENS], at % PAGE_TOKENS), tokens[: at + 1]) for at in seen]
        cache.update(places[-run.count :])
        expected += places
    assert all(cache[place] == tokens for place, tokens in expected)


def check_slots(slots, count, cache):
    """Each slot remembers the tokens that its state was computed from, and those whose inputs it has logged since."""
    check_states([slot.run for slot in slots], count)
    for job, run, _, draft in slots:
        tokens, (first, *saved) = bytes([*job.tokens, *draft]), run.states
        if run.start:
            position, logged = cache[first.slot]
            assert (position, logged[: run.start]) == (first.position, tokens[: run.start])
        cache.update({each.slot: (each.position, tokens[: each.position]) for each in saved})
        cache[saved[-1].slot] = saved[-1].position, tokens[: run.end]


def start_step(slots, capacity, cache):
    assert sum(slot.run.count for slot in slots) <= capacity.rows
    assert sum(slot.outputs for slot in slots) <= capacity.output_rows
    assert all(slot.outputs == 1 + len(slot.draft) for slot in slots if slot.draft)
    check_pages(slots, "pages", capacity.pages, CONTEXT, cache)
    if capacity.window:
        check_pages(slots, "window_pages", capacity.window_pages, capacity.window, cache)
    if capacity.recurrent and slots:
        check_slots(slots, capacity.slots, cache)


def finish_step(slots, scheduler, running):
    for job, run, outputs, draft in slots:
        for position in range(run.end - outputs, run.end) if job in running else ():
            job.outputs.append(position)
            if position + 1 == len(job.tokens) < len(job.text):
                job.tokens.append(job.text[position + 1])
            if draft and (job.outputs == job.wanted or list(draft[position - run.start :][:1]) != job.tokens[-1:]):
                scheduler.rewind(job, len(job.tokens) - 1)
                break


@settings(max_examples=300)
@given(CAPACITIES, st.lists(jobs(), min_size=1, max_size=8), st.integers(1, 3))
def test_every_sequence_gets_each_output_once_from_the_right_history(capacity, everyone, stages):
    scheduler, cache, running, now, chance = Scheduler(capacity, stages), {}, [], 0, random.Random(0)
    flights = deque([[]] * (stages - 1))

    def propose(answers):
        guessing = [job for job in answers if job.next_output >= len(job.tokens) - 1]
        drafts = {job: job.text[len(job.tokens) :][: chance.choice([0, 1, 2, 5, 20])] for job in guessing}
        return {job: (*draft[:-1], chance.randrange(3)) for job, draft in drafts.items() if draft}

    while running or now <= 30:
        running += (arrivals := [job for job in everyone if job.arrival == now])
        scheduler.add(*arrivals)
        flights.append(scheduler.schedule(propose))
        assert any(flights) or not running
        start_step(flights[-1], capacity, cache)
        finish_step(flights.popleft(), scheduler, running)
        for job in [job for job in running if job.outputs == job.wanted or job.cancelled_at == now]:
            scheduler.remove(job)
            running.remove(job)
        now += 1
        assert now < 20_000
    assert all(job.outputs == job.wanted for job in everyone if job.cancelled_at is None)

    scheduler.add(glutton := Sequence([3] * capacity.pages * PAGE_TOKENS, capacity.pages * PAGE_TOKENS))
    while not glutton.is_answering:
        assert scheduler.schedule()  # so no page leaked


def prompt(length, token=0):
    return Sequence([token] * length, length - 1)


def rows(slots):
    return {slot.sequence: slot.run.count for slot in slots}


def test_a_long_prompt_is_cut_short_while_an_answer_flows_whichever_is_older():
    scheduler, older, answer = Scheduler(ROOMY), prompt(2), prompt(2)
    scheduler.add(older, answer)
    scheduler.schedule()
    older.tokens += [1] * 1000
    older.next_output = 1001
    answer.tokens.append(3)
    assert rows(scheduler.schedule()) == {older: PROMPT_ROWS_BESIDE_ANSWERS, answer: 1}


def test_a_caller_with_a_long_list_holds_up_another_by_one_prompt():
    scheduler, many, one = Scheduler(ROOMY), [prompt(100, token) for token in range(1000)], prompt(100, 5000)
    scheduler.add(*many)
    scheduler.add(one)
    assert list(rows(scheduler.schedule())) == [many[0], one, many[1]]


def test_answers_are_spread_over_the_stages_of_a_pipeline():
    scheduler, answers = Scheduler(ROOMY, stages=3), [prompt(2) for _ in range(6)]
    scheduler.add(*answers)
    scheduler.schedule()
    for each in answers:
        each.tokens.append(1)
    assert [list(rows(scheduler.schedule())) for _ in range(3)] == [answers[:2], answers[2:4], answers[4:]]


def test_a_cancelled_prompt_resumes_from_its_finished_pages():
    scheduler = Scheduler(ROOMY)
    scheduler.add(cancelled := prompt(1000))
    scheduler.schedule()
    scheduler.schedule()
    scheduler.remove(cancelled)
    scheduler.add(retry := prompt(1000))
    assert scheduler.schedule()[0].run.start == retry.cached_tokens == 512


def test_prompts_in_one_step_compute_their_shared_start_once():
    scheduler, prompts = Scheduler(ROOMY), [Sequence([0] * 96 + [token] * 4, 99) for token in range(3)]
    scheduler.add(*prompts)
    assert list(rows(scheduler.schedule()).values()) == [100, 4, 4]


def test_kept_pages_do_not_grow_with_the_number_of_requests():
    scheduler, highest = Scheduler(ROOMY), 0
    for token in range(200):
        scheduler.add(each := prompt(256, token))
        highest = max(highest, *scheduler.schedule()[0].run.pages)
        scheduler.remove(each)
    assert highest < (8192 + 256) // PAGE_TOKENS


def run_through(scheduler, tokens, answer=()):
    """Returns how many of the prompt's tokens needed no computing."""
    scheduler.add(sequence := Sequence(list(tokens), len(tokens) - 1))
    for token in (*answer, 0):
        while scheduler.schedule():
            pass
        sequence.tokens.append(token)
    scheduler.remove(sequence)
    return sequence.cached_tokens


def test_a_recurrent_chat_goes_on_from_its_last_answer_or_from_before_its_thinking():
    scheduler, history, opening = Scheduler(RECURRENT), [1] * 126, [2] * 4  # the opening crosses the end of a page
    run_through(scheduler, history + opening, [3] * 200)
    assert run_through(scheduler, history + opening + [3] * 200 + [4] * 20) == 320
    assert run_through(scheduler, history + [5] * 50) == 96


def test_recurrent_prompts_learn_where_they_part():
    scheduler, document = Scheduler(RECURRENT), [1] * 1000
    assert [run_through(scheduler, document + [question] * 100) for question in (2, 3, 4)] == [0, 832, 992]


def test_a_recurrent_prompt_waits_a_step_for_the_snapshot_that_another_is_making():
    scheduler, prompts = Scheduler(RECURRENT), [Sequence([0] * 96 + [token] * 4, 99) for token in range(3)]
    scheduler.add(*prompts)
    assert [list(rows(scheduler.schedule()).values()) for _ in range(2)] == [[100], [4, 4]]


def test_guesses_are_taken_back_from_a_recurrent_state_without_computing_again():
    scheduler, guesser = Scheduler(RECURRENT), Sequence([1] * 50, 49, shares_pages=False, sure=50)
    scheduler.add(guesser)
    for guess in range(8):
        scheduler.schedule()
        guesser.tokens.append(guess)
    guesser.tokens[52:] = [9]
    scheduler.rewind(guesser, 52)
    assert rows(scheduler.schedule()) == {guesser: 1}


def test_twins_that_pass_the_same_places_keep_their_snapshots_apart():
    scheduler, cache = Scheduler(capacity := replace(RECURRENT, pages=200)), {}
    twins = [prompt(length) for length in (3, 35, 67, 99)]
    scheduler.add(*twins)
    for _ in range(200):
        check_slots(slots := scheduler.schedule(), capacity.slots, cache)
        for slot in slots:
            slot.sequence.tokens.append(0)
    assert all(len(twin.tokens) > 200 for twin in twins)
