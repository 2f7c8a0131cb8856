from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from swarm.errors import InputError
from swarm.generation import sampling as sampling_module
from swarm.generation.candidates import select
from swarm.generation.sampling import Sampler, Sampling

OPTIONS = [
    Sampling(seed=1),
    Sampling(temperature=1, top_p=1, seed=2),
    Sampling(temperature=1.5, top_p=0.7, seed=3),
    Sampling(temperature=2, top_k=20, top_p=0.8, seed=4),
    Sampling(temperature=1.2, top_p=1, min_p=0.01, seed=5),
    Sampling(temperature=3, top_k=150, top_p=0.9, min_p=0.2, seed=6),
    Sampling(top_k=10**9, top_p=0, seed=7),
]
PENALTIES = {"repetition_penalty": 1.3, "presence_penalty": 0.5, "frequency_penalty": 0.25}


def full_distribution(logits, sampling, prompt=(), answer=()):
    """Every token's probability, by the textbook steps on the whole vocabulary."""
    logits = logits.astype(np.float64)
    for token in {*prompt, *answer}:
        logits[token] *= sampling.repetition_penalty ** (-1 if logits[token] > 0 else 1)
    counts = np.bincount(np.array(answer, int), minlength=len(logits))
    logits -= sampling.presence_penalty * (counts > 0) + sampling.frequency_penalty * counts
    order = np.argsort(-logits, kind="stable")
    p = np.exp((logits[order] - logits.max()) / sampling.temperature)
    p[sampling.top_k or len(p) :] = 0
    p /= p.sum()
    p[1:][p.cumsum()[:-1] >= sampling.top_p] = 0
    p[p < sampling.min_p * p[0]] = 0
    return (p / p.sum())[np.argsort(order)]


def next_token(sampler, logits, cuts=()):
    """Plays workers that hold the vocabulary between `cuts`, and that answer in reverse order."""
    ranges = list(pairwise([0, *cuts, len(logits)]))[::-1]
    for _ in range(20):
        want = sampler.want()
        if (token := sampler.draw([select(logits[a:b], a, want) for a, b in ranges])) is not None:
            return token
    pytest.fail("the sampler never settled")


def generate(sampling, rows, cuts=(), prompt=(3, 5)):
    sampler = Sampler(sampling, prompt, len(rows[0]))
    return [next_token(sampler, logits, cuts) for logits in rows]


def random_rows(steps, vocabulary):
    """Some tokens stay likely throughout, so that penalties matter."""
    random = np.random.default_rng(0)
    return (random.normal(0, 2, vocabulary) + random.normal(0, 1, (steps, vocabulary))).astype(np.float32)


@pytest.mark.parametrize("sampling", OPTIONS)
def test_frequencies_match_the_full_distribution(sampling):
    draws, logits = 3000, random_rows(1, 400)[0]
    expected = full_distribution(logits, sampling)
    seen = np.bincount(generate(sampling, [logits] * draws, cuts=[90]), minlength=len(logits)) / draws
    assert not seen[expected == 0].any()
    order = np.argsort(-logits)
    assert abs((seen - expected)[order].cumsum()).max() < 1.95 / draws**0.5  # Kolmogorov-Smirnov at 0.1%


@pytest.mark.parametrize("sampling", OPTIONS)
@pytest.mark.parametrize("penalties", [{}, PENALTIES])
def test_each_token_is_the_one_that_the_full_distribution_gives(sampling, penalties):
    sampling, rows = replace(sampling, **penalties), random_rows(100, 3000)
    prompt = np.argsort(-rows[0])[:6:2].tolist()
    answer = generate(sampling, rows, cuts=[1000], prompt=prompt)
    for step, logits in enumerate(rows):
        p = full_distribution(logits, sampling, prompt, answer[:step])
        order = np.argsort(-p, kind="stable")
        point = sampling_module._uniform(sampling.seed, len(prompt) + step)
        assert answer[step] == order[p[order].cumsum().searchsorted(point, side="right")]


