"""Recurrent states, shared keys, layer embeddings and sinks, through pipelines, drafts, batches and prefix reuse."""

import random
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

from support.daemons import addresses, daemon
from support.families import write_family
from swarm import InputError, Swarm
from swarm.checkpoints.open import open_checkpoint
from swarm.generation.scheduler import Sequence
from swarm.plan.plan import Replica
from swarm.plan.shares import tensor_stage
from swarm.root.pipeline import Pipeline
from swarm.speculation.speculator import Speculator
from swarm_kernels.backend import PAGE_TOKENS


@pytest.mark.parametrize("family", ["qwen3.5-moe", "gemma4-small", "gemma4-moe", "gpt-oss"])
def test_a_pipeline_gives_the_recorded_logits(check, tmp_path, trio, family):
    workers = trio[:2] if family == "gemma4-small" else trio
    with Swarm(write_family(tmp_path, family), workers=workers, split="pipeline", quant="none") as llm:
        assert len(llm.plan.replicas[0].stages) == len(workers)
        check(llm, family)


@pytest.mark.parametrize("family", ["qwen3.5-moe", "gemma4-small", "gemma4-moe", "gpt-oss"])
def test_a_lead_with_all_the_heads_gives_the_recorded_logits(check, tmp_path, trio, change_plans, family):
    model = open_checkpoint(write_family(tmp_path, family)).model
    change_plans(replicas=(Replica((tensor_stage(model, range(len(model.layers)), [0, 1, 2], [1, 1, 1], lead=1),)),))
    with Swarm(tmp_path, workers=trio, split="tensor", quant="none") as llm:
        check(llm, family)


def test_layers_that_share_keys_are_never_parted(tmp_path, trio):
    with pytest.raises(InputError, match="3 devices cannot each have"):
        Swarm(write_family(tmp_path, "gemma4-small"), workers=trio, split="pipeline")


@pytest.mark.parametrize(
    ("family", "split", "rows"),
    [
        ("qwen3.5", "pipeline", 48),
        ("qwen3.5-moe", "tensor", 48),
        ("qwen3.5", "tensor", 160),
        ("gemma4-small", "pipeline", 48),
        ("gemma4-small", "tensor", 160),
        ("gpt-oss-mxfp4", "tensor", 48),
    ],
)
def test_crowded_requests_with_drafts_get_their_solo_answers(
    tmp_path, trio, change_plans, monkeypatch, family, split, rows
):
    """Prefixes are shared, some callers leave early, pages and slots run out, and drafts go wrong anywhere."""
    chance, model = random.Random(0), write_family(tmp_path, family)
    openings = [chance.choices(range(250), k=length) for length in (0, 70, 130)]
    prompts = [chance.choice(openings) + chance.choices(range(250), k=chance.randint(1, 30)) for _ in range(12)]
    patience, options = [chance.choice([50, 50, 7]) for _ in prompts], {"max_tokens": 50, "ignore_end": True, "seed": 1}
    settings = {"workers": trio[:2], "split": split, "context": 256}

    with Swarm(model, **settings, speculate="off") as llm, monkeypatch.context() as without_reuse:
        without_reuse.setattr(Sequence, "page_keys", [])
        solo = [prompt + llm.generate(prompt, **options).tokens for prompt in prompts]
    drafted = []

    def propose(_, requests):
        for request in (each for each in requests if each.draft_room):
            whole = next(each for each in solo if each[: len(request.tokens)] == request.tokens)
            draft = [*whole[len(request.tokens) :][: chance.randrange(16)], 255, 254][: request.draft_room]
            drafted.append(draft)
            yield request, tuple(draft)

    monkeypatch.setattr(Speculator, "propose", lambda *arguments: dict(propose(*arguments)))
    monkeypatch.setattr("swarm.generation.scheduler.PROMPT_ROWS_BESIDE_ANSWERS", rows)
    change_plans(pages=17, rows=rows, output_rows=32)
    with Swarm(model, **settings) as llm, ThreadPoolExecutor(8) as users:

        def ask(prompt, pieces):
            return prompt + [piece.token for piece in islice(llm.generate(prompt, stream=True, **options), pieces)]

        crowded = list(users.map(ask, prompts, patience))
    assert crowded == [whole[: len(p) + pieces] for whole, p, pieces in zip(solo, prompts, patience, strict=True)]
    assert drafted


@pytest.mark.parametrize("family", ["qwen3.5", "gemma4-small"])
def test_each_chat_turn_computes_only_what_is_new(tmp_path, trio, family):
    """The history keeps less than was generated, as when thinking is stripped, and other requests come between."""
    model, messages, before = write_family(tmp_path, family), [], 0
    with Swarm(model, workers=trio[:1]) as llm:
        for turn in range(5):
            messages.append({"role": "user", "content": f"Question {turn}, put at some length so as to fill a page."})
            answer = llm.chat(messages, max_tokens=40, seed=turn)
            assert answer.cached_tokens > before - PAGE_TOKENS - 8
            before = answer.prompt_tokens
            messages.append({"role": "assistant", "content": f"Answer {turn}."})
            llm.generate([turn] * 100, max_tokens=5)
    with Swarm(model, workers=trio[:1]) as llm:
        fresh = llm.chat(messages[:-1], max_tokens=40, seed=4)
    assert (fresh.cached_tokens, fresh.tokens) == (0, answer.tokens)


def test_a_recurrent_draft_model_changes_no_token(tmp_path, trio, monkeypatch):
    model, options = write_family(tmp_path / "main", "qwen3.5"), {"max_tokens": 60, "ignore_end": True, "seed": 2}
    monkeypatch.setattr(Speculator, "_model_length", lambda *_: 4)
    with Swarm(model, workers=trio[:1], speculate="off") as llm:
        plain = llm.generate([5, 6, 7], **options).tokens
    with Swarm(model, workers=trio[:1], draft=write_family(tmp_path / "draft", "qwen3.5-moe")) as llm:
        assert llm.generate([5, 6, 7], **options).tokens == plain


def test_recurrent_states_are_computed_again_after_a_device_is_lost(tmp_path, trio, monkeypatch):
    """The prompts share an opening, so one starts from the other's snapshot both before the loss and after it."""
    prompts, advance = [[*range(70), 1], [*range(70), 2, 3]], Pipeline.advance
    model, options = write_family(tmp_path, "qwen3.5"), {"temperature": 0, "max_tokens": 40, "ignore_end": True}

    def killing(pipeline, slots):
        if any(slot.run.end > 90 for slot in slots):
            monkeypatch.setattr(Pipeline, "advance", advance)
            doomed.process.kill()
        return advance(pipeline, slots)

    with (
        daemon("doomed") as doomed,
        Swarm(model, workers=[trio[0], *addresses(doomed)], split="tensor", quant="none") as llm,
    ):
        expected = [llm.generate(prompt, **options).tokens for prompt in prompts]
        monkeypatch.setattr(Pipeline, "advance", killing)
        assert [answer.tokens for answer in llm.generate(prompts, **options)] == expected
        assert len(llm.plan.devices) == 1
