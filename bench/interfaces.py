"""Each way in, by the user's clock, on small and large inputs."""

import json
import random
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice
from time import perf_counter

from bench.batching import their_streams
from bench.lab import SWARM_ROOT, Lab, Row, run, seconds
from bench.llama import LlamaBench, Work
from bench.serving import server, stream
from bench.shapes import Shape, random_gguf
from bench.speed import take_turns
from bench.texts import OPEN_CHAT
from swarm import Swarm

_LONG_PROMPT, _TURNS, _STREAMS, _NEW_TOKENS = 30_000, 50, 64, 32
_ANSWERING = {"temperature": 0, "ignore_end": True}

Messages = list[dict[str, str]]


def interfaces(lab: Lab) -> Iterator[Row]:
    yield from _commands(lab)
    yield _long_prompt(lab)
    python = Swarm(lab.gguf("135M"), local=1, threads=len(lab.cores), speculate="off")
    with python, server(lab, "135M") as (address, _):
        ways: dict[str, Callable[[Messages, int], object]] = {
            "Python": lambda messages, tokens: python.chat(messages, max_tokens=tokens, **_ANSWERING),
            "HTTP": lambda messages, tokens: list(stream(address, tokens, messages)),
        }
        for name, answer in ways.items():
            (one_word,) = take_turns(lab.repeats, partial(seconds, answer, _said("Hi"), 1))
            yield Row(f"135M by {name}, one word to the first token", "ms", 1000 * one_word)
            yield _long_chat(name, answer)
            rates = take_turns(lab.repeats, partial(_crowd_rate, answer), partial(their_streams, lab, "135M", _STREAMS))
            yield Row(f"135M by {name}, {_STREAMS} streams", "tokens/s", *rates, "swarm also reads their prompts")


def _said(text: str, role: str = "user") -> Messages:
    return [{"role": role, "content": text}]


def _commands(lab: Lab) -> Iterator[Row]:
    one_word = SWARM_ROOT, "run", lab.gguf("135M"), "Hi", "--max-tokens", 1
    run(*one_word)
    for title, command in ("`swarm-root --help`", (SWARM_ROOT, "--help")), ("135M, `run` on one word", one_word):
        yield Row(title, "s", *take_turns(lab.repeats, partial(seconds, run, *command)))
    for rows in 100, 1000:
        source, out = lab.scratch / "prompts.jsonl", lab.scratch / f"{rows}.jsonl"
        prompts = (f"{number}. {text}" for number, text in zip(range(rows), cycle(OPEN_CHAT)))
        source.write_text("".join(json.dumps({"prompt": prompt}) + "\n" for prompt in prompts))
        spent = seconds(run, SWARM_ROOT, "batch", lab.gguf("135M"), source, "-o", out, "--max-tokens", 4)
        yield Row(f"135M, `batch` of {rows:,} rows, with its start", "rows/s", rows / spent)


def _long_prompt(lab: Lab) -> Row:
    model = random_gguf(lab.scratch / "random.gguf", Shape(2, 576, 9, 3, 1536, context=32768))
    with Swarm(model, local=1, threads=len(lab.cores), context=32768) as llm:
        prompt = random.choices(range(llm.model.vocabulary), k=_LONG_PROMPT)
        ours = _LONG_PROMPT / seconds(partial(llm.generate, prompt, max_tokens=1))
    theirs = LlamaBench(lab, model, Work(_LONG_PROMPT))()
    return Row(f"2 random layers of the 135M model, prompt of {_LONG_PROMPT:,}", "tokens/s", ours, theirs, "once")


def _long_chat(name: str, answer: Callable[[Messages, int], object]) -> Row:
    messages, waits = Messages(), []
    for question in islice(cycle(OPEN_CHAT), _TURNS):
        messages += _said(question)
        waits.append(1000 * seconds(answer, messages, 1))
        messages += _said("I would rather talk about something else today.", "assistant")
    early, late = sum(waits[1:11]) / 10, sum(waits[-10:]) / 10
    return Row(f"135M by {name}, first token late in a {_TURNS}-turn chat", "ms", late, early, "beside early in it")


def _crowd_rate(answer: Callable[[Messages, int], object]) -> float:
    questions = [_said(str(random.randrange(1000))) for _ in range(_STREAMS)]
    with ThreadPoolExecutor(_STREAMS) as clients:
        started = perf_counter()
        list(clients.map(answer, questions, [_NEW_TOKENS] * _STREAMS))
        return _STREAMS * _NEW_TOKENS / (perf_counter() - started)
