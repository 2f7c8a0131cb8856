"""Exact log-probabilities, from what each worker tells of its own range of the vocabulary."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from swarm.arguments import is_a
from swarm.errors import InputError
from swarm.generation.answers import Logprob
from swarm.generation.candidates import Candidates

MOST_ALTERNATIVES = 20


def check_alternatives(name: str, count: Any) -> None:
    if count is not None and not (is_a(Integral, count) and 0 <= count <= MOST_ALTERNATIVES):
        raise InputError(f"{name} cannot be {count!r}: give a number of alternatives from 0 to {MOST_ALTERNATIVES}")


def logprob(token: int, parts: Sequence[Candidates], alternatives: int, spelling: Callable[[int], bytes]) -> Logprob:
    """Of a token among these candidates."""
    raws = [(part.tokens, part.raw) for part in parts if part.raw]
    log_sum = float(np.logaddexp.reduce([raw.log_sum for _, raw in raws]))
    own = next(float(logit) for tokens, raw in raws for logit in raw.logits[tokens == token])
    best = sorted(each for _, raw in raws for each in zip((-raw.top_logits).tolist(), raw.top.tolist(), strict=True))
    top = [Logprob(other, spelling(other), min(-negated - log_sum, 0.0)) for negated, other in best[:alternatives]]
    return Logprob(token, spelling(token), min(own - log_sum, 0.0), top)
