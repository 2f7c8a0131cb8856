"""A root with three clients, as a process that can be paused. Each line of its input calls a method of `Root`."""

import gc
import json
import random
import sys
import threading
import time
from collections import Counter
from typing import Any

import psutil

from swarm import Observer, Swarm, SwarmError
from swarm.root import surveying

GREEDY: dict[str, Any] = {"temperature": 0, "max_tokens": 16, "ignore_end": True}
PROMPTS = [random.Random(length).choices(range(256), k=length) for length in range(3, 120, 8)]
_CLIENTS, _THINKING_SECONDS = 3, 3.0


class Root(Observer):
    def __init__(self, model: str, seed: str, *workers: str) -> None:
        self._model, self._workers, self._random = model, workers, random.Random(seed)
        self._answers, self._errors = Counter[tuple[int, ...]](), list[str]()
        self._faults, self._gaps, self._rushing = list[tuple[float, str]](), [0.0], threading.Event()

    def note(self, text: str) -> None:
        if text.startswith("Planning again"):
            self._faults.append((time.monotonic(), text.removeprefix("Planning again, since ")))

    def open(self) -> None:
        self._llm = Swarm(self._model, workers=self._workers, split="tensor", quant="none", context=256, observer=self)
        self._open = True
        self._clients = [threading.Thread(target=self._ask, args=[number]) for number in range(_CLIENTS)]
        for client in self._clients:
            client.start()

    def close(self) -> int:
        """Returns how many files it has open afterwards."""
        self._open = False
        for client in self._clients:
            client.join()
        self._llm.close()
        gc.collect()  # the last swarm has the model's file mapped
        return psutil.Process().num_fds()

    def rush(self) -> None:
        """From now on every client always has a request open. Otherwise one asks now and then."""
        self._faults, self._gaps = [], [0.0]
        self._rushing.set()

    def calm(self) -> dict[str, Any]:
        self._rushing.clear()
        return {"faults": self._faults, "pause_seconds": max(self._gaps)}

    def status(self) -> dict[str, Any]:
        status = self._llm.status()
        return vars(status) | {"devices": [each.state for each in status.devices], "faults": len(self._faults)}

    def results(self) -> dict[str, Any]:
        """An answer is the number of its prompt, and then its tokens."""
        return {"answers": list(self._answers.items()), "errors": self._errors}

    def _ask(self, client: int) -> None:
        while self._open:
            if not (self._rushing.wait(_THINKING_SECONDS) or client == 0):
                continue
            answer, last = [self._random.randrange(len(PROMPTS))], time.monotonic()
            try:
                for piece in self._llm.generate(PROMPTS[answer[0]], stream=True, **GREEDY):
                    answer.append(piece.token)
                    self._gaps.append(-last + (last := time.monotonic()))
                self._answers[tuple(answer)] += 1
            except SwarmError as error:
                self._errors.append(str(error))
                time.sleep(_THINKING_SECONDS)


if __name__ == "__main__":
    surveying.TIMING_SECONDS = 0  # equal shares will do
    root = Root(*sys.argv[1:])
    for line in sys.stdin:
        print(json.dumps(getattr(root, line.strip())()), flush=True)
