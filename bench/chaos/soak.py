"""Many requests to one swarm, to see whether its processes grow."""

import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import psutil

from swarm import Swarm
from tests.support.tiny import write_llama

_SAMPLES = 5


def soak(folder: Path, requests: int) -> Iterator[tuple[int, list[tuple[int, int]]]]:
    """Now and then: the requests so far, and the memory and open files of the root and of each worker."""

    def ask(number: int) -> None:
        draws = random.Random(number)
        prompt = draws.choices(range(256), k=draws.randrange(1, 80))
        pieces = llm.generate(prompt, stream=True, max_tokens=8, seed=number, ignore_end=True)
        list(islice(pieces, draws.randrange(1, 16)))  # so about half are abandoned

    with (
        Swarm(write_llama(folder / "soak"), local=2, threads=1, quant="none") as llm,
        ThreadPoolExecutor(16) as clients,
    ):
        for done in range(0, requests, batch := requests // _SAMPLES):
            list(clients.map(ask, range(done, done + batch)))
            processes = psutil.Process(), *psutil.Process().children()
            yield done + batch, [(each.memory_info().rss, each.num_fds()) for each in processes]
