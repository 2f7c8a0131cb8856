"""Float32 arithmetic beyond the operators: narrower storage, and the exponential."""

import math

from llvmlite import ir

from swarm_kernels.vector import BF16, F16, F32, I16, I32, LANES, Pointer, Value, builder, fma, maximum, minimum, select

LOG2_E = 1 / math.log(2)
ROUNDER = 1.5 * 2**23  # adding this leaves the nearest integer in a float's low bits
_LARGEST_HALF = 65504.0


def magnitude(x: Value) -> Value:
    """The bits of |x|. As integers they sort like the floats do, with NaN above all."""
    return x.view(I32) & 0x7FFFFFFF


def read(source: Pointer, lanes: int = LANES, *, native_half: bool) -> Value:
    """Loads floats of any width as float32. `native_half` says that the CPU converts float16 itself."""
    if source.kind == F32:
        return source.load(lanes)
    if source.kind == F16 and native_half:
        return Value(builder.get().fpext(source.load(lanes).ir, ir.VectorType(F32, lanes)))
    bits = source.view(I16).load(lanes).to(I32, signed=False)
    if source.kind == BF16:
        return (bits << 16).view(F32)
    size = ((bits & 0x7FFF) << 13).view(F32) * 2.0**112
    return (select(size > _LARGEST_HALF, math.nan, size).view(I32) | (bits & 0x8000) << 16).view(F32)


def narrow(x: Value, kind: ir.Type, *, native_half: bool) -> Value:
    """The bits to store for x, rounded to nearest even. Float16 saturates instead of overflowing."""
    if kind == F32:
        return x
    if kind == BF16:
        return _drop_bits(x.view(I32), 16).to(I16)
    x = minimum(maximum(x, -_LARGEST_HALF), _LARGEST_HALF)
    if native_half:
        half = builder.get().fptrunc(x.ir, ir.VectorType(F16, x.lanes))
        return Value(builder.get().bitcast(half, ir.VectorType(I16, x.lanes)))
    size = _drop_bits((magnitude(x).view(F32) * 2.0**-112).view(I32), 13)
    return (minimum(size, 0x7E00) | (x.view(I32) >> 16) & 0x8000).to(I16)


def _drop_bits(bits: Value, count: int) -> Value:
    return (bits + ((bits >> count) & 1) + ((1 << count - 1) - 1)) >> count


def exp2(x: Value) -> Value:
    """2 ** x for x up to 127, within 2 parts in 10 million. Exactly 1 at 0, and exactly 0 from -127 down."""
    x = maximum(x, -127.0)
    rounded = x + (ROUNDER + 127)
    fraction = x - (rounded - (ROUNDER + 127))
    *rest, last = (math.log(2) ** n / math.factorial(n) for n in range(7))
    series = fma(fraction, last, rest.pop())
    for term in reversed(rest):
        series = fma(series, fraction, term)
    return series * (rounded.view(I32) << 23).view(F32)
