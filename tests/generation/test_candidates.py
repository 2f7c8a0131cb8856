import numpy as np
import pytest

from swarm.generation.candidates import Changes, Want, select


def random_logits(size, seed=0):
    logits = np.random.default_rng(seed).normal(0, 3, size).astype(np.float32)
    logits.flags.writeable = False  # the root may ask again, so any write is a bug
    return logits


@pytest.mark.parametrize("size", [1, 7, 1024, 5000, 49152 + 3])
@pytest.mark.parametrize("count", [1, 2, 64, 2048, 100_000])
@pytest.mark.parametrize("ties", [False, True])
def test_selects_the_head_of_a_full_sort_with_ties_by_id(size, count, ties):
    logits = random_logits(size).round() if ties else random_logits(size)
    expected = np.lexsort((np.arange(size), -logits))[:count]
    candidates = select(logits, 300, Want(count))
    np.testing.assert_array_equal(candidates.tokens, expected + 300)
    np.testing.assert_array_equal(candidates.logits, logits[expected])


def test_finds_the_best_tokens_in_the_ragged_end_of_the_range():
    assert select(np.arange(2100, dtype=np.float32), 0, Want(3)).tokens.tolist() == [2099, 2098, 2097]


@pytest.mark.parametrize("temperature", [1e-6, 0.1, 0.8, 1, 1000])
def test_log_sum_covers_the_whole_range(temperature):
    logits = random_logits(49152)
    expected = np.logaddexp.reduce(logits.astype(np.float64) / temperature)
    assert select(logits, 0, Want(4, temperature)).log_sum == pytest.approx(expected, rel=0, abs=2e-6)


def test_penalises_by_sign_then_adds_the_bias_within_its_own_range():
    logits = np.array([4, -4, 1, 0.5], np.float32)
    changes = Changes(
        repeated=np.array([9, 10, 11, 14], np.int32),
        repetition_penalty=2.0,
        biased=np.array([14, 13, 10, 0], np.int32),
        bias=np.array([99, 3, -0.5, 99], np.float32),
    )
    candidates = select(logits, 10, Want(4, changes=changes))
    assert candidates.tokens.tolist() == [13, 10, 12, 11]
    assert candidates.logits.tolist() == [3.5, 1.5, 1, -8]
    assert logits.tolist() == [4, -4, 1, 0.5]


@pytest.mark.parametrize("size", [0, 5])
def test_a_range_with_no_possible_token_weighs_nothing(size):
    assert select(np.full(size, -np.inf, np.float32), 0, Want(2, 1.0)).log_sum == -np.inf


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("where", [0, 1500, 4999])
@pytest.mark.parametrize("want", [Want(1), Want(64, 0.8)])
def test_refuses_logits_that_are_not_numbers(bad, where, want):
    logits = random_logits(5000).copy()
    logits[where] = bad
    with pytest.raises(FloatingPointError, match=f"token {where} "):
        select(logits, 0, want)
