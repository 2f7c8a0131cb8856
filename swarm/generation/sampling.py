"""The root's half of sampling: the options, and an exact draw from the few candidates that workers send."""

import copy
import hashlib
import math
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from swarm.arguments import is_a
from swarm.errors import InputError
from swarm.generation.candidates import Candidates, Want
from swarm.generation.penalties import Penalties

if TYPE_CHECKING:
    from swarm.generation.guide import Guide

_FIRST_COUNT = 64
_GROWTH = 32  # asking again costs a round trip, so three more reach the end of any vocabulary
_COLDEST = 1e-6  # a lower temperature is greedy
_SUM_ERROR = 1e-5  # bounds the relative error of the workers' float32 sums

# Far wider than is useful, and narrow enough that no logit overflows.
_RANGES = {
    "temperature": (0, 1000),
    "top_p": (0, 1),
    "min_p": (0, 1),
    "repetition_penalty": (0.001, 1000),
    "presence_penalty": (-1000, 1000),
    "frequency_penalty": (-1000, 1000),
}


@dataclass(frozen=True)
class Sampling:
    """How tokens are chosen. The penalties apply first, then temperature, top-k, top-p and min-p."""

    temperature: float = 0.8  # 0 is greedy
    top_k: int = 0  # 0 is off
    top_p: float = 0.95
    min_p: float = 0.0
    repetition_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    seed: int | None = None

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if not (is_a(Real, value) and low <= value <= high):
                raise InputError(f"{name} cannot be {value!r}: give a number from {low} to {high}")
        if not (is_a(Integral, self.top_k) and self.top_k >= 0):
            raise InputError(f"top_k cannot be {self.top_k!r}: give a whole number of tokens, or 0 for no limit")
        if not (self.seed is None or is_a(Integral, self.seed)):
            raise InputError(f"seed cannot be {self.seed!r}: give a whole number, or leave it out for a random one")


