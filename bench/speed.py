"""Prompt and decoding speed. Both sides take turns on the same file and cores, and each figure is a median."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from statistics import median

from bench.bandwidth import Bandwidth
from bench.lab import Lab, Row
from bench.llama import LlamaBench, Work
from bench.servers import servers, swarm_worker
from bench.shapes import SHAPES, random_gguf
from swarm import Swarm
from swarm.checkpoints.open import open_checkpoint
from swarm.options import Quant
from swarm.plan.footprint import read_bytes
from swarm.plan.holdings import Formats
from swarm.root.packing import Packer

_bandwidth = cache(Bandwidth)
_UNIT = "tokens/s"
_TURN_SECONDS = 0.25
_SHORT_CONTEXT = 1024  # leaves the memory to the weights


def take_turns(repeats: int, *measurements: Callable[[], float]) -> list[float]:
    return list(map(median, zip(*([each() for each in measurements] for _ in range(repeats)), strict=True)))


def our_rate(llm: Swarm, work: Work) -> float:
    llm.time_steps(0, 32, 1)
    rates = llm.time_steps(work.depth, work.prompt_tokens, work.new_tokens)
    return rates.prefill_tokens_per_second or rates.decode_tokens_per_second


def compare(lab: Lab, model: Path, works: dict[str, Work], quant: Quant = "auto") -> Iterator[Row]:
    with Swarm(model, local=1, threads=len(lab.cores), quant=quant) as llm:
        for title, work in works.items():
            ours, theirs = take_turns(lab.repeats, partial(our_rate, llm, work), LlamaBench(lab, model, work))
            note = ""
            if not (work.prompt_tokens or work.depth):
                _, note = _share_of_limit(lab, llm, Packer(open_checkpoint(model), quant).formats, ours)
            yield Row(title, _UNIT, ours, theirs, note)


def beside_the_limit(lab: Lab, title: str, model: Path) -> Row:
    with Swarm(model, local=1, threads=len(lab.cores), context=_SHORT_CONTEXT) as llm:
        formats = Packer(open_checkpoint(model), "auto").formats
        rate, note = _share_of_limit(lab, llm, formats, our_rate(llm, Work(0, 4)))
    return Row(title, _UNIT, rate, note=note)


def _share_of_limit(lab: Lab, llm: Swarm, formats: Formats, rough_rate: float) -> tuple[float, str]:
    """In many short turns, since a shared machine's bandwidth changes from second to second."""
    tokens = math.ceil(_TURN_SECONDS * rough_rate)
    reads = (partial(_bandwidth(len(lab.cores)), streams) for streams in (1, 2, 4, 8))
    rate, *limits = take_turns(5 * lab.repeats, lambda: llm.time_steps(1, 0, tokens).decode_tokens_per_second, *reads)
    read = rate * sum(read_bytes(llm.model, share, formats, -(-tokens // 2)) for share in llm.plan.shares)
    return rate, f"{read / 1e9:.1f} GB/s, {read / max(limits):.0%} of the {max(limits) / 1e9:.1f} GB/s limit"


def alone(lab: Lab) -> Iterator[Row]:
    yield from compare(lab, lab.gguf("1.7B"), {"1.7B, prompt of 512": Work(512), "1.7B, decoding": Work(0, 128)})


def deep(lab: Lab) -> Iterator[Row]:
    works = {"360M at depth 4,096, prompt": Work(512, 0, 4096), "360M at depth 4,096, decoding": Work(0, 128, 4096)}
    yield from compare(lab, lab.gguf("360M"), works)


def small(lab: Lab) -> Iterator[Row]:
    yield from compare(lab, lab.gguf("135M"), {"135M, decoding": Work(0, 128)})


def lengths(lab: Lab) -> Iterator[Row]:
    works = {f"360M, prompt of {tokens:,}": Work(tokens) for tokens in (7, 100, 3000)}
    yield from compare(lab, lab.gguf("360M"), works | {"360M, decoding": Work(0, 128)})


def shapes(lab: Lab) -> Iterator[Row]:
    for name, shape in SHAPES.items():
        works = {f"{name}, prompt of 256": Work(256), f"{name}, decoding": Work(0, 64)}
        yield from compare(lab, random_gguf(lab.scratch / "random.gguf", shape), works)


def workers(lab: Lab) -> Iterator[Row]:
    """One for each core."""
    model, count = lab.gguf("1.7B"), len(lab.cores)
    with (
        servers(swarm_worker, lab.cores) as addresses,
        servers(lambda port: (lab.programs / "ggml-rpc-server", "-t", 1, "-p", port), lab.cores) as rpc,
        Swarm(model, workers=addresses, split="tensor") as apart,
        Swarm(model, local=1, threads=count) as single,
    ):
        for title, work in ("prompt of 256", Work(256)), ("decoding", Work(0, 64)):
            peer = LlamaBench(lab, model, work, [("-rpc", rpc, "-sm", mode) for mode in ("layer", "tensor")])
            ours, together, theirs = take_turns(
                lab.repeats, *(partial(our_rate, each, work) for each in (apart, single)), peer
            )
            modes = {mode: max(rate for key, rate in peer.tried.items() if mode in key) for mode in ("layer", "tensor")}
            note = f"{ours / together:.0%} of one worker with {count} threads; RPC by layer {modes['layer']:.1f}"
            note += f", by tensor {modes['tensor']:.1f}"
            yield Row(f"1.7B on {count} one-core workers, {title}", _UNIT, ours, theirs, note)
