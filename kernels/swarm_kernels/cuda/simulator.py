"""A card that numba's simulator plays, with a Python thread for each of its threads. It is for tests."""

import ctypes
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numba import cuda
from numpy.typing import NDArray

from swarm_kernels.cuda import CardError, simulated
from swarm_kernels.cuda.card import Argument, Call, Gemm, Region

_MEMORY_BYTES = 2 << 30
_running = threading.Lock()  # the simulator runs one kernel at a time


class SimulatedCard:
    name = identity = "simulator"
    capability = 9, 0

    def __init__(self, number: int = 0) -> None:
        if number:
            raise CardError("the simulator has only card 0")
        self._memory: dict[int, NDArray[np.uint8]] = {}
        sys.setswitchinterval(1e-4)  # the simulator polls its threads, and would hold each up for 5 ms

    def free_bytes(self) -> int:
        return _MEMORY_BYTES - sum(map(len, self._memory.values()))

    def allocate(self, size_bytes: int) -> int:
        memory = np.zeros(size_bytes, np.uint8)
        self._memory[memory.ctypes.data] = memory
        return memory.ctypes.data

    def free(self, address: int) -> None:
        del self._memory[address]

    def upload(self, address: int, source: NDArray[Any]) -> None:
        ctypes.memmove(address, source.ctypes.data, source.nbytes)

    def upload_lines(self, address: int, pitch_bytes: int, lines: NDArray[np.uint8]) -> None:
        for number, line in enumerate(lines):
            self.upload(address + number * pitch_bytes, line)

    def download(self, address: int, target: NDArray[Any]) -> None:
        ctypes.memmove(target.ctypes.data, address, target.nbytes)

    def prepare(self, calls: Iterable[Call]) -> None:
        """Nothing is compiled."""

    def graph(self, calls: Sequence[Call]) -> Callable[[], None]:
        return lambda: _replay(calls)

    def wait(self) -> None:
        """A replay has ended when it returns."""


def _replay(calls: Sequence[Call]) -> None:
    for call in calls:
        if isinstance(call, Gemm):
            x = _array(call.x)[: call.rows * call.columns].reshape(call.rows, -1)
            weights = _array(call.weights)[: call.columns * call.outputs].reshape(call.columns, -1)
            _array(call.out)[np.arange(call.rows)[:, None] * call.stride + np.arange(call.outputs)] = x @ weights
        else:
            kernel = cuda.jit(simulated.run)[call.blocks, call.threads, 0, 4 * call.shared_floats]
            with _running:
                kernel(call.kernel(**call.constants), _for_kernel(call.arguments))


def _array(region: Region) -> NDArray[Any]:
    dtype = np.uint16 if region.dtype == np.float16 else region.dtype
    return np.frombuffer(memoryview((ctypes.c_byte * region.nbytes).from_address(region.address)), dtype)


def _for_kernel(argument: Argument) -> Any:
    if isinstance(argument, tuple):
        return tuple(map(_for_kernel, argument))
    return _array(argument).data if isinstance(argument, Region) else argument
