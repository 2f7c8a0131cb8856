"""Filling the steps: several streams, and speculation."""

import json
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from time import perf_counter

from bench.lab import Lab, Row, pinned, run
from bench.network import Network
from bench.speed import take_turns
from bench.texts import EDITS, OPEN_CHAT, QUESTIONS, TERMS, WORD_SWAPS
from swarm import Swarm
from swarm.wire.address import PORT

_STREAMS, _NEW_TOKENS, _ANSWER_TOKENS = 8, 32, 80
_VARIED = {"edits": EDITS, "questions on a document": QUESTIONS, "open chat": OPEN_CHAT}
_UNIFORM = {"swapping a word in a text": WORD_SWAPS, "explaining a term of a document": TERMS}


def their_streams(lab: Lab, size: str, count: int) -> float:
    def rate(flash: str) -> float:
        sizes = "-npp", 1, "-ntg", _NEW_TOKENS, "-npl", count, "-c", 256 * count, "-t", len(lab.cores), "-fa", flash
        done = run(lab.programs / "llama-batched-bench", "-m", lab.gguf(size), *sizes, "--output-format", "jsonl")
        return float(next(json.loads(line) for line in done.stdout.splitlines() if line.startswith("{"))["speed_tg"])

    return max(rate("on"), rate("off"))


def streams(lab: Lab) -> Iterator[Row]:
    with Swarm(lab.gguf("1.7B"), local=1, threads=len(lab.cores)) as llm:
        llm.time_steps(0, 32, 1)
        rates = take_turns(
            lab.repeats,
            lambda: llm.time_steps(1, 0, _NEW_TOKENS, _STREAMS).decode_tokens_per_second,
            partial(their_streams, lab, "1.7B", _STREAMS),
        )
    yield Row("1.7B, eight streams, decoding in all", "tokens/s", *rates)


def replicas(lab: Lab) -> Iterator[Row]:
    def rate(llm: Swarm) -> float:
        prompts = [random.choices(range(llm.model.vocabulary), k=32) for _ in range(32)]
        started = perf_counter()
        llm.generate(prompts, max_tokens=_NEW_TOKENS, temperature=0, ignore_end=True)
        return len(prompts) * _NEW_TOKENS / (perf_counter() - started)

    load = partial(Swarm, lab.gguf("360M"), threads=1, speculate="off")
    with load(local=2, replicas=2) as two, load(local=1) as one:
        rates = take_turns(lab.repeats, partial(rate, two), partial(rate, one))
    yield Row("360M, 32 prompts on two one-core replicas", "tokens/s", rates[0], rates[1], "beside one replica")


def _compare(
    plain: Swarm, speculating: Swarm, title: str, kinds: Mapping[str, Sequence[str]] = _VARIED
) -> Iterator[Row]:
    """Each prompt is answered both ways in turn. Rates are all the decoded tokens over all the seconds."""
    for kind, prompts in kinds.items():
        tokens, our_seconds, plain_seconds = 0, 0.0, 0.0
        for prompt in prompts:
            messages = [{"role": "user", "content": prompt}]
            ours, theirs = (
                llm.chat(messages, temperature=0, max_tokens=_ANSWER_TOKENS) for llm in (speculating, plain)
            )
            assert ours.tokens == theirs.tokens
            tokens += len(ours.tokens) - 1
            our_seconds, plain_seconds = our_seconds + ours.decode_seconds, plain_seconds + theirs.decode_seconds
        rates = tokens / our_seconds, tokens / plain_seconds
        yield Row(f"{title}, speculating on {kind}", "tokens/s", *rates, "beside our own plain decoding")


def speculation(lab: Lab) -> Iterator[Row]:
    load = partial(Swarm, lab.gguf("1.7B"), local=1, threads=len(lab.cores))
    with load(speculate="off") as plain, load() as speculating:
        yield from _compare(plain, speculating, "1.7B", _VARIED | _UNIFORM)


def draft_model(lab: Lab) -> Iterator[Row]:
    load = partial(Swarm, lab.gguf("1.7B"), local=1, threads=len(lab.cores))
    with load(speculate="off") as plain, load(draft=lab.gguf("135M")) as speculating:
        yield from _compare(plain, speculating, "1.7B with the 135M model as its draft")


def delayed_speculation(lab: Lab) -> Iterator[Row]:
    """Two one-core workers in tensor slices, one of them behind a delay. Needs root."""
    with Network() as network, ExitStack() as running:
        hosts, swarms = (network.host(), network.host(round_trip_ms=1)), []
        for port, speculate in enumerate(("off", "auto"), PORT):
            for host, core in zip(hosts, lab.cores, strict=False):
                running.enter_context(host.worker("--threads", 1, port=port, prefix=pinned([core])))
            workers = [f"{host.address}:{port}" for host in hosts]
            swarms.append(
                running.enter_context(Swarm(lab.gguf("1.7B"), workers=workers, split="tensor", speculate=speculate))
            )
        yield from _compare(swarms[0], swarms[1], "1.7B on two workers 1 ms apart")
