"""Deals the faults out to several swarms, and checks every answer against an undisturbed one."""

import random
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from bench.chaos.arena import WORKERS, Arena, Node
from bench.chaos.faults import FAULTS, HARMLESS, Fault
from bench.chaos.root import GREEDY, PROMPTS
from swarm import Swarm
from tests.support.tiny import write_llama

_TIE = 1e-3  # between the two best logits, relative to the largest


@dataclass(frozen=True)
class Outcome:
    fault: str
    verdicts: list[str]  # what the root made of it
    noticed_seconds: float | None
    pause_seconds: float  # the longest that any stream waited for a token


@dataclass
class Report:
    outcomes: list[Outcome] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    answers: Counter[str] = field(default_factory=Counter)  # equal, tied or wrong
    leaked_files: int = 0  # the most by which a root's open files grew


def run(folder: Path, count: int, swarms: int, seed: int) -> Report:
    model = write_llama(folder / "model", hidden_size=256, intermediate_size=1024, num_hidden_layers=4)  # 16 MB
    faults, report = list(islice(cycle(FAULTS), count)), Report()
    random.Random(seed).shuffle(faults)
    with Swarm(model, local=1, threads=1, quant="none", speculate="off") as calm, ThreadPoolExecutor(swarms) as threads:
        right = [answer.tokens for answer in calm.generate(PROMPTS, **GREEDY)]
        runs = [
            threads.submit(_endure, folder / str(n), model, f"{seed}.{n}", faults[n::swarms], report)
            for n in range(swarms)
        ]
        for (prompt, *tokens), times in (answer for each in runs for answer in each.result()):
            report.answers[_grade(calm, PROMPTS[prompt], tokens, right[prompt])] += times
    return report


def _endure(
    folder: Path, model: Path, seed: str, faults: Sequence[Fault], report: Report
) -> list[tuple[list[int], int]]:
    """The swarm is opened anew once each worker has had a fault, since one with several is kept out ever longer."""
    with ExitStack() as cleanup:
        arena, files = Arena(cleanup, folder, model, seed), []
        for first in range(0, len(faults), WORKERS):
            arena.call("open")
            for fault, worker in zip(faults[first:], arena.random.sample(arena.workers, WORKERS), strict=False):
                report.outcomes.append(_strike(arena, fault, worker))
            files.append(arena.call("close"))
        results = arena.call("results")
    report.errors += results["errors"]
    report.leaked_files = max(report.leaked_files, files[-1] - files[0])
    return list(results["answers"])


def _strike(arena: Arena, fault: Fault, worker: Node) -> Outcome:
    arena.call("rush")
    arena.wait_for_tokens()
    with fault(arena, worker):
        struck_at = time.monotonic()
        arena.wait_for_tokens() if fault in HARMLESS else arena.wait_for_recovery()
        seen = arena.call("calm")
    arena.wait_for(lambda status: status["state"] == "ready" and set(status["devices"]) == {"working"})
    noticed = max(0, seen["faults"][0][0] - struck_at) if seen["faults"] else None
    return Outcome(fault.__name__, [text for _, text in seen["faults"]], noticed, seen["pause_seconds"])


def _grade(calm: Swarm, prompt: list[int], tokens: list[int], right: list[int]) -> str:
    if tokens == right or len(tokens) != len(right):
        return "equal" if tokens == right else "wrong"
    at = next(index for index in range(len(right)) if tokens[index] != right[index])
    logits = calm.logits(prompt + right[:at])[-1]
    return "tied" if logits[right[at]] - logits[tokens[at]] <= _TIE * np.abs(logits).max() else "wrong"