class Sampler:
    """Chooses the tokens of one sequence: send `want()` to every worker, and give their answers to `draw`.

    Tokens lie end to end, likeliest first, each as long as its probability, and one random number picks a point on
    that line. Most points fall on the first few tokens, so the rest of the line is rarely needed.
    """

    def __init__(
        self,
        sampling: Sampling,
        prompt_tokens: Sequence[int],
        vocabulary: int,
        logit_bias: Mapping[Any, float] | None = None,
        guide: "Guide | None" = None,
        alternatives: int | None = None,
        suppressed: Iterable[int] = (),
    ) -> None:
        self._sampling, self._vocabulary, self.guide, self.alternatives = sampling, vocabulary, guide, alternatives
        self.forced: tuple[int, ...] = ()  # the next tokens, whatever the model would say
        self.drawn_from: Sequence[Candidates] = ()
        self.seed = secrets.randbits(64) if sampling.seed is None else int(sampling.seed)
        self._position = len(prompt_tokens)
        penalties = sampling.repetition_penalty, sampling.presence_penalty, sampling.frequency_penalty
        bias = {token: -100.0 for token in suppressed if 0 <= token < vocabulary}
        self._penalties = Penalties(*penalties, prompt_tokens, bias | _checked_bias(logit_bias, vocabulary))
        self._temperature = float(sampling.temperature)
        top_k = 1 if self._temperature < _COLDEST else int(sampling.top_k)
        # With a top-k, one answer holds every token that can be drawn. Without, sums stand in for those not sent.
        self._needs_sums = not 0 < top_k < vocabulary
        self._eligible = vocabulary if self._needs_sums else top_k
        self._first_count = min(_FIRST_COUNT, vocabulary) if self._needs_sums else top_k
        self._count = self._first_count

    def want(self) -> Want:
        if self.forced:
            return Want(1, only=self.forced[0], alternatives=self.alternatives)
        temperature = self._temperature if self._needs_sums else 0.0
        allowed = self.guide.allowed if self.guide else None
        return Want(self._count, temperature, self._penalties.changes(), allowed, alternatives=self.alternatives)

    def wants(self, draft: Sequence[int]) -> Iterator[Want]:
        """`want()` as it is now, and as it would be after each token of the draft was drawn."""
        ahead = self.fork() if draft else self
        yield ahead.want()
        for token in draft:
            ahead._record(token)
            yield ahead.want()

    def fork(self, vocabulary: int | None = None) -> Self:
        """Goes on from here by itself, with the same random numbers. A draft model gives its `vocabulary`."""
        twin = copy.copy(self)
        twin._eligible = min(self._eligible, vocabulary or self._eligible)
        twin._penalties = self._penalties.fork()
        twin.alternatives = None if vocabulary else self.alternatives
        if vocabulary and vocabulary < self._vocabulary:  # it may lack every token that is allowed
            twin.guide, twin.forced = None, ()
        twin.guide = twin.guide.fork() if twin.guide else None
        return twin

    def draw(self, parts: Sequence[Candidates]) -> int | None:
        """The next token, or None if these answers to the last `want()` don't settle it. The next one asks for more."""
        tokens, logits = _merge(parts, self._count)
        if logits[0] == -math.inf:
            raise FloatingPointError("every logit is -inf")
        if self.forced and tokens[0] != self.forced[0]:  # a draft's rows were asked for before it was forced
            return None
        rank = 0 if self._eligible == 1 or self.forced else self._rank(logits, [part.log_sum for part in parts])
        if rank is None:
            self._count = min(self._count * _GROWTH, self._eligible)
            return None
        self._record(token := int(tokens[rank]))
        self.drawn_from = parts
        return token

    def _record(self, token: int) -> None:
        self._penalties.record(token)
        if self.guide:
            self.guide.advance(token)
        self._position, self._count, self.forced = self._position + 1, self._first_count, self.forced[1:]

    def _rank(self, logits: NDArray[np.float32], log_sums: Sequence[float]) -> int | None:
        """Which of the best `logits` is drawn, if that is the same whatever the unseen ones are."""
        top_p, min_p = self._sampling.top_p, self._sampling.min_p
        peak = float(logits[0])
        weights = np.exp((logits.astype(np.float64) - peak) / self._temperature)  # the likeliest token weighs 1
        ends = weights.cumsum()
        total = math.fsum(math.exp(s - peak / self._temperature) for s in log_sums) if self._needs_sums else ends[-1]
        nucleus = top_p * total
        # Top-p keeps tokens until they weigh `nucleus` together, and min-p those that weigh `min_p` each.
        last = min(int(ends.searchsorted(nucleus)), int(np.count_nonzero(weights >= min_p)) - 1)
        if last < len(ends) - 1 or len(ends) == self._eligible or len(ends) < self._count:  # fewer: a mask left no more
            shortest = longest = ends[last]
        else:  # the line may go on past the candidates, by tokens no heavier than the last of them
            shortest = ends[-1] if min_p else min(nucleus, total * (1 - _SUM_ERROR))
            longest = min(nucleus + weights[-1], total * (1 + _SUM_ERROR))
        point = _uniform(self.seed, self._position)
        earliest, latest = ends.searchsorted((point * shortest, point * longest), side="right").tolist()
        return earliest if earliest == latest < len(ends) else None


def _checked_bias(given: object, vocabulary: int) -> dict[int, float]:
    """JSON has the ids as strings."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"logit_bias is of type {type(given).__name__}: give a dict such as {{50: -100}}")
    bias = {}
    for key, value in (given or {}).items():
        token = int(key) if isinstance(key, str) and key.isdecimal() and len(key) < 10 else key
        if not (is_a(Integral, token) and 0 <= token < vocabulary):
            raise InputError(
                f"logit_bias cannot name {key!r:.100}: this model's token ids run from 0 to {vocabulary - 1}"
            )
        if not (is_a(Real, value) and -100 <= value <= 100):
            raise InputError(f"a logit_bias cannot be {value!r:.100}: give a number from -100 to 100")
        bias[int(token)] = float(value)
    return bias


def _merge(parts: Sequence[Candidates], count: int) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """The `count` best of all. Ranges don't overlap, so a stable sort of them in order leaves equal logits by id."""
    if len(parts) == 1:
        return parts[0].tokens[:count], parts[0].logits[:count]
    parts = sorted((part for part in parts if len(part.tokens)), key=lambda part: int(part.tokens[0]))
    tokens = np.concatenate([part.tokens for part in parts])
    logits = np.concatenate([part.logits for part in parts])
    best = (-logits).argsort(kind="stable")[:count]
    return tokens[best], logits[best]


def _uniform(seed: int, position: int) -> float:
    """A number in [0, 1) that depends on nothing else, so batching and speculation cannot change an answer."""
    digest = hashlib.blake2b(f"{seed:x} {position:x}".encode(), digest_size=8).digest()
    return (int.from_bytes(digest) >> 11) / 2**53
