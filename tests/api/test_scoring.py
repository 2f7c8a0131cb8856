"""Log-likelihoods of given continuations."""

import tracemalloc

import numpy as np
import pytest

from reference import SMOLLM2
from support.tiny import write_llama
from swarm import InputError, Swarm
from swarm.checkpoints.open import open_checkpoint
from swarm.generation.likelihood import split_pair
from swarm.text.load import load_text

VOCABULARY, CONTEXT = 8192, 2000


@pytest.fixture(scope="module")
def llm(tmp_path_factory, trio):
    folder = write_llama(tmp_path_factory.mktemp("wordy"), vocab_size=VOCABULARY, max_position_embeddings=CONTEXT)
    with Swarm(folder, workers=trio[:2]) as llm:
        yield llm


def test_scores_are_the_softmax_of_the_logits(llm):
    tokens = np.random.default_rng(0).integers(VOCABULARY, size=300).tolist()
    probabilities = np.exp(llm.logits(tokens).astype(np.float64))
    expected = np.log(probabilities[range(299), tokens[1:]] / probabilities[:-1].sum(axis=1))
    cuts = 1, 150, 299
    for cut, score in zip(cuts, llm.score([(tokens[:cut], tokens[cut:]) for cut in cuts]), strict=True):
        assert score.tokens == tokens[cut:]
        assert score.token_log_probabilities == pytest.approx(expected[cut - 1 :], abs=1e-5)
        assert score.log_probability == pytest.approx(expected[cut - 1 :].sum())


def test_only_the_greedy_continuation_is_called_so(llm):
    best = llm.generate([1, 2], temperature=0, max_tokens=5, ignore_end=True).tokens
    scores = llm.score([([1, 2], best), ([1, 2], [*best[:-1], best[-1] ^ 1])])
    assert [score.is_greedy for score in scores] == [True, False]


def test_an_empty_context_is_the_end_token(llm):
    assert llm.score([("", "ab")]) == llm.score([([258], [97, 98])])


def test_a_space_that_ends_the_context_joins_the_next_word():
    text = load_text(open_checkpoint(SMOLLM2).text_source)
    expected = text.encode("It is"), text.encode(" Paris")
    assert split_pair(text, "It is ", "Paris") == split_pair(text, "It is", " Paris") == expected


def test_a_whole_context_is_scored_without_holding_its_logits(llm):
    tracemalloc.start()
    (score,) = llm.score([([1], [2] * CONTEXT)])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(score.token_log_probabilities) == CONTEXT
    assert peak_bytes < CONTEXT * VOCABULARY * 4 / 4


@pytest.mark.parametrize(
    ("pair", "cause"),
    [
        ("ab", "not \\(context, continuation\\)"),
        (("a", [1]), "two texts or two token lists"),
        (("a", ""), "adds no token"),
        (([1], [VOCABULARY]), "not a token id"),
        (([1, 2], [3] * CONTEXT), "2002 tokens"),
    ],
)
def test_a_bad_pair_is_named(llm, pair, cause):
    with pytest.raises(InputError, match=f"pair 2: .*{cause}"):
        llm.score([("fine", "too"), pair])
