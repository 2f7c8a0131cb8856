"""A kernel's assembly for any CPU, whichever this one is.

`python -m bench.assembly` counts the instructions and spills of the matrix product's inner loops.
"""

import re
from itertools import product

from llvmlite import binding, ir

from swarm_kernels.cpu.compiler import Variant
from swarm_kernels.cpu.isa import ISAS
from swarm_kernels.cpu.matmul import integer_matmul
from swarm_kernels.formats import FORMATS
from swarm_kernels.formats.layout import PANEL_ROWS
from swarm_kernels.vector import I64, Pointer, builder

X86, ARM = "x86_64-linux-gnu", "aarch64-linux-gnu"
CPUS = {
    "avx512-vnni": (X86, "icelake-server"),
    "avx-vnni": (X86, "alderlake"),
    "avx2": (X86, "haswell"),
    "dotprod": (ARM, "cortex-a76"),
    "neon": (ARM, "cortex-a72"),
    "portable": (X86, "x86-64"),
}
# The instruction that multiplies, and how many products it makes.
MULTIPLIERS = {
    "avx512-vnni": (r"vpdpbusd\t.*zmm", 64),
    "avx-vnni": (r"\{vex\}\tvpdpbusd\t.*ymm", 32),
    "avx2": (r"vpmaddubsw\t.*ymm", 32),
    "dotprod": (r"sdot\t.*\.4b\[\d\]", 16),
    "neon": (r"sm(ull|lal)2?\t.*\.8h", 8),
}


def matmul_variant(format: str, isa: str) -> Variant:
    return Variant(integer_matmul, ("u1", "u1", "f4", "int", "int"), (("format", FORMATS[format]), ("isa", ISAS[isa])))


def assembly(variant: Variant, isa: str) -> str:
    module = ir.Module()
    module.triple, cpu = CPUS[isa]
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [I64.as_pointer()] * 2), "kernel")
    builder.set(ir.IRBuilder(function.append_basic_block()))
    variant.emit(*(Pointer(argument, I64) for argument in function.args))
    builder.get().ret_void()
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    binding.initialize_native_asmparser()
    machine = binding.Target.from_triple(module.triple).create_target_machine(cpu, opt=3)
    parsed, passes = (
        binding.parse_assembly(str(module)),
        binding.create_pass_builder(machine, binding.PipelineTuningOptions(3)),
    )
    passes.getModulePassManager().run(parsed, passes)
    return str(machine.emit_assembly(parsed))


def inner_loops(text: str) -> list[list[str]]:
    """The instructions of each loop that is a single block."""
    loops = re.finditer(r"(\.LBB\d+_\d+):\n((?:\t.*\n)*?\t\S+\t(?:\w+, )?\1\n)", text)
    return [[line.strip() for line in loop[2].splitlines() if "APP" not in line] for loop in loops]


def tile_loops(format: str, isa: str) -> list[tuple[int, list[str]]]:
    """The inner loops that multiply, each with its blocks: the rows of its tile, times the panels that take turns."""
    pattern, products = MULTIPLIERS[isa]
    loops = inner_loops(assembly(matmul_variant(format, isa), isa))
    counts = [sum(bool(re.match(pattern, line)) for line in loop) * products for loop in loops]
    block = PANEL_ROWS * FORMATS[format].block_columns
    return [(count // block, loop) for count, loop in zip(counts, loops, strict=True) if count]


def main() -> None:
    print("| instruction set | format | blocks | instructions | of which use the stack |\n|---|---|--:|--:|--:|")
    for isa, format in product(MULTIPLIERS, ("q4_0", "q8_0")):
        loops = sorted(tile_loops(format, isa), key=lambda each: len(each[1]) / each[0])
        for blocks, loop in loops[-1], loops[0]:  # the costliest a block is decoding's, and the cheapest is a prompt's
            spills = sum("[sp" in line or "(%rsp" in line for line in loop)
            print(f"| {isa} | {format} | {blocks} | {len(loop)} | {spills} |")


if __name__ == "__main__":
    main()
