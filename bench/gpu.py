"""python -m bench.gpu [--transformers PYTHON]: decoding on one card, beside its memory's bandwidth and transformers."""

import json
import os
import tempfile
from argparse import ArgumentParser
from dataclasses import asdict, astuple, replace
from pathlib import Path
from statistics import median

from bench.lab import run
from bench.random_files import VOCABULARY
from bench.shapes import Shape, random_gguf
from swarm import Swarm
from swarm.options import Quant
from swarm_kernels.cuda.driver import rated_bytes_per_second

LLAMA_8B = Shape(32, 4096, 32, 8, 14336)
PROMPT_TOKENS, NEW_TOKENS, STREAMS = 512, 128, 16
TARGET = 0.7  # of the bandwidth

Figures = tuple[float, ...]  # tokens a second on the prompt, for one stream and for many; the bytes that a token reads


def ours(model: Path, card: int, quant: Quant) -> Figures:
    with Swarm(model, local=1, device=f"cuda:{card}", quant=quant, context=4096) as llm:
        works = (0, PROMPT_TOKENS, NEW_TOKENS), (1, 0, NEW_TOKENS, STREAMS)
        *_, alone, together = (llm.time_steps(*work) for work in 2 * works)  # the first time makes the graphs
        return *astuple(alone), together.decode_tokens_per_second, llm.usage()[0].weight_bytes


def theirs(python: Path, shape: Shape, card: int) -> Figures:
    script, sizes = Path(__file__).with_name("gpu_transformers.py"), asdict(shape) | {"vocabulary": VOCABULARY}
    output = run(python, "-P", script, f"cuda:{card}", json.dumps(sizes), PROMPT_TOKENS, NEW_TOKENS, STREAMS).stdout
    return tuple(json.loads(output))


def main() -> None:
    parser = ArgumentParser(description="Times the layers of Llama 3.1 8B, with random weights, on one card.")
    parser.add_argument("--card", type=int, default=0)
    parser.add_argument("--layers", type=int, default=LLAMA_8B.layers, help="fewer, for a card with less than 20 GB")
    parser.add_argument("--transformers", type=Path, metavar="PYTHON", help="an interpreter that has it, and torch")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    shape, bandwidth = replace(LLAMA_8B, layers=given.layers), rated_bytes_per_second(given.card)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SWARM_HOME"] = scratch
        model = random_gguf(Path(scratch) / "model.gguf", shape, "BF16")
        runs = {
            "swarm, q4": lambda: ours(model, given.card, "q4"),
            "swarm, bf16": lambda: ours(model, given.card, "none"),
        }
        if given.transformers:
            runs["transformers, bf16"] = lambda: theirs(given.transformers, shape, given.card)
        rounds = [[measure() for measure in runs.values()] for _ in range(given.repeats)]
    print(
        f"| tokens/s | prompt | {STREAMS} streams | one | of {bandwidth / 1e9:.0f} GB/s; the target is {TARGET:.0%} |"
    )
    print("|---|--:|--:|--:|--:|")
    for name, results in zip(runs, zip(*rounds, strict=True), strict=True):
        prompt, decoding, together, read_bytes = map(median, zip(*results, strict=True))
        print(f"| {name} | {prompt:.0f} | {together:.0f} | {decoding:.1f} | {decoding * read_bytes / bandwidth:.0%} |")


if __name__ == "__main__":
    main()
