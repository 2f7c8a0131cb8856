"""The Python API."""

import os
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from time import perf_counter
from typing import Any, Literal, Self, overload

from swarm.calls import Call, Calls, Messages, Pair, Prompt, Prompts, Result, from_keywords
from swarm.checkpoints.fingerprint import fingerprint
from swarm.generation.answers import Answer, Piece
from swarm.generation.likelihood import Score
from swarm.generation.requests import Rows
from swarm.generation.stopwatch import Rates
from swarm.options import Options
from swarm.plan.plan import Plan
from swarm.root.deployment import Deployment, DeviceUsage
from swarm.root.observer import Observer
from swarm.root.status import Status


class Swarm:
    """A model running on a set of workers. The keywords are the fields of `Options`. Threads may share it."""

    def __init__(self, model: str | os.PathLike[str], *, observer: Observer | None = None, **options: Any) -> None:
        started = perf_counter()
        with ExitStack() as cleanup:
            self._deployment = Deployment(model, from_keywords(Options, options), observer or Observer(), cleanup)
            self._finalize = weakref.finalize(self, cleanup.pop_all().close)
        self.calls = Calls(self._deployment)
        self.model, self.text = self._deployment.model, self._deployment.text
        self.load_seconds = perf_counter() - started

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the workers that it started, and frees the others for the next root."""
        self._finalize()

    @property
    def plan(self) -> Plan:
        """The current one."""
        return self._deployment.plan

    @property
    def bytes_pushed(self) -> int:
        return self._deployment.bytes_pushed

    def status(self) -> Status:
        """The devices and the requests. It never blocks, and any thread may ask."""
        return self._deployment.status()

    @property
    def fingerprint(self) -> str:
        """The same for every copy of these weights and their adapter."""
        return fingerprint(self._deployment.main.checkpoint)

    @overload
    def generate(self, prompt: Prompt, *, stream: Literal[True], **options: Any) -> Iterator[Piece]: ...
    @overload
    def generate(self, prompt: Prompt, *, stream: Literal[False] = False, **options: Any) -> Answer: ...
    @overload
    def generate(self, prompt: Prompts, **options: Any) -> list[Answer]: ...

    def generate(self, prompt: Any, *, stream: bool = False, **options: Any) -> Answer | list[Answer] | Iterator[Piece]:
        """Continues a text or a list of token ids, with no template. A list of prompts is batched.

        docs/python.md lists the options.
        """
        call = self.calls.generate(prompt, stream, **options)
        return self._stream(call) if stream else self._run(call)

    @overload
    def chat(self, messages: Messages, *, stream: Literal[True], **options: Any) -> Iterator[Piece]: ...
    @overload
    def chat(self, messages: Messages, *, stream: Literal[False] = False, **options: Any) -> Answer: ...
    @overload
    def chat(self, messages: Sequence[Messages], **options: Any) -> list[Answer]: ...

    def chat(
        self, messages: Any, *, stream: bool = False, think: bool | str | None = None, **options: Any
    ) -> Answer | list[Answer] | Iterator[Piece]:
        """Answers a conversation or a list of them, through the model's template. `think` switches its thinking."""
        call = self.calls.chat(messages, stream, think, **options)
        return self._stream(call) if stream else self._run(call)

    def count_tokens(self, messages: Messages, **options: Any) -> int:
        """Of the prompt that `chat` makes of a conversation with these options."""
        return self.calls.count_tokens(messages, **options)

    def logits(self, tokens: Prompt, *, start: int = 0) -> Rows:
        """(tokens, vocabulary): what the model predicts after each token, from position `start` on."""
        return self._run(self.calls.logits(tokens, start))

    def score(self, pairs: Iterable[Pair]) -> list[Score]:
        """How likely each (context, continuation)'s continuation is. The pairs are batched."""
        return self._run(self.calls.score(pairs))

    def time_steps(self, depth: int, prompt_tokens: int, new_tokens: int, streams: int = 1) -> Rates:
        """Times a prompt, and then decoding, each on random tokens after `depth` of them. Rates sum the streams."""
        return Rates(*map(self._run, self.calls.timings(depth, prompt_tokens, new_tokens, streams)))

    def usage(self) -> list[DeviceUsage]:
        """Each device's weights and peak memory."""
        return self._deployment.usage()

    def _run(self, call: Call[Result]) -> Result:
        with self.calls.running(call):
            return call.result()

    def _stream(self, call: Call[Any]) -> Iterator[Piece]:
        with self.calls.running(call):
            yield from call.requests[0]
