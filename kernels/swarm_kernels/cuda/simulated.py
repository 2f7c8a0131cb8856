"""The `instructions`, as plain Python for numba's simulator, where a pointer is a memoryview and checks its bounds."""

from collections.abc import Callable, Iterable
from queue import SimpleQueue
from struct import Struct
from typing import Any, TypeVar

import numpy as np
from numba import cuda

from swarm_kernels.cuda.card import WARP

Function = TypeVar("Function", bound=Callable[..., Any])

_INT, _BYTES, _FLOAT, _SHORT, _HALF = map(Struct, ("<i", "<4b", "f", "<H", "<e"))
_SWAP_SECONDS = 120  # only a partner that never comes takes so long
_mailboxes = [[SimpleQueue[Any]() for _ in range(WARP)] for _ in range(1024)]  # by receiver and sender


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


def shift_right(a: int, b: int) -> Any:
    return (a & 0xFFFFFFFF) >> b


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


def let_next_start() -> None:
    """Launches never overlap here."""


await_earlier = let_next_start


def on_card(pointer: Any) -> Any:
    return pointer


def each(first: int, end: int, stride: int) -> range:
    assert 0 <= first < 2**31 and abs(end) < 2**31 - stride, "a card counts in 32 bits"
    return range(first, end, stride)


def _trade(value: Any, receivers: Iterable[int], senders: Iterable[int]) -> list[Any]:
    """Both are numbers within this thread's warp."""
    me = thread()
    for lane in receivers:
        _mailboxes[me - me % WARP + lane][me % WARP].put(value)
    return [_mailboxes[me][lane].get(timeout=_SWAP_SECONDS) for lane in senders]


def swap(value: Any, distance: int) -> Any:
    partner = [thread() % WARP ^ distance]
    return _trade(value, partner, partner)[0]


def _factors(left: Any, right: Any) -> tuple[list[Any], list[list[Any]]]:
    """What the threads of this one's row hold, and those of its two columns."""
    row, place = divmod(thread() % WARP, 4)
    team = range(4 * row, 4 * row + 4)
    own, columns = _trade(left, team, team), _trade(right, range(row // 2, WARP, 4), range(8 * place, 8 * place + 8))
    return own, [columns[:4], columns[4:]]


def byte_product(left: tuple[int], right: tuple[int], sums: tuple[Any, Any]) -> Any:
    row, columns = _factors(*left, *right)
    return tuple(total + sum(map(dp4a, row, column, [0] * 4)) for total, column in zip(sums, columns, strict=True))


def float_product(left: tuple[int, ...], right: tuple[int, int], sums: tuple[Any, ...]) -> Any:
    rows, columns = _factors(*([as_float(word & -8192) for word in each] for each in (left, right)))
    return tuple(np.einsum("tkr,ctk->rc", np.reshape(rows, (4, 2, 2)), columns).ravel() + sums)
