"""Moves steps through the stages of one replica, and brings their logits back to the requests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from swarm.checkpoints.checkpoint import Checkpoint
from swarm.errors import SwarmError
from swarm.generation.candidates import Candidates, Want
from swarm.generation.requests import Drawing, Request, Scoring
from swarm.generation.scheduler import Slot
from swarm.wire.codec import encode
from swarm.wire.link import Link, LinkError, settle
from swarm.wire.messages import Ask, AskUsage, Message, Result, Step, Usage
from swarm_kernels.backend import Batch

Slots = list[Slot[Request[Any]]]


@dataclass
class Tally:
    """Of all of a model's plans."""

    pushed_bytes: int = 0
    prompt_tokens: int = 0
    generated_tokens: int = 0


class _Flight(NamedTuple):
    slots: Slots
    step: Step
    started: float


class Pipeline:
    """Each stage holds at most one step, and all move on together. So a long prompt keeps every stage busy."""

    def __init__(self, stages: Sequence[Sequence[Link]], checkpoint: Checkpoint, epoch: int, tally: Tally) -> None:
        self._stages, self._checkpoint, self._epoch, self._tally = stages, checkpoint, epoch, tally
        self._links = [link for stage in stages for link in stage]
        self._flights: dict[int, _Flight] = {}  # by the stage that each enters next

    @property
    def stages(self) -> int:
        return len(self._stages)

    @property
    def busy(self) -> bool:
        return bool(self._flights)

    def advance(self, slots: Slots) -> tuple[Slots, float]:
        """Starts a step for these slots, if any, and runs every step one stage.

        Returns the slots that came out, and the seconds that they took through all stages.
        """
        flights, self._flights, now = self._flights, {}, perf_counter()
        finished: tuple[Slots, float] = [], 0.0
        if slots:
            flights[0] = _Flight(slots, self._step(slots), now)
        answers = self._call({stage: flight.step for stage, flight in flights.items()})
        for stage, (slots, step, started) in flights.items():
            if stage < len(self._stages) - 1:
                batch = replace(step.batch, inputs=answers[stage][0].values)
                self._flights[stage + 1] = _Flight(slots, replace(step, batch=batch), started)
            else:
                self._deliver(slots, answers[stage])
                finished = slots, perf_counter() - started
        return finished

    def usage(self) -> list[Usage]:
        for link in self._links:
            link.send(AskUsage())
        return [link.receive(Usage) for link in self._links]

    def _step(self, slots: Slots) -> Step:
        tokens: list[int] = []
        rows: list[int] = []
        wants: list[Want | None] = []
        for request, run, outputs, draft in slots:
            tokens += (*request.tokens[run.start : run.end], *draft)
            rows += range(len(tokens) - outputs, len(tokens))
            drawing = request if outputs and isinstance(request, Drawing) else None
            wants += drawing.wants(run.end, outputs, draft) if drawing else [None] * outputs
        inputs, side_inputs = self._checkpoint.embed(tokens)
        batch = Batch(tuple(slot.run for slot in slots), inputs, tuple(rows), side_inputs)
        return Step(self._epoch, batch, tuple(wants))

    def _deliver(self, slots: Slots, results: list[Result]) -> None:
        """An error in one request's sampler, grammar or parser ends that request alone."""
        candidates = zip(*(result.candidates for result in results), strict=True)
        row = scored = 0
        for request, run, outputs, draft in slots:
            if run.count > 1 + len(draft) or not run.start:
                self._tally.prompt_tokens += run.count
            try:
                if isinstance(request, Drawing):
                    self._extend(request, row, list(islice(candidates, outputs)), draft)
                elif outputs and isinstance(request, Scoring):
                    scored += outputs
                    request.accept(np.hstack([result.values[scored - outputs : scored] for result in results]))
            except LinkError:
                raise
            except Exception as error:
                failure = SwarmError(f"cannot go on with this request ({error!r}): try other options")
                failure.__cause__ = error
                request.end(failure)
            row += outputs

    def _extend(
        self, request: Drawing[Any], row: int, rows: Sequence[tuple[Candidates, ...]], draft: tuple[int, ...]
    ) -> None:
        """A drafted token stands if it is the one drawn, and only then do the logits after it count."""
        for index, parts in enumerate(rows):
            if request.finished or (draft and index and request.tokens[-1] != draft[index - 1]):
                break
            if not request.note(parts):
                token = self._draw(request, row + index, parts)
                self._tally.generated_tokens += 1
                request.accept(token)

    def _draw(self, request: Drawing[Any], row: int, parts: Sequence[Candidates]) -> int:
        last = len(self._stages) - 1
        while (token := request.sampler.draw(parts)) is None:
            parts = [result.candidates[0] for result in self._call({last: Ask(row, request.sampler.want())})[last]]
        return token

    def _call(self, messages: dict[int, Message]) -> dict[int, list[Result]]:
        for stage, message in messages.items():
            frame = encode(message)
            for link in self._stages[stage]:
                link.post(frame)
        settle(self._links, [link for stage in messages for link in self._stages[stage]])
        return {stage: [self._result(link) for link in self._stages[stage]] for stage in messages}

    def _result(self, link: Link) -> Result:
        if (result := link.take(Result)).epoch != self._epoch:
            raise LinkError(link, "answered for another plan")
        return result
