"""Speculation, prefix reuse and batching save work and never change an answer."""

import random
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice

import numpy as np
import pytest

import reference
from support.daemons import addresses, daemon
from support.tiny import write_llama
from swarm import BusyError, InputError, Swarm
from swarm.generation import queue
from swarm.speculation.speculator import Speculator
from swarm_kernels.backend import PAGE_TOKENS

SAMPLINGS = [
    {"temperature": 0},
    {"temperature": 0.4, "seed": 3},
    {"temperature": 1.5, "top_p": 1, "seed": 4},  # often asks the workers for more candidates
    {"temperature": 0, "repetition_penalty": 1.3, "frequency_penalty": 0.2, "presence_penalty": 0.1},
]


@pytest.fixture
def steps(monkeypatch):
    """The rows and drafted tokens of each step of answers."""
    seen, record = [], Speculator.record

    def recording(self, slots, seconds):
        seen.append(sum(len(slot.draft) for slot in slots))
        record(self, slots, 1 + 0.01 * seen[-1])  # so that what is drafted does not depend on this machine's load

    monkeypatch.setattr(Speculator, "record", recording)
    return seen


def test_a_real_model_copies_a_text_in_few_steps_and_to_the_same_tokens(steps):
    prompt = "The river rose overnight, and by morning the old mill stood alone in brown water. " * 3
    with Swarm(reference.SMOLLM2, local=1, speculate="off") as llm:
        plain = llm.generate(prompt.strip(), max_tokens=50, temperature=0)
    assert not steps
    with Swarm(reference.SMOLLM2, local=1) as llm:
        assert llm.generate(prompt.strip(), max_tokens=50, temperature=0).tokens == plain.tokens
    assert len(steps) < 15


@pytest.mark.parametrize(("split", "draft_tokens"), [("tensor", None), ("pipeline", 301), ("tensor", 260)])
def test_a_draft_model_changes_no_token(tiny, tmp_path, steps, split, draft_tokens):
    same_model = not draft_tokens  # the others are wrong, and their vocabularies are padded differently
    prompts, options = [[5, 6, 7], list(range(40))], {"max_tokens": 70, "ignore_end": True}
    with Swarm(tiny, local=2, split=split, speculate="off") as llm:
        plain = [[each.tokens for each in llm.generate(prompts, **options, **sampling)] for sampling in SAMPLINGS]
    with Swarm(
        tiny, local=2, split=split, draft=tiny if same_model else write_llama(tmp_path, seed=1, vocab_size=draft_tokens)
    ) as llm:
        for sampling, expected in zip(SAMPLINGS, plain, strict=True):
            assert [each.tokens for each in llm.generate(prompts, **options, **sampling)] == expected
    assert any(steps)
    assert not same_model or len(steps) < 70 * len(SAMPLINGS) / 2


def test_a_draft_model_with_another_tokenizer_is_refused(tiny):
    with pytest.raises(InputError, match="draft model has another tokenizer"):
        Swarm(tiny, local=1, draft=reference.SMOLLM2)


def test_each_chat_turn_computes_only_what_is_new(tiny):
    """The history keeps less than was generated, as when thinking is stripped, and other requests come between."""
    messages, before = [], 0
    with Swarm(tiny, local=1) as llm:
        for turn in range(10):
            messages.append({"role": "user", "content": f"Question {turn}, put at some length so as to fill a page."})
            answer = llm.chat(messages, max_tokens=40, seed=turn)
            assert answer.cached_tokens > before - PAGE_TOKENS
            before = answer.prompt_tokens
            messages.append({"role": "assistant", "content": f"Answer {turn}."})
            llm.generate([turn] * 300, max_tokens=5)
    with Swarm(tiny, local=1) as llm:
        fresh = llm.chat(messages[:-1], max_tokens=40, seed=9)
    assert (fresh.cached_tokens, fresh.tokens) == (0, answer.tokens)


