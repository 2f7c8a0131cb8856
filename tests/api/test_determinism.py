"""Under one plan, nothing but a sequence's own tokens changes a bit of its logits."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from reference.test_reference import logits_of
from support.tiny import write_llama
from swarm import Swarm
from swarm.checkpoints.open import open_checkpoint

TOKENS = np.random.RandomState(0).randint(256, size=600).tolist()
PROMPTS = [TOKENS[start : start + length] for start, length in [(0, 1), (5, 90), (200, 33), (300, 64), (7, 100)]]

each_quant = pytest.mark.parametrize("quant", ["none", "q4"])


@each_quant
def test_the_size_of_prompt_chunks_changes_nothing(tiny, trio, change_plans, quant):
    with Swarm(tiny, workers=trio, split="tensor", quant=quant) as llm:
        whole = llm.logits(TOKENS)
        for start in 1, 255, 300, 599:
            assert_array_equal(llm.logits(TOKENS, start=start), whole[start:])
        for end in 1, 2, 31, 33, 257:
            assert_array_equal(llm.logits(TOKENS[:end]), whole[:end])
    for rows in 1, 7, 600:
        change_plans(rows=rows, output_rows=rows)
        with Swarm(tiny, workers=trio, split="tensor", quant=quant) as llm:
            assert_array_equal(llm.logits(TOKENS[:300] if rows == 1 else TOKENS), whole[: 300 if rows == 1 else None])


@each_quant
def test_the_number_of_threads_changes_nothing(tiny, quant):
    def results(threads):
        with Swarm(tiny, local=2, threads=threads, quant=quant) as llm:
            return llm.logits(TOKENS), llm.generate(TOKENS, seed=1, max_tokens=20, ignore_end=True).tokens

    np.testing.assert_equal(results(3), results(1))


@each_quant
def test_companions_in_a_step_change_nothing(tiny, trio, quant):
    prompts = [*PROMPTS, TOKENS] * 2
    with Swarm(tiny, workers=trio, split="tensor", quant=quant) as llm, ThreadPoolExecutor(len(prompts)) as callers:
        alone = list(map(llm.logits, prompts))
        talker = llm.generate("Hello", stream=True, ignore_end=True)
        next(talker)
        np.testing.assert_equal(list(callers.map(llm.logits, prompts)), alone)


@pytest.mark.parametrize("pages", [100, 6])
@pytest.mark.parametrize("sampling", [{"temperature": 0}, {"seed": 7, "temperature": 3, "repetition_penalty": 1.2}])
def test_a_list_of_prompts_gives_each_its_own_answer(tiny, trio, change_plans, sampling, pages):
    change_plans(pages=pages, context=192)
    options = {"max_tokens": 70, "ignore_end": True, **sampling}
    with Swarm(tiny, workers=trio, split="tensor") as llm:
        together, alone = llm.generate(PROMPTS, **options), [llm.generate(each, **options) for each in PROMPTS]
    assert [(each.tokens, each.text) for each in together] == [(each.tokens, each.text) for each in alone]
    assert len({tuple(each.tokens) for each in alone}) == len(PROMPTS)


def test_partial_sums_of_16_mb_give_the_bits_of_small_ones(tmp_path, trio, change_plans):
    write_llama(tmp_path, hidden_size=4096, head_dim=32, num_hidden_layers=1)
    tokens, results = (TOKENS * 2)[:1024], []
    for rows, end in (1024, 1024), (4, 64):
        change_plans(rows=rows, output_rows=rows)
        with Swarm(tmp_path, workers=trio, split="tensor", quant="none") as llm:
            results.append(llm.logits(tokens[:end]))
    assert_array_equal(results[0][:64], results[1])
    expected = logits_of(open_checkpoint(tmp_path), tokens)
    assert np.abs(results[0] - expected).max() < 1e-3 * np.abs(expected).max()