@pytest.mark.parametrize("sampling", [*OPTIONS, Sampling(temperature=0)])
def test_tokens_depend_on_neither_the_split_nor_the_number_of_candidates(sampling, monkeypatch):
    sampling, rows = replace(sampling, **PENALTIES), random_rows(40, 3000).round(1)  # rounding makes ties
    expected = generate(sampling, rows)
    monkeypatch.setattr(sampling_module, "_GROWTH", 3)
    for first_count, cuts in [(1, [1500]), (7, [0, 1, 40, 40, 2999]), (3000, [700, 2900])]:
        monkeypatch.setattr(sampling_module, "_FIRST_COUNT", first_count)
        assert generate(sampling, rows, cuts) == expected


@pytest.mark.parametrize("options", [{"temperature": 0}, {"temperature": 1e-300}, {"top_k": 1}, {"min_p": 1}])
def test_greedy_takes_the_highest_logit(options):
    rows = random_rows(20, 500)
    assert generate(Sampling(**options), rows, cuts=[100]) == rows.argmax(axis=1).tolist()


def test_the_draw_depends_only_on_seed_and_position():
    sampling, rows = Sampling(seed=11), random_rows(30, 500)
    answer = generate(sampling, rows, prompt=[1])
    assert generate(sampling, rows[10:], prompt=[1, *answer[:10]]) == answer[10:]


def test_every_seed_gives_its_own_answer():
    seeds, rows = [0, 1, -1, 2**64, 10**5000, np.int64(7), None, None], random_rows(30, 500)
    assert len({tuple(generate(Sampling(seed=seed), rows)) for seed in seeds}) == len(seeds)


def test_a_flat_distribution_takes_three_answers_and_the_next_token_starts_small_again():
    logits, counts = np.zeros(49152, np.float32), []
    sampler = Sampler(Sampling(seed=0), [], len(logits))
    while sampler.draw([select(logits, 0, sampler.want())]) is None:
        counts.append(sampler.want().count)
    assert counts == [2048, 49152]
    assert sampler.want().count == 64


def test_impossible_tokens_are_never_drawn():
    logits = np.full(300, -np.inf, np.float32)
    with pytest.raises(FloatingPointError):
        generate(Sampling(), [logits])
    logits[[120, 299]] = 0
    assert set(generate(Sampling(temperature=1000, top_p=1, seed=0), [logits] * 50, cuts=[100])) == {120, 299}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("temperature", [-0.1, float("nan"), float("inf"), "0.5", None, True]),
        ("top_k", [-1, 2.5, "3", True]),
        ("top_p", [-0.1, 1.1, float("nan")]),
        ("min_p", [-0.1, 2]),
        ("repetition_penalty", [0, -1, float("inf")]),
        ("presence_penalty", [float("nan"), 1e39]),
        ("frequency_penalty", [float("-inf"), [1]]),
        ("seed", [1.5, "1", False]),
    ],
)
def test_bad_options_are_refused_by_name(name, values):
    for value in values:
        with pytest.raises(InputError, match=f"^{name} cannot be .*: give "):
            Sampling(**{name: value})


class FixedGuide:
    def __init__(self, allowed):
        self.allowed = np.packbits(allowed, bitorder="little")

    def advance(self, token):
        pass


@pytest.mark.parametrize("sampling", [*OPTIONS, Sampling(temperature=0)])
@pytest.mark.parametrize("share", [0.001, 0.03, 0.9])
def test_a_mask_and_a_bias_draw_as_if_the_logits_had_them(sampling, share):
    sampling, rows = replace(sampling, presence_penalty=0.5, frequency_penalty=0.25), random_rows(60, 3000)
    allowed = np.random.default_rng(1).random(3000) < share
    favoured = int(allowed.argmax())
    sampler = Sampler(sampling, (3, 5), 3000, {favoured: 8}, FixedGuide(allowed))
    changed = np.where(allowed, rows + 8 * (np.arange(3000) == favoured).astype(np.float32), -np.inf)
    assert [next_token(sampler, logits, cuts=[5, 1003]) for logits in rows] == generate(sampling, changed)
