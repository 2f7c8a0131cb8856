"""Unquantized logits, however the model is split, against those recorded from transformers."""

import pytest

import reference
from support.tiny import VARIANTS, write_llama
from swarm import Swarm
from swarm.checkpoints.open import open_checkpoint
from swarm.plan.plan import Replica
from swarm.plan.shares import tensor_stage


@pytest.mark.parametrize("workers", [1, 3, 5, *(pytest.param(n, marks=pytest.mark.slow) for n in (2, 11))])
def test_smollm2_gives_the_recorded_logits_and_greedy_answer(check, workers):
    recorded = reference.load("smollm2-short")
    with Swarm(reference.SMOLLM2, local=workers, quant="none") as llm:
        assert len(list(llm.plan.shares)) == workers
        check(llm, "smollm2-short")
        answer = llm.chat([{"role": "user", "content": recorded.message}], temperature=0, max_tokens=24)
    assert (answer.prompt_tokens, answer.tokens) == (len(recorded.tokens), recorded.greedy)


@pytest.mark.parametrize("workers", [2, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 3, 5, 11))])
def test_smollm2_gives_the_recorded_logits_of_3000_tokens(check, workers):
    with Swarm(reference.SMOLLM2, local=workers, quant="none") as llm:
        check(llm, "smollm2-long")


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_tiny_model_gives_its_recorded_logits(check, tmp_path, trio, variant, workers):
    with Swarm(write_llama(tmp_path, **VARIANTS[variant]), workers=trio[:workers], split="tensor", quant="none") as llm:
        assert len(list(llm.plan.shares)) == workers
        check(llm, variant)


def test_two_stages_give_the_recorded_logits_and_draw_from_them(check, tmp_path, trio, change_plans):
    model = open_checkpoint(write_llama(tmp_path, **VARIANTS["gqa"])).model
    stages = tensor_stage(model, range(2), [2, 0], [2, 1]), tensor_stage(model, range(2, 3), [1], [1])
    change_plans(replicas=(Replica(stages),))
    with Swarm(tmp_path, workers=trio, split="tensor", quant="none") as llm:
        check(llm, "gqa")
        tokens = llm.generate([1, 2, 3], temperature=0, max_tokens=40, ignore_end=True).tokens
        assert llm.logits([1, 2, 3, *tokens[:-1]], start=2).argmax(axis=1).tolist() == tokens


@pytest.mark.parametrize("lead", [0, 2])
def test_a_lead_with_all_the_heads_gives_the_recorded_logits_and_draws_from_them(
    check, tmp_path, trio, change_plans, lead
):
    model = open_checkpoint(write_llama(tmp_path, **VARIANTS["gqa"])).model
    change_plans(replicas=(Replica((tensor_stage(model, range(3), [0, 1, 2], [1, 1, 1], lead),)),))
    with Swarm(tmp_path, workers=trio, split="tensor", quant="none") as llm:
        check(llm, "gqa")
        tokens = llm.generate([1, 2, 3], temperature=0, max_tokens=40, ignore_end=True).tokens
        assert llm.logits([1, 2, 3, *tokens[:-1]], start=2).argmax(axis=1).tolist() == tokens
