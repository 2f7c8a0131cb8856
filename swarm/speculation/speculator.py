"""Chooses the drafts for each step: as many as give the most tokens a second, which may be none."""

from collections.abc import Sequence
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


class Drafter(Protocol):
    def draft(self, requests: Sequence[Drawing[Any]], length: int) -> Drafts: ...


class Speculator:
    def __init__(self, model: Drafter | None = None) -> None:
        self._model, self._prices = model, StepPrices()
        self._lookups: WeakKeyDictionary[Drawing[Any], Lookup] = WeakKeyDictionary()
        self._from_model: WeakKeyDictionary[Drawing[Any], bool] = WeakKeyDictionary()
        self._acceptance, self._draft_seconds = _HOPED_ACCEPTANCE, 0.0  # of the model, for each token
        self._trials = 3  # the hope counts as a few

    def propose(self, requests: Sequence[Drawing[Any]]) -> Drafts:
        """For the answers of the next step."""
        count, able = len(requests), [each for each in requests if each.draft_room]
        if not (self._prices and able and count < MOST_ROWS):
            return {}
        rate, drafts = self._look_up(able, count)
        length = self._model_length(len(able), count, rate) if self._model else 0
        self._from_model.update(dict.fromkeys(able, bool(length)))
        if not (self._model and length):
            self._acceptance += 0.002 * (_HOPED_ACCEPTANCE - self._acceptance)
            return drafts
        started = perf_counter()
        drafts = self._model.draft(able, length)
        seconds = (perf_counter() - started) / length  # far too much while it catches up on a prompt, hence the bound
        known = self._draft_seconds or min(seconds, self._prices.seconds(count) / 8)
        self._draft_seconds = known + 0.3 * (min(seconds, 2 * known) - known)
        return drafts

    def record(self, slots: Sequence[Slot[Any]], seconds: float) -> None:
        """Of a step of answers alone, once their tokens are drawn."""
        self._prices.record(sum(slot.run.count for slot in slots), seconds)
        for request, run, _, draft in slots:
            if draft and self._from_model.get(request):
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

    def _model_length(self, drafting: int, rows: int, rate_to_beat: float) -> int:
        def rate(length: int) -> float:
            expected = rows + drafting * sum(self._acceptance**n for n in range(1, length + 1))
            return expected / (self._prices.seconds(rows + drafting * length) + length * self._draft_seconds)

        best = max(range(min(_LONGEST_MODEL_DRAFT, (MOST_ROWS - rows) // drafting) + 1), key=rate)
        return best if rate(best) > rate_to_beat else 0