@pytest.mark.parametrize(("split", "window"), [("tensor", None), ("pipeline", 40)])
def test_crowded_requests_get_their_solo_answers(tmp_path, change_plans, steps, split, window):
    """With shared prefixes, drafts, cancellations and far too few pages."""
    family = {"model_type": "mistral", "architectures": ["MistralForCausalLM"], "sliding_window": window}
    model, chance = write_llama(tmp_path, **family), random.Random(0)
    openings = [chance.choices(range(250), k=length) for length in (0, 70, 130)]
    prompts = [chance.choice(openings) + chance.choices(range(250), k=chance.randint(1, 6)) * 6 for _ in range(40)]
    options = [{"max_tokens": chance.randint(1, 80), "ignore_end": True, **chance.choice(SAMPLINGS)} for _ in prompts]
    patience = [chance.choice([None, None, chance.randint(1, 20)]) for _ in prompts]
    change_plans(pages=14, rows=48, output_rows=32)
    with Swarm(model, local=2, split=split, context=256, speculate="off") as llm:
        solo = [llm.generate(prompt, **each).tokens for prompt, each in zip(prompts, options, strict=True)]
    with Swarm(model, local=2, split=split, context=256) as llm, ThreadPoolExecutor(16) as users:

        def ask(prompt, options, pieces):
            return [piece.token for piece in islice(llm.generate(prompt, stream=True, **options), pieces)]

        crowded = list(users.map(ask, prompts, options, patience))
    assert crowded == [tokens[:pieces] for tokens, pieces in zip(solo, patience, strict=True)]
    assert any(steps)


def test_callers_past_the_queues_limit_are_refused_at_once(tiny, change_plans, monkeypatch):
    monkeypatch.setattr(queue, "MOST_CALLERS", 3)
    change_plans(output_rows=1)
    with ThreadPoolExecutor(8) as users, Swarm(tiny, local=1) as llm:
        next(endless := llm.generate([1], stream=True, ignore_end=True))
        calls = [users.submit(llm.generate, [2], max_tokens=1) for _ in range(8)]
        refused = [call.exception() for call in islice(as_completed(calls), 5)]
        assert all(isinstance(error, BusyError) for error in refused)
        endless.close()
        assert sum(not call.exception() for call in calls) == 3


def test_sampled_frequencies_match_the_full_distribution(tiny, trio):
    with Swarm(tiny, workers=trio, split="tensor") as llm:
        logits = llm.logits([9])[0].astype(np.float64)
        with ThreadPoolExecutor(32) as users:
            options = {"max_tokens": 1, "temperature": 2, "top_p": 1}
            drawn = list(users.map(lambda seed: llm.generate([9], seed=seed, **options).tokens[0], range(3000)))
    chances = np.exp(logits / 2) / np.exp(logits / 2).sum()
    order = np.argsort(-chances)
    assert chances[order[64:]].sum() > 0.2  # so the first candidates often do not settle it
    gap = np.cumsum(np.bincount(drawn, minlength=len(logits))[order] / 3000 - chances[order])
    assert np.abs(gap).max() < 1.63 / 3000**0.5  # Kolmogorov's bound at 1%


def test_replicas_share_the_requests_and_keep_conversations_where_their_pages_are(tiny):
    prompts, options = [[token] * 70 for token in range(200)], {"max_tokens": 4, "temperature": 0}
    with Swarm(tiny, local=1) as llm:
        expected = [answer.tokens for answer in llm.generate(prompts, **options)]
        (whole,) = llm.usage()
    with Swarm(tiny, local=2, replicas=2, profile=True) as llm:
        assert [answer.tokens for answer in llm.generate(prompts, **options)] == expected
        assert [(each.weight_bytes, bool(each.prefill_seconds)) for each in llm.usage()] == [
            (whole.weight_bytes, True)
        ] * 2
        assert [llm.generate(prompt, **options).cached_tokens for prompt in prompts[-10:]] == [64] * 10
        assert llm.time_steps(8, 8, 3, streams=3).decode_tokens_per_second > 0


def test_a_lost_replicas_requests_and_those_still_queued_go_to_the_other(tiny):
    with daemon("ant") as ant, daemon("bee") as bee, Swarm(tiny, workers=addresses(ant, bee), replicas=2) as llm:
        bee.process.kill()
        answers = llm.generate([[token] for token in range(200)], max_tokens=2, ignore_end=True)
        assert [len(each.tokens) for each in answers] == [2] * 200 and len(llm.plan.replicas) == 1


def test_timed_streams_that_end_in_different_steps_give_their_pages_back(tiny, change_plans):
    change_plans(pages=40)
    with Swarm(tiny, local=1, context=512) as llm:
        assert all(llm.time_steps(0, 300, 0, streams=4).prefill_tokens_per_second > 0 for _ in range(3))


def test_more_timed_streams_than_the_window_cache_holds_are_refused(tmp_path):
    model = write_llama(tmp_path, model_type="mistral", architectures=["MistralForCausalLM"], sliding_window=200)
    with Swarm(model, local=1) as llm, pytest.raises(InputError, match="cannot hold 12 streams"):
        llm.time_steps(0, 600, 0, streams=12)
