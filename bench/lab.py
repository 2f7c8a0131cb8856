"""What every measurement is given, and what it gives back."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

SWARM_ROOT, SWARM_WORKER = (Path(sys.executable).with_name(name) for name in ("swarm-root", "swarm-worker"))


@dataclass(frozen=True)
class Lab:
    programs: Path  # llama.cpp's
    models: Path  # folders such as 1.7B, and files such as 1.7B-Q4_0.gguf
    converter: str | None  # the command that runs llama.cpp's convert_hf_to_gguf.py
    scratch: Path
    repeats: int
    cores: list[int]

    def gguf(self, size: str, kind: str = "Q4_0") -> Path:
        return self.models / f"{size}-{kind}.gguf"


@dataclass(frozen=True)
class Row:
    work: str
    unit: str
    ours: float
    theirs: float | None = None  # llama.cpp's, unless the note says otherwise
    note: str = ""

    @property
    def ratio(self) -> float | None:
        return self.ours / self.theirs if self.theirs else None


def run(*command: object) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(list(map(str, command)), stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} exited with {done.returncode}:\n{done.stderr[-2000:]}")
    return done


def seconds(work: Callable[..., object], *arguments: object) -> float:
    started = perf_counter()
    work(*arguments)
    return perf_counter() - started


def swarm_root(*arguments: object) -> Any:
    return json.loads(run(SWARM_ROOT, *arguments, "--json").stdout)


@contextmanager
def background(*command: object) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def pinned(cores: Sequence[int]) -> tuple[str, ...]:
    return "taskset", "--cpu-list", ",".join(map(str, cores))
