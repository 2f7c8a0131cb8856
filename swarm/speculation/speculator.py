"""Chooses the drafts for each step: as many as give the most tokens a second, which may be none."""

from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from swarm.generation.requests import Drawing
from swarm.generation.scheduler import Slot
from swarm.speculation.lookup import Lookup
from swarm.speculation.prices import MOST_ROWS, StepPrices

Drafts = dict[Drawing[Any], tuple[int, ...]]

_LONGEST_MODEL_DRAFT = 8
_WORTH_TRYING = 1.03  # times the plain rate
_HOPED_ACCEPTANCE = 0.7  # of a draft model. One that is not in use drifts back to this, and so gets another try
_HOPED_STEP, _READING = 1 / 8, 1 / 4  # a drafted token's time, of a step's; and a token that it only reads, of that


class Drafter(Protocol):
    def draft(self, requests: Sequence[Drawing[Any]], length: int) -> Drafts: ...


@dataclass
class _Standing:
    """Of a request with the draft model."""

    read_tokens: int = 0
    missed_seconds: float = 0.0  # what its drafts would have saved since then
    drafted: bool = False  # for the step under way


class Speculator:
    def __init__(self, model: Drafter | None = None) -> None:
        self._model, self._prices = model, StepPrices()
        self._lookups: WeakKeyDictionary[Drawing[Any], Lookup] = WeakKeyDictionary()
        self._standings: WeakKeyDictionary[Drawing[Any], _Standing] = WeakKeyDictionary()
        self._acceptance, self._draft_seconds = _HOPED_ACCEPTANCE, 0.0  # of the model, for each token
        self._trials = 3  # the hope counts as a few

    def propose(self, requests: Sequence[Drawing[Any]]) -> Drafts:
        """For the answers of the next step."""
        count, able = len(requests), [each for each in requests if each.draft_room]
        if not (self._prices and able and count < MOST_ROWS):
            return {}
        rate, drafts = self._look_up(able, count)
        length = self._model_length(able, count, rate) if self._model else 0
        if not (self._model and length):
            for request in able:
                self._standing(request).drafted = False
            self._acceptance += 0.002 * (_HOPED_ACCEPTANCE - self._acceptance)
            return drafts
        started = perf_counter()
        drafts = self._model.draft(able, length)
        seconds = (perf_counter() - started) / length  # far too much while it catches up on a prompt, hence the bound
        known = self._draft_seconds or min(seconds, _HOPED_STEP * self._prices.seconds(count))
        self._draft_seconds = known + 0.3 * (min(seconds, 2 * known) - known)
        self._standings.update((each, _Standing(len(each.tokens) + length + 1, drafted=True)) for each in able)
        return drafts

    def record(self, slots: Sequence[Slot[Any]], seconds: float) -> None:
        """Of a step of answers alone, once their tokens are drawn."""
        self._prices.record(sum(slot.run.count for slot in slots), seconds)
        for request, run, _, draft in slots:
            if draft and self._standing(request).drafted:
                right = len(request.tokens) - run.start - 2
                for hit in [True] * right + [False] * (right < len(draft)):
                    self._trials += 1
                    self._acceptance += max(0.04, 1 / self._trials) * (hit - self._acceptance)

    def _look_up(self, requests: Sequence[Drawing[Any]], rows: int) -> tuple[float, Drafts]:
        """Takes guesses in order of their chances, for as long as that raises the expected rate."""
        guesses: list[tuple[float, Drawing[Any], int]] = []
        for request in requests:
            lookup = self._lookups[request] = self._lookups.get(request) or Lookup(request.tokens)
            lookup.follow(request.tokens)
            draft = lookup.draft(min(request.draft_room, MOST_ROWS - rows))
            guesses += [(chance, request, token) for token, chance in draft if chance > 0.1]
        guesses.sort(key=lambda guess: -guess[0])
        expected, best, taken = float(rows), _WORTH_TRYING * rows / self._prices.seconds(rows), 0
        for count, (chance, _, _) in enumerate(guesses[: MOST_ROWS - rows], 1):
            expected += chance
            if (rate := expected / self._prices.seconds(rows + count)) > best:
                best, taken = rate, count
        drafts: Drafts = {}
        for _, request, token in guesses[:taken]:
            drafts[request] = (*drafts.get(request, ()), token)
        return best, drafts

    def _model_length(self, requests: Sequence[Drawing[Any]], rows: int, rate_to_beat: float) -> int:
        drafting = len(requests)

        def rate(length: int) -> float:
            expected = rows + drafting * sum(self._acceptance**n for n in range(1, length + 1))
            return expected / (self._prices.seconds(rows + drafting * length) + length * self._draft_seconds)

        best = max(range(min(_LONGEST_MODEL_DRAFT, (MOST_ROWS - rows) // drafting) + 1), key=rate)
        saving = 1 - rate_to_beat / rate(best)
        return best if saving > 0 and self._is_worth_catching_up(requests, saving * self._prices.seconds(rows)) else 0

    def _is_worth_catching_up(self, requests: Sequence[Drawing[Any]], saved_seconds: float) -> bool:
        """The draft model must first read what it has not seen. It waits until doing without it has cost as much.

        So a short answer to a long document never waits for it, and a long answer loses that time once more at most.
        """
        token_seconds = _READING * (self._draft_seconds or _HOPED_STEP * self._prices.seconds(1))
        balance = 0.0
        for request in requests:
            standing = self._standing(request)
            standing.missed_seconds += saved_seconds / len(requests)
            balance += standing.missed_seconds - token_seconds * max(0, len(request.tokens) - standing.read_tokens)
        return balance >= 0

    def _standing(self, request: Drawing[Any]) -> _Standing:
        return self._standings.setdefault(request, _Standing())
