"""Every family against transformers, from safetensors and from GGUF, past its window and its original context."""

import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from numpy.testing import assert_array_equal

import reference
from support.converter import RECORDED, convert
from support.families import CONVERTIBLE, FAMILIES, write_family
from swarm import Swarm

TOKENS = np.random.RandomState(1).randint(256, size=600).tolist()
PACKED = "gpt-oss-mxfp4"  # its experts meet activations in 8 bits, even with --quant none


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("family", [name for name in FAMILIES if name != PACKED])
def test_a_family_gives_its_recorded_logits(check, tmp_path, trio, family, workers):
    with Swarm(write_family(tmp_path, family), workers=trio[:workers], split="tensor", quant="none") as llm:
        assert len(list(llm.plan.shares)) == workers
        check(llm, family)


@pytest.mark.parametrize("family", [name for name in CONVERTIBLE if name != PACKED])
def test_its_gguf_file_gives_the_same(check, tmp_path, trio, family):
    """The converter drops the windows of Mistral and Qwen, so those agree until the window is full."""
    dropped = family in ("mistral", "qwen3")
    assert not dropped or not any("window" in key for key in RECORDED[family]["metadata"])
    with Swarm(convert(tmp_path / "model.gguf", family), workers=trio, split="tensor", quant="none") as llm:
        check(llm, family, FAMILIES[family]["sliding_window"] if dropped else None)


def test_longrope_takes_its_short_factors_for_a_short_context(check, tmp_path, trio):
    for model in write_family(tmp_path, "phi4-longrope"), convert(tmp_path / "model.gguf", "phi4-longrope"):
        with Swarm(model, workers=trio[:1], quant="none", context=128) as llm:
            check(llm, "phi4-short-context")


@pytest.mark.parametrize(("family", "kind", "quant"), [("granite-moe", Type.Q8_0, "q8"), (PACKED, Type.F32, "none")])
def test_quantized_experts_stay_close(tmp_path, trio, family, kind, quant):
    recorded = reference.load(family)
    for model in write_family(tmp_path, family), convert(tmp_path / "model.gguf", family, kind):
        with Swarm(model, workers=trio, split="tensor", quant=quant) as llm:
            errors = llm.logits(recorded.tokens)[np.ix_(recorded.positions, recorded.columns)] - recorded.logits
        # Rounding may tip a row's choice of experts, so this is of the typical row. A misplaced block gives tenths.
        assert np.median(np.abs(errors).max(axis=1)) < 0.01 * recorded.largest


@pytest.mark.parametrize("family", ["gemma3", "qwen3-moe", "qwen3.5-moe"])
def test_chunks_threads_and_companions_change_no_bit(tmp_path, trio, change_plans, family):
    model, results = write_family(tmp_path, family), []
    for worker, rows in zip(trio, (1, 256, 37), strict=True):  # of one, two and three threads
        change_plans(rows=rows, output_rows=rows)
        with Swarm(model, workers=[worker], quant="q8") as llm:
            talker = llm.generate("Hello", stream=True, ignore_end=True) if rows == 37 else iter([None])
            next(talker)
            results.append(llm.logits(TOKENS))
    assert_array_equal(results[1], results[0])
    assert_array_equal(results[2], results[0])


def test_a_window_needs_few_pages_and_answers_survive_running_out_of_them(tmp_path, trio, change_plans):
    change_plans(rows=32, output_rows=8, pages=20, context=640)
    prompts, options = [TOKENS[:500], TOKENS[:40], TOKENS[7:20]], {"max_tokens": 99, "ignore_end": True, "seed": 3}
    with Swarm(write_family(tmp_path, "mistral"), workers=trio[:1]) as llm:
        assert llm.plan.capacity.window_pages == 4
        together, alone = llm.generate(prompts, **options), [llm.generate(each, **options) for each in prompts]
    assert [each.tokens for each in together] == [each.tokens for each in alone]


@pytest.mark.slow
@pytest.mark.parametrize("name", reference.LARGER_MODELS)
def test_a_real_model_gives_the_recorded_logits_and_greedy_answer(check, name):
    recorded = reference.load(name)
    with Swarm(reference.LARGER_MODELS[name], local=2, quant="none", context=512) as llm:
        check(llm, name)
        assert llm.generate(recorded.tokens, temperature=0, max_tokens=len(recorded.greedy)).tokens == recorded.greedy


@pytest.mark.slow
@pytest.mark.parametrize("name", reference.LARGER_MODELS)
def test_a_real_model_answers_well_in_q4(name):
    facts = {"What is the capital of Australia?": "Canberra", "Who wrote Pride and Prejudice?": "Austen"}
    with Swarm(reference.LARGER_MODELS[name], local=1, quant="q4", context=512) as llm:
        for question, fact in facts.items():
            chat = [{"role": "user", "content": question}]
            assert fact in llm.chat(chat, temperature=0, max_tokens=30, think=False).text
