"""The `instructions`, as plain Python for numba's simulator, where a pointer is a memoryview and checks its bounds."""

from collections.abc import Callable
from queue import SimpleQueue
from struct import Struct
from typing import Any, TypeVar

import numpy as np
from numba import cuda

Function = TypeVar("Function", bound=Callable[..., Any])

_INT, _BYTES, _FLOAT, _SHORT, _HALF = map(Struct, ("<i", "<4b", "f", "<H", "<e"))
_SWAP_SECONDS = 120  # only a partner that never comes takes so long
_mailboxes = [[SimpleQueue[Any]() for _ in range(5)] for _ in range(1024)]  # by thread and bit


def run(function: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    """The simulator's kernel, since it gives `cuda` its meaning only in the module of that."""
    with np.errstate(all="ignore"):
        function(*arguments)


def device(function: Function) -> Function:
    return function


def _word(value: int) -> bytes:
    return (int(value) & 0xFFFFFFFF).to_bytes(4, "little")


def dp4a(a: int, b: int, c: int) -> Any:
    return c + sum(map(int.__mul__, _BYTES.unpack(_word(a)), _BYTES.unpack(_word(b))))


def pick_bytes(a: int, b: int, c: int) -> Any:
    return _INT.unpack(bytes((_word(a) + _word(b))[c >> shift & 15] for shift in range(0, 16, 4)))[0]


def from_half(bits: int) -> Any:
    return _HALF.unpack(_SHORT.pack(bits & 0xFFFF))[0]


def to_half(value: float) -> Any:
    return _SHORT.unpack(_HALF.pack(value))[0]


def as_int(value: float) -> Any:
    return _INT.unpack(_FLOAT.pack(value))[0]


def as_float(bits: int) -> Any:
    return _FLOAT.unpack(_word(bits))[0]


def load_four(pointer: Any, index: int) -> Any:
    assert index >= 0 and index % 4 == 0, "a card would fault here"
    return pointer[index], pointer[index + 1], pointer[index + 2], pointer[index + 3]


def local_floats(count: int) -> Any:
    return memoryview(bytearray(4 * count)).cast("f")


def local_ints(count: int) -> Any:
    return [0] * count


def shared_floats() -> Any:
    return memoryview(cuda.shared.array(0, np.dtype(np.float32)))


def thread() -> Any:
    return cuda.threadIdx.x


def threads() -> Any:
    return cuda.blockDim.x


def block() -> Any:
    return tuple(cuda.blockIdx)


def blocks() -> Any:
    return tuple(cuda.gridDim)


def sync() -> None:
    cuda.syncthreads()


def swap(value: Any, distance: int) -> Any:
    me, bit = thread(), distance.bit_length() - 1
    _mailboxes[me ^ distance][bit].put(value)
    return _mailboxes[me][bit].get(timeout=_SWAP_SECONDS)
