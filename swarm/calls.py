"""Checks what a caller asks, and turns it into requests. `Swarm` and `AsyncSwarm` differ only in how they wait."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from swarm.arguments import check_count, is_a
from swarm.errors import InputError
from swarm.generation.answers import Answer
from swarm.generation.completion import Completion
from swarm.generation.likelihood import Continuation, Score, split_pair
from swarm.generation.logprobs import check_alternatives
from swarm.generation.requests import Request, Rows, Scoring
from swarm.generation.sampling import Sampler, Sampling
from swarm.generation.stopwatch import Stopwatch
from swarm.plan.plan import Plan
from swarm.plan.shares import apportion
from swarm.root.deployment import Deployment
from swarm.text.text import Text
from swarm.text.turn import ChatOptions, Turn, chat_turn
from swarm_kernels.backend import pages_for

if TYPE_CHECKING:
    from swarm.generation.guide import Guides

Prompt = str | Sequence[int]
Prompts = list[str] | list[list[int]]
Messages = Sequence[Mapping[str, Any]]
Pair = tuple[str, str] | tuple[Sequence[int], Sequence[int]]  # a context and its continuation
Result = TypeVar("Result")
_BESIDE_SAMPLING = "max_tokens", "stop", "ignore_end", "schema", "logit_bias", "logprobs", "prompt_logprobs"


class TooLongError(InputError):
    """A prompt does not fit the context."""

    tokens: int
    context: int


@dataclass(frozen=True)
class Call(Generic[Result]):
    requests: Sequence[Request[Any]]
    result: Callable[[], Result]  # reads the requests, and so blocks unless they have finished


class Calls:
    def __init__(self, deployment: Deployment) -> None:
        self._deployment, self._model, self._text = deployment, deployment.model, deployment.text

    @property
    def _plan(self) -> Plan:
        """It changes when a device is lost."""
        return self._deployment.plan

    @cached_property
    def _guides(self) -> "Guides":
        from swarm.generation.guide import Guides  # only grammars pay for llguidance

        return Guides(self._text, self._model.vocabulary)

    @contextmanager
    def running(self, call: Call[Any]) -> Iterator[None]:
        """However the block ends, nothing is computed for the call afterwards."""
        try:
            self._deployment.router.submit(call.requests)
            yield
        finally:
            for request in call.requests:
                self._deployment.router.cancel(request)

    def generate(self, prompt: Any, stream: bool, **options: Any) -> Call[Answer | list[Answer]]:
        many = isinstance(prompt, list | tuple) and not (prompt and isinstance(prompt[0], Integral))

        def completion(prompt: Prompt) -> Completion:
            return self._completion(Turn(self._text, self._tokens(prompt)), **options)

        return _answering(_each("prompt", completion, prompt) if many else [completion(prompt)], many, stream)

    def chat(
        self, messages: Any, stream: bool, think: bool | str | None, **options: Any
    ) -> Call[Answer | list[Answer]]:
        many = isinstance(messages, list | tuple) and bool(messages) and isinstance(messages[0], list | tuple)
        of_chat, options = _chat_options(options | {"think": think})

        def completion(messages: Messages) -> Completion:
            turn = chat_turn(self._text, messages, of_chat)
            return self._completion(dataclasses.replace(turn, tokens=self._tokens(turn.tokens)), **options)

        return _answering(_each("conversation", completion, messages) if many else [completion(messages)], many, stream)

    def count_tokens(self, messages: Messages, **options: Any) -> int:
        return count_tokens(self._text, messages, options)

    def logits(self, tokens: Prompt, start: int) -> Call[Rows]:
        ids = self._tokens(tokens)
        if not (isinstance(start, Integral) and 0 <= start < len(ids)):
            raise InputError(f"start cannot be {start!r}: the prompt has {len(ids)} tokens")
        request = Scoring(ids, start)

        def gather() -> Rows:
            logits, row = np.empty((len(ids) - start, self._model.vocabulary), np.float32), 0
            for rows in request:
                logits[row : row + len(rows)] = rows
                row += len(rows)
            return logits

        return Call([request], gather)

    def score(self, pairs: Iterable[Pair]) -> Call[list[Score]]:
        continuations = _each("pair", self._continuation, pairs)
        return Call([each.request for each in continuations], lambda: [each.score() for each in continuations])

    def timings(self, depth: int, prompt_tokens: int, new_tokens: int, streams: int) -> Iterator[Call[float]]:
        """Two calls, for the rates of the prompt and of decoding. Take each only when it is to run: a clock starts."""
        check_count("streams", streams)
        if not all(is_a(Integral, count) and count >= 0 for count in (depth, prompt_tokens, new_tokens)):
            raise InputError("a count of tokens cannot be negative or a fraction: give 0 to skip that part")
        if (longest := depth + max(prompt_tokens, new_tokens)) > self._plan.context:
            raise self._too_long(longest)
        capacity, each = self._plan.capacity, pages_for(longest)
        windowed = min(each, pages_for(capacity.window + capacity.rows) + 1) if capacity.window else 0
        lacks_slots = capacity.recurrent and streams > capacity.slots
        if streams * each > capacity.pages or streams * windowed > capacity.window_pages or lacks_slots:
            raise InputError(f"the KV cache cannot hold {streams} streams of {longest} tokens at once: time fewer")

        for steps in [prompt_tokens], [1] * new_tokens:
            yield self._timing(depth, steps, streams)

    def _timing(self, depth: int, steps: list[int], streams: int) -> Call[float]:
        if not sum(steps):
            return Call([], lambda: 0.0)
        shares = enumerate(apportion(streams, [replica.tokens_per_second for replica in self._plan.replicas]))
        watches = [Stopwatch(depth, steps, count, self._model.vocabulary, replica) for replica, count in shares]
        trials = [trial for watch in watches for trial in watch.trials]
        return Call(trials, lambda: streams * sum(steps) / max(seconds for trial in trials for seconds in trial))

    def _continuation(self, pair: Any) -> Continuation:
        if not (isinstance(pair, list | tuple) and len(pair) == 2 and len({isinstance(p, str) for p in pair}) == 1):
            raise InputError("it is not (context, continuation): give a list of pairs, of two texts or two token lists")
        context, tokens = map(self._tokens, split_pair(self._text, *pair) if isinstance(pair[0], str) else pair)
        if len(context) + len(tokens) - 1 > self._plan.context:
            raise self._too_long(len(context) + len(tokens))
        return Continuation(context, tokens)

    def _tokens(self, prompt: Prompt) -> list[int]:
        if isinstance(prompt, bytes | bytearray) or not isinstance(prompt, str | Sequence | np.ndarray):
            raise InputError(
                f"a prompt cannot be of type {type(prompt).__name__}: give a string or a list of token ids"
            )
        tokens = self._text.encode(prompt) if isinstance(prompt, str) else prompt
        if not len(tokens):
            raise InputError("the prompt is empty: give at least one token")
        if len(tokens) > self._plan.context:
            raise self._too_long(len(tokens))
        for token in tokens:
            if not (is_a(Integral, token) and 0 <= token < self._model.vocabulary):
                raise InputError(
                    f"{token!r} is not a token id: this model's run from 0 to {self._model.vocabulary - 1}"
                )
        return list(map(int, tokens))

    def _too_long(self, count: int) -> InputError:
        fix = "shorten it" if self._plan.context == self._model.max_context else "shorten it, or raise --context"
        context = self._plan.context
        error = TooLongError(f"the prompt has {count} tokens and the context of {context} leaves no room: {fix}")
        error.tokens, error.context = count, context
        return error

    def _completion(
        self,
        turn: Turn,
        /,
        max_tokens: int | None = None,
        stop: str | Sequence[str] | None = None,
        ignore_end: bool = False,
        schema: Any = None,
        logit_bias: Mapping[Any, float] | None = None,
        logprobs: int | None = None,
        prompt_logprobs: int | None = None,
        thinking_budget: int | None = None,
        **sampling: Any,
    ) -> Completion:
        only_reads = max_tokens == 0 and not isinstance(max_tokens, bool)  # to score the prompt, or to cache it
        check_count("max_tokens", None if only_reads else max_tokens)
        check_count("thinking_budget", thinking_budget)
        check_alternatives("logprobs", logprobs)
        check_alternatives("prompt_logprobs", prompt_logprobs)
        if (room := self._plan.context - len(turn.tokens)) <= 0 and not only_reads:
            raise self._too_long(len(turn.tokens))
        given = {name: value for name, value in sampling.items() if value is not None}
        chosen = from_keywords(Sampling, {**self._text.sampling_defaults, **given}, _BESIDE_SAMPLING)
        end_tokens = frozenset[int]() if ignore_end else turn.end_tokens
        guide = self._guides.start(grammar, end_tokens) if (grammar := turn.grammar(schema)) else None
        suppressed = self._text.suppressed_tokens
        sampler = Sampler(chosen, turn.tokens, self._model.vocabulary, logit_bias, guide, logprobs, suppressed)
        reply, most = turn.reply(stop, sampler.seed), room if max_tokens is None else min(max_tokens, room)
        return Completion(turn, sampler, reply, end_tokens, most, thinking_budget, prompt_logprobs)


def count_tokens(text: Text, messages: Messages, options: Mapping[str, Any]) -> int:
    """Of the prompt that `chat` makes of these, even if it is longer than the context."""
    of_chat, others = _chat_options(options)
    _check_names(others, [*_names(ChatOptions), *_BESIDE_SAMPLING, "thinking_budget", *_names(Sampling)])
    return len(chat_turn(text, messages, of_chat).tokens)


def _chat_options(options: Mapping[str, Any]) -> tuple[ChatOptions, dict[str, Any]]:
    """And the other options."""
    names = _names(ChatOptions)
    of_chat = ChatOptions(**{name: value for name, value in options.items() if name in names and value is not None})
    return of_chat, {name: value for name, value in options.items() if name not in names}


def _each(kind: str, prepare: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
    """An error says which of them it is about."""
    prepared = []
    for number, item in enumerate(items, start=1):
        try:
            prepared.append(prepare(item))
        except InputError as error:
            error.args = (f"{kind} {number}: {error}",)
            raise
    return prepared


def _answering(requests: list[Completion], many: bool, stream: bool) -> Call[Answer | list[Answer]]:
    if many and stream:
        raise InputError("a list of prompts cannot be streamed: pass one prompt, or leave stream out")

    def answers() -> list[Answer]:
        return [piece.answer for request in requests for piece in request if piece.answer]

    return Call(requests, lambda: answers() if many else answers()[0])


def from_keywords(kind: type[Result], keywords: Mapping[str, Any], others: Sequence[str] = ()) -> Result:
    """`others` are the options that the caller has taken out."""
    _check_names(keywords, [*others, *_names(kind)])
    return kind(**keywords)


def _check_names(given: Mapping[str, Any], known: Sequence[str]) -> None:
    if unknown := given.keys() - known:
        raise InputError(f"there is no option {min(unknown)!r}: choose from {', '.join(known)}")


def _names(kind: Any) -> list[str]:
    return [each.name for each in dataclasses.fields(kind)]
