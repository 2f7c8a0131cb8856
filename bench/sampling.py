"""What choosing a token costs beside the model, on SmolLM3's 128k vocabulary: python -m bench.sampling

The logits are random, with the next token of a JSON text far ahead. One worker holds them all, and no socket is used.
"""

import json
from pathlib import Path
from statistics import mean
from time import perf_counter
from typing import Any

import numpy as np
from huggingface_hub import snapshot_download

from swarm.generation.candidates import select
from swarm.generation.completion import Completion
from swarm.generation.guide import Guides
from swarm.generation.sampling import Sampler, Sampling
from swarm.text.load import load_text
from swarm.text.turn import Turn
from swarm.wire.codec import Decoder, encode
from swarm.wire.messages import Ask, Result

VOCABULARY = 128_256
CITY = {"type": "object", "properties": {"name": {"type": "string"}, "people": {"type": "integer"}}}
SCHEMA = {"type": "array", "items": CITY}
ANSWER = json.dumps([{"name": f"The town by the river, number {n}", "people": 1234 * n} for n in range(40)])
PENALTIES: dict[str, Any] = {"repetition_penalty": 1.1, "presence_penalty": 0.2, "frequency_penalty": 0.01}


def microseconds(request: Completion, tokens: list[int], drafted: int) -> tuple[float, float]:
    """For each token: at the root, and at the worker."""
    noise, root, worker = np.random.default_rng(0).normal(0, 2, VOCABULARY).astype(np.float32), [], []
    for start in range(0, len(tokens) - drafted - 1, drafted + 1):
        started, working = perf_counter(), 0.0
        step = tokens[start : start + drafted + 1]
        for token, want in zip(step, list(request.sampler.wants(step[:-1])), strict=True):
            asked, working = encode(Ask(0, want)), working - perf_counter()
            noise[token] += 40
            (ask,) = Decoder().feed(asked)
            answered = encode(Result(0, (select(noise, 0, ask.want),), np.empty((0, 0), np.float32)))
            noise[token] -= 40
            working += perf_counter()
            (result,) = Decoder().feed(answered)
            assert request.sampler.draw(result.candidates) == token
            request.accept(token)
        root.append((perf_counter() - started - working) / len(step))
        worker.append(working / len(step))
    return 1e6 * mean(root), 1e6 * mean(worker)


def main() -> None:
    text = load_text(Path(snapshot_download("HuggingFaceTB/SmolLM3-3B", allow_patterns=["token*", "*config.json"])))
    turn, started = Turn(text, list(range(1000, 3000))), perf_counter()
    guides = Guides(text, VOCABULARY)
    print(f"The first schema waits {perf_counter() - started:.2f} s for llguidance to index the vocabulary")
    for name, penalties, alternatives, schema, drafted in [
        ("top-p", {}, None, None, 0),
        ("and penalties", PENALTIES, None, None, 0),
        ("and 5 logprobs", PENALTIES, 5, None, 0),
        ("and a schema", PENALTIES, 5, SCHEMA, 0),
        ("and drafts of 3", PENALTIES, 5, SCHEMA, 3),
    ]:
        guide = guides.start(grammar, text.end_tokens) if (grammar := turn.grammar(schema)) else None
        sampler = Sampler(Sampling(seed=0, **penalties), turn.tokens, VOCABULARY, None, guide, alternatives)
        request = Completion(turn, sampler, turn.reply(None, 0), text.end_tokens, 10_000)
        root, worker = microseconds(request, text.encode_markup(ANSWER), drafted)
        print(f"{name:16} root {root:5.0f} us, worker {worker:5.0f} us")


if __name__ == "__main__":
    main()
