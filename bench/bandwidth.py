"""How fast the cores can read memory, which is the limit of decoding."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from statistics import median
from time import perf_counter

import numpy as np

from swarm.home import cache_folder
from swarm_kernels.cpu.compiler import Compiler, Task
from swarm_kernels.memory import zeros
from swarm_kernels.vector import I32, LANES, Pointer, Variable, constant, loop

_BYTES = 1_000_000_000  # far past any cache


def _read(task: Task, words: Pointer, out: Pointer, *, streams: int) -> None:
    total, length = Variable(constant(0, I32, LANES)), task.end_row // streams & -LANES
    for index in loop(0, length, LANES):
        for stream in range(streams):
            total.value ^= (words + stream * length + index).load()
    out[0] = total.value


class Bandwidth:
    """Plain reads on every core, each in some number of streams."""

    def __init__(self, threads: int) -> None:
        self._compiler = Compiler(cache_folder("bench"))
        self._words = zeros((threads, _BYTES // 4 // threads), np.int32)
        self._words[:] = 1

    def __call__(self, streams: int) -> float:
        """Bytes a second."""
        read = partial(self._compiler.call, _read, self._words.shape[1], streams=streams)
        with ThreadPoolExecutor(len(self._words)) as threads:
            started = perf_counter()
            list(threads.map(read, self._words, zeros((len(self._words), LANES), np.int32)))
            return self._words.nbytes / (perf_counter() - started)


@contextmanager
def reader(*prefix: object) -> Iterator[Callable[[], float]]:
    """A one-thread process under this command, such as a quota's. A call gives its bytes a second over one second."""
    command = [*map(str, prefix), sys.executable, "-m", "bench.bandwidth"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def rate() -> float:
            assert process.stdout
            print(file=process.stdin, flush=True)
            return float(process.stdout.readline())

        rate()
        yield rate


if __name__ == "__main__":
    bandwidth = Bandwidth(1)
    for _ in sys.stdin:
        deadline, rates = perf_counter() + 1, []
        while perf_counter() < deadline:
            rates.append(bandwidth(4))
        print(median(rates), flush=True)
