"""Every GGUF type's speed beside llama.cpp's, and swarm's own q4 beside Q4_K_M."""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from bench.lab import Lab, Row
from bench.llama import LlamaBench, Work
from bench.quality import our_divergence, their_divergence
from bench.shapes import Shape, random_gguf
from bench.speed import compare, our_rate, take_turns
from swarm import Swarm
from swarm.home import cache_folder
from swarm.options import Quant
from swarm_kernels.formats import FILE_FORMATS

_SHAPE = Shape(24, 2048, 32, 32, 8192)  # of SmolLM2-1.7B


def types(lab: Lab, names: Iterable[str] = FILE_FORMATS) -> Iterator[Row]:
    """A prompt's speed does not depend on the number of layers, so it gets few. Decoding has fixed costs to spread."""
    for kind in map(str.upper, names):
        quant: Quant = "none" if kind in ("F32", "F16", "BF16") else "auto"
        for layers, title, work in (4, "prompt of 128", Work(128)), (_SHAPE.layers, "decoding", Work(0, 12)):
            model = random_gguf(lab.scratch / "random.gguf", replace(_SHAPE, layers=layers), kind)
            yield from compare(lab, model, {f"{layers} layers in {kind}, {title}": work}, quant)
            shutil.rmtree(cache_folder("units"))


def own_q4(lab: Lab) -> Iterator[Row]:
    folder, peer = lab.models / "1.7B", lab.gguf("1.7B", "Q4_K_M")
    theirs = their_divergence(lab, "1.7B", "Q4_K_M")
    yield Row("1.7B Q4_K_M, KL divergence", "nats", our_divergence(lab, "1.7B", peer, "--local", 1), theirs)
    ours = our_divergence(lab, "1.7B", folder, "--local", 1, "--quant", "q4")
    yield Row("1.7B in our q4, KL divergence", "nats", ours, theirs, "against Q4_K_M")
    with Swarm(folder, local=1, threads=len(lab.cores), quant="q4") as llm:
        megabytes = llm.usage()[0].weight_bytes / 1e6
        yield Row("1.7B in our q4, size", "MB", megabytes, peer.stat().st_size / 1e6, "against Q4_K_M")
        for title, work in ("prompt of 256", Work(256)), ("decoding", Work(0, 32)):
            rates = take_turns(lab.repeats, partial(our_rate, llm, work), LlamaBench(lab, peer, work))
            yield Row(f"1.7B in our q4, {title}", "tokens/s", *rates, "against Q4_K_M")
