"""The kernels' vocabulary: a thread's instructions, sums across a warp, and floats of any width."""

import math
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from numpy import float32, int32

from swarm_kernels.cuda import is_simulated
from swarm_kernels.cuda.card import WARP
from swarm_kernels.floats import LOG2_E

if TYPE_CHECKING or is_simulated():
    from swarm_kernels.cuda import simulated as gpu
else:
    from swarm_kernels.cuda import instructions as gpu

__all__ = ["Float", "Pointer", "gpu"]

Pointer = Any  # indexed like a flat array, but it has no length
Float = Any  # a float32
ZERO: Float = float32(0)
ONE: Float = float32(1)


@gpu.device
def begin(awaiting: int) -> None:
    """Every kernel starts so. If not here, it awaits the earlier launches before it touches what they write or read."""
    gpu.let_next_start()
    if awaiting:
        gpu.await_earlier()


@gpu.device
def natural(number: int) -> int:
    """The same number, from 0 to 2**31. Knowing that, the compiler divides and multiplies it several times faster."""
    return number & 0x7FFFFFFF


@gpu.device
def clip(x: Float, largest: Float) -> Float:
    """From -largest to largest. A NaN stays."""
    return largest if x > largest else -largest if x < -largest else x


@gpu.device
def warp_sum(value: Float) -> Float:
    for bit in range(5):
        value += gpu.swap(value, 1 << bit)
    return value


@gpu.device
def warp_max(value: Any) -> Any:
    """Of float32 or int32, and not of NaN."""
    for bit in range(5):
        other = gpu.swap(value, 1 << bit)
        value = other if other > value else value
    return value


@gpu.device
def block_sum(value: Float) -> Float:
    """Takes a shared float for each warp."""
    shared, lane = gpu.shared_floats(), gpu.thread() % WARP
    shared[gpu.thread() // WARP] = warp_sum(value)
    gpu.sync()
    return warp_sum(shared[lane] if lane < gpu.threads() // WARP else ZERO)


@gpu.device
def magnitude(x: Float) -> Any:
    """The bits of |x|. As integers they sort like the floats do, with NaN above all."""
    return int32(gpu.as_int(x) & 0x7FFFFFFF)


@gpu.device
def sigmoid(x: Float) -> Float:
    return ZERO if x < float32(-87) else ONE / (ONE + math.exp2(x * float32(-LOG2_E)))


@gpu.device
def _same(x: Float) -> Float:
    return x


@gpu.device
def _from_bfloat(bits: int) -> Float:
    return gpu.as_float(bits << 16)


@gpu.device
def _to_bfloat(x: Float) -> Any:
    """Rounding would turn a card's NaN, which is all ones, into a zero."""
    bits = gpu.as_int(x)
    return (bits + (bits >> 16 & 1) + 0x7FFF) >> 16 & 0xFFFF if x == x else 0x7FC0


@gpu.device
def _to_half(x: Float) -> Any:
    """Saturates instead of overflowing."""
    return gpu.to_half(clip(x, float32(65504)))


# By the name of the NumPy type that stores them.
WIDEN: dict[str, Callable[[Any], Float]] = {"float32": _same, "float16": gpu.from_half, "uint16": _from_bfloat}
NARROW: dict[str, Callable[[Float], Any]] = {"float32": _same, "float16": _to_half, "uint16": _to_bfloat}


@cache
def four_floats(kind: str) -> Callable[[Pointer, int], tuple[Float, Float, Float, Float]]:
    widen = WIDEN[kind]

    @gpu.device
    def load(pointer: Pointer, index: int) -> tuple[Float, Float, Float, Float]:
        a, b, c, d = gpu.load_four(pointer, index)
        return widen(a), widen(b), widen(c), widen(d)

    return load
