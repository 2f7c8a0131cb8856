"""The workers' half of sampling: each answers with the best tokens of its own range of the vocabulary."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_COLUMNS = 1024  # wide enough for column maxima to run at vector speed, narrow enough to partition at once
_NEGLIGIBLE = np.float32(-60)  # exp() is many times slower where it yields denormals, from -87 down


@dataclass(frozen=True)
class Changes:
    """To a row's logits. Token ids are the whole vocabulary's, each at most once per array."""

    repeated: NDArray[np.int32]
    repetition_penalty: float  # divides the positive logits of `repeated`, and multiplies the negative ones
    biased: NDArray[np.int32]
    bias: NDArray[np.float32]  # then added to `biased`


@dataclass(frozen=True)
class Want:
    """What the root asks about one row of logits."""

    count: int  # how many of the best tokens
    temperature: float = 0.0  # for `Candidates.log_sum`; 0 when none is needed
    changes: Changes | None = None
    allowed: NDArray[np.uint8] | None = None  # a bit for each token, lowest first: the others count for nothing
    only: int | None = None  # the same for a single token
    alternatives: int | None = None  # asks for `Candidates.raw`, with this many top tokens


@dataclass(frozen=True)
class Raw:
    """Of the model's own logits, before anything in a `Want` applies."""

    logits: NDArray[np.float32]  # of the candidates
    top: NDArray[np.int32]
    top_logits: NDArray[np.float32]
    log_sum: float


@dataclass(frozen=True)
class Candidates:
    """The best tokens of one range: best first, and equal ones by id."""

    tokens: NDArray[np.int32]
    logits: NDArray[np.float32]  # after the penalty and the bias, before the temperature
    log_sum: float  # log(sum(exp(logit / temperature))) over the whole range; -inf if not wanted
    raw: Raw | None = None


def select(logits: NDArray[np.float32], first_token: int, want: Want) -> Candidates:
    """Answers `want` for the tokens from `first_token` on. Leaves `logits` as they are, so the root can ask again."""
    if len(logits) and not logits[highest := logits.argmax()] < math.inf:  # the first NaN, if there is one
        raise FloatingPointError(f"the logit of token {first_token + highest} is {logits[highest]}")
    adjusted = _adjusted(logits, first_token, want.changes) if want.changes else logits
    eligible = _eligible(len(logits), first_token, want)
    best, log_sum = _ranked(adjusted if eligible is None else adjusted[eligible], want.count, want.temperature)
    best, raw = best if eligible is None else eligible[best], None
    if want.alternatives is not None:
        top, raw_sum = _ranked(logits, max(want.alternatives, 1), 1.0)
        raw = Raw(logits[best], (top + first_token).astype(np.int32), logits[top], raw_sum)
    return Candidates((best + first_token).astype(np.int32), adjusted[best], log_sum, raw)


def _ranked(logits: NDArray[np.float32], count: int, temperature: float) -> tuple[NDArray[np.intp], float]:
    """The places of the best, and the log-sum."""
    if not len(logits):
        return np.empty(0, np.intp), -math.inf
    best = logits.argmax(0, keepdims=True) if count == 1 else _best(logits, count)
    peak = logits.item(best.item(0))
    return best, _log_sum(logits, peak, temperature) if temperature and peak > -math.inf else -math.inf


def _eligible(size: int, first_token: int, want: Want) -> NDArray[np.intp] | None:
    """The places that may be chosen, if not all."""
    if want.only is not None:
        return np.array([want.only - first_token] if 0 <= want.only - first_token < size else [], np.intp)
    if want.allowed is None:
        return None
    return np.flatnonzero(np.unpackbits(want.allowed, bitorder="little")[first_token : first_token + size].view(bool))


def _adjusted(logits: NDArray[np.float32], first_token: int, changes: Changes) -> NDArray[np.float32]:
    logits = logits.copy()

    def in_range(tokens: NDArray[np.int32]) -> NDArray[np.bool]:
        return (tokens >= first_token) & (tokens < first_token + len(logits))

    repeated = changes.repeated[in_range(changes.repeated)].astype(np.intp) - first_token
    old = logits[repeated]
    logits[repeated] = np.where(old > 0, old / changes.repetition_penalty, old * changes.repetition_penalty)
    mine = in_range(changes.biased)
    logits[changes.biased[mine].astype(np.intp) - first_token] += changes.bias[mine]
    return logits


def _best(logits: NDArray[np.float32], count: int) -> NDArray[np.intp]:
    """Folds the logits into columns. `count` columns reach the count-th highest maximum, so nothing below it wins."""
    columns = max(_COLUMNS, 4 * count)
    rows = len(logits) // columns
    maxima = logits[: rows * columns].reshape(rows, columns).max(axis=0) if rows else logits
    rank = max(len(maxima) - count, 0)
    contenders = np.flatnonzero(logits >= np.partition(maxima, rank)[rank])
    return contenders[np.argsort(-logits[contenders], kind="stable")[:count]]


def _log_sum(logits: NDArray[np.float32], peak: float, temperature: float) -> float:
    terms = logits - np.float32(peak)
    terms *= np.float32(1 / temperature)
    if terms.min() < _NEGLIGIBLE:
        terms.clip(_NEGLIGIBLE, np.float32(0), out=terms)
    return peak / temperature + math.log(np.exp(terms, out=terms).sum())
