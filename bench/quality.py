"""KL divergence from the unquantized model, for both sides on the same text and positions."""

import re
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

from bench.lab import Lab, Row, run, swarm_root

_CHUNKS = 4


def _text(lab: Lab) -> Path:
    """English that comes with Python. Nothing was tuned on it."""
    path = lab.scratch / "text.txt"
    path.write_text(
        "\n".join(topics[name].strip() for name in ("exceptions", "import", "calls", "assignment")), "utf-8"
    )
    return path


def their_divergence(lab: Lab, size: str, kind: str) -> float:
    program, logits = lab.programs / "llama-perplexity", lab.scratch / f"{size}.logits"
    sizes = "-c", 512, "-b", 512, "--chunks", _CHUNKS, "-t", len(lab.cores)
    options = "-f", _text(lab), *sizes, "--kl-divergence-base", logits
    if not logits.exists():
        run(program, "-m", lab.gguf(size, "f16"), *options)
    done = run(program, "-m", lab.gguf(size, kind), *options, "--kl-divergence")
    return float(re.findall(r"Mean\s+KLD:\s*(\S+)", done.stdout + done.stderr)[0])


def our_divergence(lab: Lab, size: str, model: Path, *options: object) -> float:
    figures = swarm_root("eval", model, _text(lab), "--against", lab.gguf(size, "f16"), "--chunks", _CHUNKS, *options)
    return float(figures["kl_divergence"])


def divergence(lab: Lab) -> Iterator[Row]:
    for size, kind in ("1.7B", "Q4_0"), ("360M", "Q8_0"):
        theirs = their_divergence(lab, size, kind)
        for workers, title in (1, "one worker"), (3, "three workers"):
            ours = our_divergence(lab, size, lab.gguf(size, kind), "--local", workers)
            yield Row(f"{size} {kind}, KL divergence on {title}", "nats", ours, theirs)
