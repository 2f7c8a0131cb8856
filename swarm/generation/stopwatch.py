"""Requests that time steps of given sizes, on random tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter

import numpy as np

from swarm.generation.requests import Drawing
from swarm.generation.sampling import Sampler, Sampling


@dataclass(frozen=True)
class Rates:
    prefill_tokens_per_second: float
    decode_tokens_per_second: float


class Stopwatch:
    """Its trials move in step. The clock starts once all hold `depth` tokens, and each yields the seconds taken."""

    def __init__(self, depth: int, steps: Sequence[int], streams: int, vocabulary: int, replica: int) -> None:
        self._steps, self._vocabulary = [*reversed(steps)], vocabulary
        self._random, self._unfinished = np.random.default_rng(0), streams
        first = depth or self._steps.pop()
        self.trials = [_Trial(self, self._tokens(first), vocabulary) for _ in range(streams)]
        for trial in self.trials:
            trial.replica = replica  # they move in step, so one engine must have them all
        self._started = None if depth else perf_counter()

    def lap(self) -> None:
        self._unfinished -= 1
        if self._unfinished:
            return
        self._started, self._unfinished = self._started or perf_counter(), len(self.trials)
        count = self._steps.pop() if self._steps else 0
        for trial in self.trials:
            trial.tokens += self._tokens(count)
            trial.next_output = len(trial.tokens) - 1 if count else trial.next_output
            if not count:
                trial.emit(perf_counter() - self._started)
                trial.end()

    def _tokens(self, count: int) -> list[int]:
        return [int(fraction * self._vocabulary) for fraction in self._random.random(count)]


class _Trial(Drawing[float]):
    def __init__(self, stopwatch: Stopwatch, tokens: list[int], vocabulary: int) -> None:
        super().__init__(tokens, Sampler(Sampling(temperature=0), tokens, vocabulary))
        self._stopwatch, self.shares_pages = stopwatch, False

    def accept(self, token: int) -> None:
        self._stopwatch.lap()
