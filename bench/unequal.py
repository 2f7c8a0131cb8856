"""Unequal workers in network namespaces: what the planner makes of them, and how well it predicts. Needs root."""

import os
import random
import re
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from operator import call
from pathlib import Path
from statistics import median
from typing import NamedTuple

from bench.bandwidth import Bandwidth, reader
from bench.lab import Lab, Row, pinned
from bench.limits import Prefix, half_a_core, memory_limit
from bench.network import Host, Network
from bench.speed import take_turns
from swarm import Answer, Swarm
from swarm.generation.stopwatch import Rates
from swarm.home import cache_folder
from swarm.plan.survey import PROMPT_TOKENS
from swarm.wire.key import load_key

_UNIT = "tokens/s"
_NEW_TOKENS = 64
_LIMITS_MB = 850, 700, 600
_LINKS = {
    "at 1 Gbit/s": {"mbit_per_second": 1000},
    "at 100 Mbit/s": {"mbit_per_second": 100},
    "3 ms apart": {"round_trip_ms": 3},
}

_APART = 1.7  # two cores that read this many times what one does are like two devices, each with its own memory
_PATIENCE = 15  # times the usual number of turns, so that some find them apart


class _Turn(NamedTuple):
    both: Rates
    alone: Rates
    apart: bool  # before it and after it


def unequal(lab: Lab) -> Iterator[Row]:
    for case in plain_core, slow_links, tight_memory:
        yield from case(lab)


def whole_core(lab: Lab) -> Iterator[Row]:
    yield _read_limit(lab, "two cores")
    with Network() as network:
        yield from _add_one(lab, "two cores", network, network.host())


def half_core(lab: Lab) -> Iterator[Row]:
    with Network() as network, half_a_core() as throttled:
        yield _read_limit(lab, "a core and half a core", throttled)
        yield from _add_one(lab, "a core and half a core", network, network.host(), throttled, _PATIENCE)


def plain_core(lab: Lab) -> Iterator[Row]:
    with Network() as network:
        portable = "env", "SWARM_ISA=portable"
        yield from _add_one(lab, "a core and one without AVX2 kernels", network, network.host(), portable)


def slow_links(lab: Lab) -> Iterator[Row]:
    for title, link in _LINKS.items():
        with Network() as network:
            yield from _add_one(lab, f"two cores {title}", network, network.host(**link))


def _read_limit(lab: Lab, title: str, prefix: Prefix = ()) -> Row:
    """The most that decoding can gain from the second core, since both share the machine's memory."""
    with (
        reader(*pinned(lab.cores[:1])) as first,
        reader(*prefix, *pinned(lab.cores[1:2])) as added,
        ThreadPoolExecutor() as threads,
    ):
        both, alone = take_turns(2 * lab.repeats, lambda: sum(threads.map(call, (first, added))), first)
    return Row(f"Plain reads on {title}", "GB/s", both / 1e9, alone / 1e9, "beside the first alone")


def _add_one(
    lab: Lab, title: str, network: Network, added: Host, prefix: Prefix = (), patience: int = 1
) -> Iterator[Row]:
    """A worker serves one root at a time, so the first has a twin on its core, and the two sides take turns."""
    first, twin = network.host(), network.host()
    for remembered in "speeds", "plans":
        shutil.rmtree(cache_folder(remembered), ignore_errors=True)
    with ExitStack() as running:
        for host, core, limit in (first, 0, ()), (twin, 0, ()), (added, 1, prefix):
            running.enter_context(host.worker("--name", host.namespace, prefix=(*limit, *pinned([lab.cores[core]]))))
        alone = running.enter_context(Swarm(lab.gguf("1.7B"), workers=twin.address, speculate="off"))
        both = running.enter_context(Swarm(lab.gguf("1.7B"), workers=[first.address, added.address], speculate="off"))
        forecast, answer = both.plan.forecast, _answer(both)
        assert forecast
        turns = _short_turns(both, alone, patience * 2 * lab.repeats)
    held = " + ".join(f"{each.weight_bytes / 1e6:.0f}" for each in forecast.devices)
    apart = [turn for turn in turns if turn.apart]
    for work, key in ("prompt", "prefill_tokens_per_second"), ("decoding", "decode_tokens_per_second"):
        yield _gain(f"1.7B on {title}, {work}", key, turns, f"beside the first alone; weights {held} MB")
        if lab.repeats <= len(apart) < len(turns):
            yield _gain("The same, with the cores apart", key, apart, f"{len(apart)} of {len(turns)} turns")
        predicted, measured = getattr(forecast, key), getattr(answer, key)
        yield Row(f"1.7B on {title}, predicted {work}", _UNIT, predicted, measured, "beside the measured speed")


def _short_turns(both: Swarm, alone: Swarm, count: int) -> list[_Turn]:
    """A virtual machine's cores may share one path to memory at one moment, and have a path each at the next."""
    one, two = Bandwidth(1), Bandwidth(2)

    def are_apart() -> bool:
        return two(4) > _APART * one(4)

    def turn() -> _Turn:
        before = are_apart()
        return _Turn(both.time_steps(0, 32, 16), alone.time_steps(0, 32, 16), before and are_apart())

    return [turn() for _ in range(count)]


def _gain(work: str, key: str, turns: Sequence[_Turn], note: str) -> Row:
    both, alone = (median(getattr(turn[side], key) for turn in turns) for side in (0, 1))
    return Row(work, _UNIT, both, alone, note)


def _answer(llm: Swarm, prompt_tokens: int = PROMPT_TOKENS) -> Answer:
    prompt = random.choices(range(llm.model.vocabulary), k=prompt_tokens)  # new, so that no page of it is reused
    return llm.generate(prompt, max_tokens=_NEW_TOKENS, temperature=0, ignore_end=True)


def tight_memory(lab: Lab) -> Iterator[Row]:
    """Each worker starts with an empty home, so that it compiles and caches within its limit. The context is filled."""
    os.environ["SWARM_KEY"] = load_key().hex()
    with Network() as network, ExitStack() as running:
        hosts, workers = [network.host() for _ in _LIMITS_MB], []
        for host, megabytes in zip(hosts, _LIMITS_MB, strict=True):
            running.callback(shutil.rmtree, home := lab.scratch / host.namespace, ignore_errors=True)
            prefix = *running.enter_context(memory_limit(megabytes * 10**6)), "env", f"SWARM_HOME={home}"
            workers.append(running.enter_context(host.worker("--name", megabytes, "--threads", 1, prefix=prefix)))
        llm = running.enter_context(Swarm(lab.gguf("1.7B"), workers=[host.address for host in hosts]))
        _answer(llm, llm.plan.context - _NEW_TOKENS)
        for megabytes, worker, usage in zip(_LIMITS_MB, workers, llm.usage(), strict=True):
            status = Path(f"/proc/{worker.pid}/status").read_text()
            (peak_kb,) = re.findall(r"VmHWM:\s*(\d+)", status)  # a worker that was killed has none
            note = f"beside its limit; {usage.weight_bytes / 1e6:.0f} MB of weights, {llm.plan.context} tokens"
            yield Row(
                f"1.7B on three workers, peak within {megabytes} MB", "MB", int(peak_kb) * 1024e-6, megabytes, note
            )
