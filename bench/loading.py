"""Start-up times and memory, of whole commands as a user runs them."""

import os
import re
import shlex
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

from bench.lab import SWARM_ROOT, Lab, Row, background, run, seconds, swarm_root
from bench.speed import take_turns
from swarm.home import cache_folder

_FIRST_TOKEN = "Why is the sky blue, really", "--raw", "--max-tokens", 1, "--local", 1


def first_load(lab: Lab) -> Iterator[Row]:
    folder, converted, quantized = lab.models / "1.7B", lab.scratch / "f16.gguf", lab.scratch / "q4.gguf"

    def ours() -> float:
        shutil.rmtree(lab.scratch / "fresh", ignore_errors=True)
        with patch.dict(os.environ, SWARM_HOME=str(lab.scratch / "fresh")):
            return seconds(run, SWARM_ROOT, "run", folder, *_FIRST_TOKEN)

    def theirs() -> float:
        if not lab.converter:
            return 0.0
        converting = seconds(run, *shlex.split(lab.converter), folder, "--outtype", "f16", "--outfile", converted)
        return converting + seconds(run, lab.programs / "llama-quantize", converted, quantized, "Q4_0", len(lab.cores))

    our_seconds, their_seconds = take_turns(lab.repeats, ours, theirs)
    note = "to the first token, compiling included; llama.cpp only converts and quantizes"
    yield Row("1.7B, first load from safetensors", "s", our_seconds, their_seconds or None, note)


def second_start(lab: Lab) -> Iterator[Row]:
    model = lab.gguf("1.7B")
    swarm_root("run", model, *_FIRST_TOKEN)
    kernels = {path: path.stat().st_mtime_ns for path in cache_folder("kernels").rglob("*.nbc")}
    peer = lab.programs / "llama-bench", "-m", model, "-p", 7, "-n", 0, "-r", 1, "--no-warmup", "-t", len(lab.cores)
    ours, theirs = take_turns(
        lab.repeats, lambda: seconds(run, SWARM_ROOT, "run", model, *_FIRST_TOKEN), lambda: seconds(run, *peer)
    )
    pushed = swarm_root("run", model, *_FIRST_TOKEN)["bytes_pushed"]
    compiled = sum(kernels.get(path) != path.stat().st_mtime_ns for path in cache_folder("kernels").rglob("*.nbc"))
    yield Row(
        "1.7B, second start to the first token",
        "s",
        ours,
        theirs,
        f"{pushed} bytes pushed, {compiled} kernels compiled",
    )


def memory(lab: Lab) -> Iterator[Row]:
    """Both from a cold start, when compiling and quantizing take their part."""
    folder, prompt_tokens = lab.models / "1.7B", 512
    with patch.dict(os.environ, SWARM_HOME=str(lab.scratch / "cold worker")):
        (device,) = swarm_root("bench", folder, "--local", 1, "--prompt-tokens", prompt_tokens, "--new-tokens", 8)[
            "devices"
        ]
    kv_bytes = prompt_tokens * 24 * 2 * 2048 * 2  # layers, keys and values, width, bytes
    yield Row(
        "1.7B, a worker's peak beyond weights and KV cache",
        "MB",
        (device["memory_bytes"] - device["weight_bytes"] - kv_bytes) / 1e6,
    )
    peak_kb = 0
    with (
        patch.dict(os.environ, SWARM_HOME=str(lab.scratch / "cold root")),
        background(SWARM_ROOT, "bench", folder, "--local", 2, "--new-tokens", 8) as root,
    ):
        while root.poll() is None:
            private = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{root.pid}/status").read_text())
            peak_kb = max(peak_kb, int(private[1]) if private else 0)
            time.sleep(0.01)
    yield Row("1.7B, the root's peak private memory", "MB", peak_kb * 1024 / 1e6)
