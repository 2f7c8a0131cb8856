"""The two things to ask of a model: to continue some tokens, or to score them.

The engine's thread feeds a request its logits. The caller's thread iterates over what comes of them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from queue import Empty, SimpleQueue
from time import perf_counter
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from swarm.generation.answers import Answer as Answer
from swarm.generation.answers import FinishReason
from swarm.generation.answers import Piece as Piece
from swarm.generation.sampling import Sampler
from swarm.generation.scheduler import Sequence
from swarm.text.stream import TextStream

Item = TypeVar("Item")
Rows = NDArray[np.float32]


class Request(Sequence, Generic[Item]):
    def __init__(self, tokens: list[int], first_output: int) -> None:
        super().__init__(list(tokens), first_output)
        self.finished = False
        self.replica: int | None = None  # if it must run on a given one
        self.on_news: Callable[[], None] = lambda: None  # for a reader that cannot block; the engine's thread calls it
        self._items: SimpleQueue[Item | BaseException | None] = SimpleQueue()

    def emit(self, item: Item) -> None:
        self._items.put(item)
        self.on_news()

    def end(self, error: BaseException | None = None) -> None:
        self._items.put(error)
        self.finished = True
        self.on_news()

    @property
    def has_news(self) -> bool:
        """Whether the next step of iteration returns at once."""
        return not self._items.empty()

    def __iter__(self) -> Iterator[Item]:
        while True:
            try:
                item = self._items.get(timeout=0.2)  # on Windows, Ctrl-C can't end an endless wait
            except Empty:
                continue
            if item is None:
                return
            if isinstance(item, BaseException):
                raise item
            yield item


class Scoring(Request[Rows]):
    """Yields the logits of the positions from `first_output` on, some rows at a time, each batch through `reduce`."""

    def __init__(
        self, tokens: list[int], first_output: int, reduce: Callable[[Rows], Rows] = lambda rows: rows
    ) -> None:
        super().__init__(tokens, first_output)
        self._remaining, self._reduce = len(tokens) - first_output, reduce

    def accept(self, logits: Rows) -> None:
        self.emit(self._reduce(logits))
        self._remaining -= len(logits)
        if not self._remaining:
            self.end()


class Drawing(Request[Item], ABC):
    """Draws a token whenever the model has seen all that it has."""

    def __init__(self, prompt: list[int], sampler: Sampler) -> None:
        super().__init__(prompt, len(prompt) - 1)
        self.sampler = sampler

    @property
    def draft_room(self) -> int:
        """How many tokens may be guessed after the next one."""
        return 0

    @abstractmethod
    def accept(self, token: int) -> None: ...


class Completion(Drawing[Piece]):
    def __init__(
        self, prompt: list[int], sampler: Sampler, stream: TextStream, end_tokens: Collection[int], max_tokens: int
    ) -> None:
        super().__init__(prompt, sampler)
        self._stream, self._end_tokens = stream, end_tokens
        self._prompt_tokens, self._max_tokens = len(prompt), max_tokens
        self._texts: list[str] = []
        self._started = self._first_token_at = perf_counter()

    @property
    def draft_room(self) -> int:
        return self._max_tokens - len(self._texts) - 1 if self._texts else 0

    def accept(self, token: int) -> None:
        now, ended = perf_counter(), token in self._end_tokens
        if not self._texts:
            self._first_token_at = now
        self.tokens.append(token)
        self._texts.append("" if ended else self._stream.push(token))
        if not (ended or self._stream.stopped or len(self._texts) == self._max_tokens):
            self.emit(Piece(self._texts[-1], token))
            return
        self._texts[-1] += self._stream.finish()
        reason: FinishReason = "stop" if ended or self._stream.stopped else "length"
        seconds = self._first_token_at - self._started, now - self._first_token_at
        text, drawn = "".join(self._texts), self.tokens[self._prompt_tokens :]
        answer = Answer(text, drawn, reason, self._prompt_tokens, *seconds, self.cached_tokens)
        self.emit(Piece(self._texts[-1], token, answer))
        self.end()
