"""How likely a model finds a given continuation, as evaluations ask."""

import math
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from swarm.errors import InputError
from swarm.generation.requests import Rows, Scoring
from swarm.text.text import Text


@dataclass(frozen=True)
class Score:
    log_probability: float  # of the whole continuation, in nats
    is_greedy: bool  # whether each of its tokens was the likeliest
    tokens: list[int]
    token_log_probabilities: list[float]


class Continuation:
    """Keeps two numbers of each row of logits as it arrives, so that no more than one step's are ever held."""

    def __init__(self, context: list[int], tokens: list[int]) -> None:
        self._tokens = tokens
        unscored = iter(tokens)

        def reduce(logits: Rows) -> Rows:
            rows = zip(logits, islice(unscored, len(logits)), strict=True)
            return np.array([(log_probabilities(row)[token], row.argmax() == token) for row, token in rows], np.float32)

        self.request = Scoring(context + tokens[:-1], len(context) - 1, reduce)

    def score(self) -> Score:
        each, likeliest = np.concatenate(list(self.request)).T.tolist()
        return Score(math.fsum(each), all(likeliest), self._tokens, each)


def log_probabilities(logits: NDArray[np.float32]) -> NDArray[np.float64]:
    shifted: NDArray[np.float64] = logits.astype(np.float64) - logits.max()
    shifted -= np.log(np.exp(shifted).sum())
    return shifted


def split_pair(text: Text, context: str, continuation: str) -> tuple[list[int], list[int]]:
    """The tokens of both, cut where lm-evaluation-harness cuts them.

    White space that ends the context belongs to the continuation, whose tokens are those that the joined text has
    beyond the context's count.
    """
    before, whole = text.encode(context.rstrip()), text.encode(context + continuation)
    if len(whole) <= len(before):
        raise InputError("the continuation adds no token to the context: give a longer one")
    return before or _opening(text), whole[len(before) :]


def _opening(text: Text) -> list[int]:
    """What stands in for an empty context, where the tokenizer itself puts nothing before a text."""
    spelling = text.named_tokens.get("bos_token") or text.named_tokens.get("eos_token")
    return text.encode(spelling or "")
