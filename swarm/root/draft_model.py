"""Drafts from a smaller model with the same tokenizer."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from swarm.errors import InputError
from swarm.generation.requests import Drawing
from swarm.generation.scheduler import Scheduler
from swarm.root.loaded import LoadedModel
from swarm.speculation.speculator import Drafts


class _Shadow(Drawing[None]):
    """A request's tokens, then the draft model's guesses. It draws with the same random numbers, so they agree more."""

    def __init__(self, request: Drawing[Any]) -> None:
        super().__init__(request.tokens, request.sampler)
        self.shares_pages, self.sure, self.goal = False, len(request.tokens), 0
        self.draft: list[int] = []

    def follow(self, request: Drawing[Any], length: int, vocabulary: int) -> int:
        """Returns how many of its tokens stay as they were."""
        kept = self.sure
        while kept < min(len(self.tokens), len(request.tokens) - 1) and self.tokens[kept] == request.tokens[kept]:
            kept += 1
        self.tokens[kept:], self.sure = request.tokens[kept:], len(request.tokens)
        self.sampler, self.goal, self.draft = request.sampler.fork(vocabulary), length, []
        return min(kept, len(self.tokens) - 1)

    def accept(self, token: int) -> None:
        self.draft.append(token)
        if len(self.draft) < self.goal:
            self.tokens.append(token)


class DraftModel:
    def __init__(self, small: LoadedModel, main: LoadedModel) -> None:
        _check_same_tokens(small, main)
        (self._pipeline,), self._context = small.pipelines, small.placement.plan.context
        self._own_tokens, self._main_tokens = (each.checkpoint.model.vocabulary for each in (small, main))  # as padded
        self._scheduler: Scheduler[Any] = Scheduler(small.placement.plan.capacity)
        self._shadows: dict[Drawing[Any], _Shadow] = {}

    def draft(self, requests: Sequence[Drawing[Any]], length: int) -> Drafts:
        able = [each for each in requests if len(each.tokens) + length <= self._context]
        able = [each for each in able if self._own_tokens >= self._main_tokens or max(each.tokens) < self._own_tokens]
        for request in [each for each in self._shadows if each.finished]:
            self._scheduler.remove(self._shadows.pop(request))
        for request in able:
            if request not in self._shadows:
                self._shadows[request] = _Shadow(request)
                self._scheduler.add(self._shadows[request])
            shadow = self._shadows[request]
            self._scheduler.rewind(shadow, shadow.follow(request, min(length, request.draft_room), self._own_tokens))
        while (slots := self._scheduler.schedule()) or self._pipeline.busy:
            self._pipeline.advance(slots)
        return {request: tuple(takewhile(self._main_tokens.__gt__, self._shadows[request].draft)) for request in able}


def _check_same_tokens(small: LoadedModel, main: LoadedModel) -> None:
    sample = range(0, min(small.checkpoint.model.vocabulary, main.checkpoint.model.vocabulary), 7)
    ours, theirs = (list(map(each.text.tokenizer.token_bytes, sample)) for each in (small, main))
    if ours != theirs:
        raise InputError("the draft model has another tokenizer: choose a smaller model of the same family")
