"""Persistent threads that replay operations. They spin briefly between operations, and sleep when there are none."""

import threading

import numpy as np

from swarm_kernels.cpu import replay
from swarm_kernels.cpu.compiler import Compiler, Variant, to_word
from swarm_kernels.memory import zeros


class Pool:
    def __init__(self, compiler: Compiler, threads: int) -> None:
        self._shared = zeros((replay.shared_words(threads),), np.int64)
        # For each thread: a task, whose rows are the operations to replay, and the arguments of `lead` and `help`.
        self._calls = np.array([[0] * 4 + [to_word(self._shared), threads, me, 0] for me in range(threads)], np.int64)
        self._scratch = zeros((threads, 0), np.uint8)
        variants = (Variant.of(kernel, (self._shared, 0, 0, self._shared)) for kernel in (replay.lead, replay.help))
        self._lead, self._help = map(compiler.entry, variants)
        self._leader, self._leader_address = self._calls[0].data, to_word(self._calls)
        self._wake, self._sleepers, self._closed = threading.Condition(), 0, False
        self._helpers = [threading.Thread(target=self._serve, args=[me], daemon=True) for me in range(1, threads)]
        for helper in self._helpers:
            helper.start()

    def reserve(self, scratch_bytes: int) -> None:
        """Gives each thread at least this much memory of its own. Call it between replays."""
        if scratch_bytes > self._scratch.shape[1]:
            self._scratch = zeros((len(self._calls), scratch_bytes + -scratch_bytes % 4096), np.uint8)
            self._shared[replay.SCRATCH] = to_word(self._scratch), self._scratch.shape[1]

    def replay(self, operations_address: int, first: int, end: int) -> None:
        if self._sleepers:
            with self._wake:
                self._sleepers = 0
                self._wake.notify_all()
        self._leader[0], self._leader[1], self._leader[7] = first, end, operations_address
        self._lead(self._leader_address + 32, self._leader_address)

    def close(self) -> None:
        with self._wake:
            self._closed = True
            self._wake.notify_all()
        for helper in self._helpers:
            helper.join()

    def _serve(self, me: int) -> None:
        while True:
            with self._wake:
                if self._closed:
                    return
                self._sleepers += 1
                self._wake.wait()
            self._help(to_word(self._calls[me, 4:]), to_word(self._calls[me]))
