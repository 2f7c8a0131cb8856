"""Answers a root's steps. It keeps nothing about requests but the last step's logits."""

from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swarm.errors import WorkerError
from swarm.generation.candidates import select
from swarm.wire.link import Link
from swarm.wire.messages import Ask, AskUsage, Load, Message, Result, Step, Usage
from swarm.worker.activity import Activity
from swarm.worker.overlap import Overlap
from swarm_kernels.backend import Gather, Program, Silent

_NOTHING = np.empty((0, 0), np.float32)


class Stepper:
    def __init__(self, load: Load, program: Program | Overlap, activity: Activity) -> None:
        self._load, self._program, self._activity, self._mesh = load, program, activity, activity.mesh
        self._is_last = load.share.layer_numbers.stop == len(load.model.layers)
        self._logits, self._memory_bytes = _NOTHING, activity.used_bytes()
        self._prefill_seconds: dict[str, float] = {}
        self._decode_seconds: dict[str, float] = {}

    def serve(self, root: Link) -> None:
        """Ends only by raising, as when the root leaves."""
        while True:
            root.send(self._answer(root.receive_any()))

    def _answer(self, message: Message) -> Message:
        match message:
            case Step(self._load.epoch):
                self._activity.begin_step(len(message.batch.inputs))
                result = self._profiled_step(message) if self._load.profile else self._step(message, self._mesh.gather)
                self._activity.end_step()
                return result
            case Ask(row, want):
                return Result(
                    self._load.epoch, (select(self._logits[row], self._load.share.vocabulary.start, want),), _NOTHING
                )
            case AskUsage():
                self._memory_bytes = max(self._memory_bytes, self._activity.used_bytes())
                usage = Usage(self._memory_bytes, self._prefill_seconds, self._decode_seconds)
                self._prefill_seconds, self._decode_seconds = {}, {}
                return usage
        raise WorkerError(f"got {type(message).__name__} out of turn, or for another plan")

    def _step(self, step: Step, gather: Gather, seconds: dict[str, float] | None = None) -> Result:
        load, vocabulary = self._load, self._load.share.vocabulary
        if step.batch.inputs.shape[1:] != (load.model.width,) or len(step.wants) != len(step.batch.output_rows):
            raise ValueError("a step's inputs do not fit the model, or its wants do not fit its output rows")
        values = self._program.run(step.batch, gather, seconds)
        if not self._is_last:  # every worker of the stage holds the same rows, so one sends them
            hidden = _finite(values[:, : load.model.width], "hidden state")
            return Result(load.epoch, (), _NOTHING if load.rank else hidden)
        self._logits = values[:, : len(vocabulary)]
        rows = zip(self._logits, step.wants, strict=True)
        candidates = tuple(select(logits, vocabulary.start, want) for logits, want in rows if want)
        whole = [row for row, want in enumerate(step.wants) if not want]
        return Result(load.epoch, candidates, _finite(self._logits[whole], "logit") if whole else _NOTHING)

    def _profiled_step(self, step: Step) -> Result:
        seconds, started, waited = {"wire": 0.0}, perf_counter(), self._mesh.waiting_seconds

        def gather(parts: NDArray[Any], silent: Silent) -> int:
            seconds["wire"] -= perf_counter()
            count = self._mesh.gather(parts, silent)
            seconds["wire"] += perf_counter()
            return count

        result = self._step(step, gather, seconds)
        seconds["python"] = perf_counter() - started - sum(seconds.values())
        seconds["waiting"] = self._mesh.waiting_seconds - waited
        seconds["wire"] -= seconds["waiting"]
        decoding = len(step.wants) == len(step.batch.inputs) and all(step.wants) and step.batch.runs[0].start
        totals = self._decode_seconds if decoding else self._prefill_seconds
        for kind, spent in seconds.items():
            totals[kind] = totals.get(kind, 0.0) + spent
        return result


def _finite(values: NDArray[np.float32], name: str) -> NDArray[np.float32]:
    if not np.isfinite(values).all():
        raise FloatingPointError(f"a {name} is nan or infinite")
    return values
