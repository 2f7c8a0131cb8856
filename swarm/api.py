"""The Python API."""

import dataclasses
import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from numbers import Integral
from time import perf_counter
from typing import Any, Literal, Self, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from swarm.errors import InputError
from swarm.generation.requests import Answer, Completion, Piece, Request, Scoring
from swarm.generation.sampling import Sampler, Sampling
from swarm.generation.stopwatch import Rates, Stopwatch
from swarm.options import Options, check_count
from swarm.root.deployment import Deployment, DeviceUsage
from swarm.root.observer import Observer
from swarm_kernels.backend import PAGE_TOKENS

Prompt = str | Sequence[int]
Messages = Sequence[Mapping[str, Any]]
Item = TypeVar("Item")


class Swarm:
    """A model running on a set of workers. The keywords are the fields of `Options`. Threads may share it."""

    def __init__(self, model: str | os.PathLike[str], *, observer: Observer | None = None, **options: Any) -> None:
        started = perf_counter()
        with ExitStack() as cleanup:
            self._deployment = Deployment(model, _build(Options, options), observer or Observer(), cleanup)
            self._finalize = weakref.finalize(self, cleanup.pop_all().close)
        self.model, self.text, self.plan = self._deployment.model, self._deployment.text, self._deployment.plan
        self.bytes_pushed, self.load_seconds = self._deployment.bytes_pushed, perf_counter() - started

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the workers that it started, and frees the others for the next root."""
        self._finalize()

    @overload
    def generate(self, prompt: Prompt, *, stream: Literal[True], **options: Any) -> Iterator[Piece]: ...
    @overload
    def generate(self, prompt: Prompt, *, stream: Literal[False] = False, **options: Any) -> Answer: ...
    @overload
    def generate(self, prompt: list[str] | list[list[int]], **options: Any) -> list[Answer]: ...

    def generate(self, prompt: Any, *, stream: bool = False, **options: Any) -> Answer | list[Answer] | Iterator[Piece]:
        """Continues a text or a list of token ids, with no template. A list of prompts is batched.

        The options are `max_tokens`, `stop`, `ignore_end` and the fields of `Sampling`.
        """
        if not isinstance(prompt, list | tuple) or (prompt and isinstance(prompt[0], Integral)):
            return self._complete(self._completion(self._tokens(prompt), True, **options), stream)
        if stream:
            raise InputError("a list of prompts cannot be streamed: pass one prompt, or leave stream out")
        return self._answers([self._completion(self._tokens(each), True, **options) for each in prompt])

    @overload
    def chat(self, messages: Messages, *, stream: Literal[True], **options: Any) -> Iterator[Piece]: ...
    @overload
    def chat(self, messages: Messages, *, stream: Literal[False] = False, **options: Any) -> Answer: ...

    def chat(
        self, messages: Messages, *, stream: bool = False, think: bool | None = None, **options: Any
    ) -> Answer | Iterator[Piece]:
        """Answers a conversation, through the model's own template. `think` switches a reasoning model's thinking."""
        tokens = self.text.encode_chat(messages, **({} if think is None else {"enable_thinking": think}))
        return self._complete(self._completion(self._tokens(tokens), False, **options), stream)

    def logits(self, tokens: Prompt, *, start: int = 0) -> NDArray[np.float32]:
        """(tokens, vocabulary): what the model predicts after each token, from position `start` on."""
        ids = self._tokens(tokens)
        if not (isinstance(start, Integral) and 0 <= start < len(ids)):
            raise InputError(f"start cannot be {start!r}: the prompt has {len(ids)} tokens")
        logits, row = np.empty((len(ids) - start, self.model.vocabulary), np.float32), 0
        for rows in self._results([Scoring(ids, start)]):
            logits[row : row + len(rows)] = rows
            row += len(rows)
        return logits

    def time_steps(self, depth: int, prompt_tokens: int, new_tokens: int, streams: int = 1) -> Rates:
        """Times a prompt, and then decoding, each on random tokens after `depth` of them. Rates sum the streams."""
        check_count("streams", streams)
        if min(depth, prompt_tokens, new_tokens) < 0:
            raise InputError("a count of tokens cannot be negative: give 0 to skip that part")
        if (longest := depth + max(prompt_tokens, new_tokens)) > self.plan.context:
            raise self._too_long(longest)
        if streams * -(-longest // PAGE_TOKENS) > self.plan.capacity.pages:
            raise InputError(f"the KV cache cannot hold {streams} streams of {longest} tokens at once: time fewer")

        def rate(steps: list[int]) -> float:
            if not sum(steps):
                return 0.0
            trials = Stopwatch(depth, steps, streams, self.model.vocabulary).trials
            return streams * sum(steps) / max(self._results(trials))

        return Rates(rate([prompt_tokens]), rate([1] * new_tokens))

    def usage(self) -> list[DeviceUsage]:
        """Each device's weights and peak memory."""
        return self._deployment.usage()

    def _tokens(self, prompt: Prompt) -> list[int]:
        if isinstance(prompt, bytes) or not isinstance(prompt, str | Sequence | np.ndarray):
            raise InputError(
                f"a prompt cannot be of type {type(prompt).__name__}: give a string or a list of token ids"
            )
        tokens = self.text.encode(prompt) if isinstance(prompt, str) else prompt
        if not len(tokens):
            raise InputError("the prompt is empty: give at least one token")
        if len(tokens) > self.plan.context:
            raise self._too_long(len(tokens))
        for token in tokens:
            if not (isinstance(token, Integral) and 0 <= token < self.model.vocabulary):
                raise InputError(f"{token!r} is not a token id: this model's run from 0 to {self.model.vocabulary - 1}")
        return list(map(int, tokens))

    def _too_long(self, count: int) -> InputError:
        fix = "shorten it" if self.plan.context == self.model.max_context else "shorten it, or raise --context"
        return InputError(f"the prompt has {count} tokens and the context of {self.plan.context} leaves no room: {fix}")

    def _completion(
        self,
        tokens: list[int],
        continues_text: bool,
        /,
        max_tokens: int | None = None,
        stop: str | Sequence[str] | None = None,
        ignore_end: bool = False,
        **sampling: Any,
    ) -> Completion:
        check_count("max_tokens", max_tokens)
        if not (room := self.plan.context - len(tokens)):
            raise self._too_long(len(tokens))
        chosen = {name: value for name, value in sampling.items() if value is not None}
        sampler = Sampler(_build(Sampling, {**self.text.sampling_defaults, **chosen}), tokens, self.model.vocabulary)
        stream = self.text.stream(tokens if continues_text else [], [stop] if isinstance(stop, str) else stop or [])
        return Completion(
            tokens, sampler, stream, () if ignore_end else self.text.end_tokens, min(max_tokens or room, room)
        )

    def _complete(self, request: Completion, stream: bool) -> Answer | Iterator[Piece]:
        return self._results([request]) if stream else self._answers([request])[0]

    def _answers(self, requests: list[Completion]) -> list[Answer]:
        return [piece.answer for piece in self._results(requests) if piece.answer]

    def _results(self, requests: Sequence[Request[Item]]) -> Iterator[Item]:
        try:
            self._deployment.engine.submit(requests)
            for request in requests:
                yield from request
        finally:
            for request in requests:
                self._deployment.engine.cancel(request)


def _build(kind: type[Item], keywords: Mapping[str, Any]) -> Item:
    known = [each.name for each in dataclasses.fields(kind)]  # type: ignore[arg-type]
    if unknown := keywords.keys() - known:
        raise InputError(f"there is no option {min(unknown)!r}: choose from {', '.join(known)}")
    return kind(**keywords)
