"""Instruction sets. Each says how to multiply bytes, and how large a tile its registers hold.

A vector of weights has four columns for each of `lanes` rows. It meets a word, four activations, in every lane.
"""

import os
from collections.abc import Sequence
from functools import cache, reduce

from llvmlite import binding, ir

from swarm_kernels import floats
from swarm_kernels.formats.layout import IntegerFormat
from swarm_kernels.vector import (
    I8,
    I16,
    I32,
    LANES,
    Pointer,
    Value,
    call,
    constant,
    fma,
    generic,
    joined,
    pinned,
    select,
)


class Portable:
    """Plain vector arithmetic, for any CPU. The others override what they do better."""

    name, needs = "portable", frozenset[str]()
    lanes, registers = 4, 16
    native_half = False
    byte_shuffle = ""  # the instruction that picks bytes from a table of 16
    tile_rows = 2  # activation rows in a tile that unpacks weights as it goes
    staged_rows = 2  # the same, for weights unpacked beforehand
    turn_rows = 1  # of all the tiles that take turns, so as to read several panels at once
    keeps_weights = True  # in the outer caches, as they stream through

    def __repr__(self) -> str:
        return self.name

    def read(self, source: Pointer, lanes: int = LANES) -> Value:
        return floats.read(source, lanes, native_half=self.native_half)

    def narrow(self, x: Value, kind: ir.Type) -> Value:
        return floats.narrow(x, kind, native_half=self.native_half)

    def look_up(self, table: Sequence[int], codes: Value) -> Value:
        """Each byte's entry in a table of 16. Without an instruction for it, each bit rules out half of them."""
        if not self.byte_shuffle:
            choices = [constant(entry, I8) for entry in table]
            for bit in 1, 2, 4, 8:
                clear = (codes & bit).equals(0)
                choices = [select(clear, *pair) for pair in zip(choices[::2], choices[1::2], strict=True)]
            return choices[0]
        size = 4 * self.lanes
        entries = constant([*table] * (size // 16), I8)
        starts = range(0, codes.lanes, size)
        return joined([call(self.byte_shuffle, I8, size, entries, codes[at : at + size]) for at in starts])

    def pin(self, sums: Value) -> Value:
        """Keeps a long sum in the order written, where that saves spills."""
        return sums

    def accumulate(self, sums: Value, a: Value, b: Value) -> Value:
        return self.pin(fma(a, b, sums))

    def word(self, activations: Pointer, index: int) -> Value:
        return activations.view(I32)[index].spread(self.lanes).view(I8)

    def bias(self, format: IntegerFormat) -> int:
        """What `dot` wants added to every code."""
        return 0

    def limits_pairs(self, format: IntegerFormat) -> bool:
        """Whether `dot` needs the sum of each two neighbouring activations to fit in a byte too."""
        return False

    def steps(self, format: IntegerFormat) -> int:
        """How many times `dot` may add to its sums before they must be widened."""
        return 32767 // (127 * format.largest_code)

    def dot(self, sums: Value | None, codes: Value, word: Value) -> Value:
        products = codes.to(I16) * word.to(I16)
        return self.pin(products if sums is None else sums + products)

    def widen(self, sums: Value) -> Value:
        """One 32-bit total for each row."""
        return reduce(Value.__add__, [sums[column::4].to(I32) for column in range(4)])


class Avx2(Portable):
    name, needs = "avx2", frozenset({"avx2", "fma", "f16c"})
    lanes, native_half, byte_shuffle = 8, True, "llvm.x86.avx2.pshuf.b"
    tile_rows, staged_rows, turn_rows = 4, 4, 8
    # On Zen they can pass by at no cost, and then Python and the KV cache are still there for the next token.
    keeps_weights = not binding.get_host_cpu_name().startswith("znver")

    def pin(self, sums: Value) -> Value:
        return pinned(sums, "x")

    def accumulate(self, sums: Value, a: Value, b: Value) -> Value:
        return pinned(fma(a, b, sums), "x", a, b)  # or the result replaces a factor, and the sums need copying back

    def bias(self, format: IntegerFormat) -> int:
        return 128 if format.signed else 0  # the instruction wants unsigned weights

    def limits_pairs(self, format: IntegerFormat) -> bool:
        return format.signed  # such weights fill an unsigned byte, and the instruction's sum of two products saturates

    def steps(self, format: IntegerFormat) -> int:
        """Each step adds two products to a sum."""
        return 1 if self.limits_pairs(format) else super().steps(format) // 2

    def dot(self, sums: Value | None, codes: Value, word: Value) -> Value:
        pairs = call("llvm.x86.avx2.pmadd.ub.sw", I16, 16, codes, word)
        return self.pin(pairs if sums is None else sums + pairs)

    def widen(self, sums: Value) -> Value:
        return call("llvm.x86.avx2.pmadd.wd", I32, 8, sums, constant(1, I16, 16))


class FourWayDot(Portable):
    """For CPUs with an instruction that adds four byte products straight into each 32-bit lane."""

    instruction: str
    native_half = True

    def steps(self, format: IntegerFormat) -> int:
        return format.group_columns

    def dot(self, sums: Value | None, codes: Value, word: Value) -> Value:
        sums = constant(0, I32, self.lanes) if sums is None else sums
        return call(self.instruction, I32, self.lanes, sums, codes, word)

    def widen(self, sums: Value) -> Value:
        return sums


class AvxVnni(FourWayDot):
    name, needs = "avx-vnni", Avx2.needs | {"avxvnni"}
    instruction, lanes, byte_shuffle = "llvm.x86.avx512.vpdpbusd.256", 8, Avx2.byte_shuffle
    tile_rows, staged_rows, turn_rows = 4, 5, 8
    bias, accumulate = Avx2.bias, Avx2.accumulate


class Avx512Vnni(AvxVnni):
    name, needs = "avx512-vnni", Avx2.needs | {"avx512vnni", "avx512bw"}
    instruction, lanes, registers = "llvm.x86.avx512.vpdpbusd.512", 16, 32
    byte_shuffle = "llvm.x86.avx512.pshuf.b.512"
    tile_rows, staged_rows, turn_rows = 8, 12, 16
    accumulate = Portable.accumulate  # it has registers to spare


class Neon(Portable):
    name, needs = "neon", frozenset({"neon"})
    registers, native_half, byte_shuffle = 32, True, "llvm.aarch64.neon.tbl1.v16i8"

    def pin(self, sums: Value) -> Value:
        if sums.lanes < 16:
            return pinned(sums, "w")
        return pinned(sums[:8], "w").shuffle(range(16), pinned(sums[8:], "w"))  # these fill two registers

    def word(self, activations: Pointer, index: int) -> Value:
        """One load serves four words, because Arm's instructions can take a lane as an operand."""
        return (activations.view(I32) + index // 4 * 4).load(4).shuffle([index % 4] * 4).view(I8)

    def widen(self, sums: Value) -> Value:
        pairs = [call("llvm.aarch64.neon.saddlp.v4i32.v8i16", I32, 4, half) for half in (sums[:8], sums[8:])]
        return generic("aarch64.neon.addp", *pairs)


class DotProduct(FourWayDot, Neon):
    name, needs = "dotprod", frozenset({"neon", "dotprod"})
    instruction = "llvm.aarch64.neon.sdot.v4i32.v16i8"
    tile_rows, staged_rows, turn_rows = 3, 3, 4


Isa = Portable
ISAS = {each.name: each for each in (Avx512Vnni(), AvxVnni(), Avx2(), DotProduct(), Neon(), Portable())}  # best first


@cache
def cpu_features() -> frozenset[str]:
    """What numba compiles for. LLVM can't ask Apple silicon for its features, and every one of those has both."""
    if "NUMBA_CPU_FEATURES" in os.environ:
        flags = os.environ["NUMBA_CPU_FEATURES"]
    elif binding.get_process_triple().startswith(("arm64-apple", "aarch64-apple")):
        flags = "+neon,+dotprod"
    else:
        flags = binding.get_host_cpu_features().flatten()
    return frozenset(flag[1:] for flag in flags.split(",") if flag.startswith("+"))


def available() -> list[Isa]:
    return [each for each in ISAS.values() if each.needs <= cpu_features()]
