import random

import pytest

from swarm.generation.scheduler import Slot
from swarm.speculation.lookup import Lookup
from swarm.speculation.prices import StepPrices
from swarm.speculation.speculator import Speculator
from swarm_kernels.backend import Run

TEXT = random.Random(0).sample(range(100_000), 400)


def drafted(lookup, most):
    return [token for token, _ in lookup.draft(most)]


def test_a_quotation_is_continued_and_picked_up_again_after_an_edit():
    lookup = Lookup(tokens := [*TEXT, 7, *TEXT[:5]])
    assert drafted(lookup, 4) == TEXT[5:9]
    lookup.follow(tokens := [*tokens, *TEXT[5:20], 8])
    assert drafted(lookup, 4) == []
    lookup.follow([*tokens, *TEXT[21:23]])
    assert drafted(lookup, 4) == TEXT[23:27]


def test_the_longest_match_wins():
    assert drafted(Lookup([1, 2, 3, 40, 9, 2, 3, 50, 1, 2, 3]), 1) == [40]


def test_one_unlucky_step_does_not_rule_its_size_out():
    prices = StepPrices()
    for rows, seconds in [(1, 1.0), (3, 1.2)] * 5 + [(4, 3.0)] + [(1, 1.0), (3, 1.2)] * 100:
        prices.record(rows, seconds)
    assert 4 / prices.seconds(4) > 3 / prices.seconds(3)


def test_prices_are_learned_although_the_machine_changes_pace():
    prices = StepPrices()
    for step in range(300):
        rows = (1, 4, 1, 8)[step % 4]
        prices.record(rows, (0.9 + 0.1 * rows) * (1 + step / 300))
    assert [prices.seconds(rows) for rows in (1, 4, 8)] == pytest.approx([2, 2.6, 3.4], rel=0.05)


class Reciting:
    draft_room = 100

    def __init__(self, tokens):
        self.tokens = list(tokens)


class Oracle:
    """A draft model that is right with a given chance."""

    def __init__(self, text, chance):
        self.text, self.chance, self.random = text, chance, random.Random(0)

    def draft(self, requests, length):
        truth = self.text[len(requests[0].tokens) :][:length]
        return {requests[0]: tuple(token if self.random.random() < self.chance else 0 for token in truth)}


def speed_up(prompt, answer, row_cost, model=None):
    """Over plain decoding, on a simulated machine where each row after the first costs this much more."""
    speculator, request, spent, text = Speculator(model), Reciting(prompt), 0.0, prompt + answer
    while len(request.tokens) < len(text):
        draft, start = speculator.propose([request]).get(request, ()), len(request.tokens)
        right = next((i for i, token in enumerate(draft) if [token] != text[start + i :][:1]), len(draft))
        request.tokens += text[start : start + right + 1]
        spent += (seconds := 1 + row_cost * len(draft))
        speculator.record([Slot(request, Run(start - 1, 1 + len(draft), ()), 1 + len(draft), draft)], seconds)
    return len(answer) / spent


def test_drafts_grow_long_where_rows_are_cheap():
    assert speed_up(TEXT, TEXT, row_cost=0.05) > 7


def test_drafts_stop_where_rows_cost_as_much_as_steps():
    edited = [token if index % 5 else 1 for index, token in enumerate(TEXT)]
    assert speed_up(TEXT, edited, row_cost=1) > 0.97


def test_drafts_stop_where_matches_mislead():
    noise = random.Random(1).choices(range(12), k=900)
    assert speed_up(noise[:300], noise[300:], row_cost=0.3) > 0.97


@pytest.mark.parametrize(("chance", "least"), [(0.9, 2.5), (0.0, 0.95)])
def test_a_draft_model_is_used_as_far_as_it_is_right(chance, least):
    assert speed_up(TEXT[:10], TEXT[10:], 0.15, Oracle(TEXT, chance)) > least


def test_a_draft_model_reads_a_long_document_only_for_a_long_answer():
    text = random.Random(2).sample(range(100_000), 2600)
    assert speed_up(text[:2000], text[2000:2040], 0.15, Oracle(text, 1.0)) == 1
    assert speed_up(text[:2000], text[2000:], 0.15, Oracle(text, 1.0)) > 2
