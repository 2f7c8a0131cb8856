"""Instruction sets that this machine cannot run must at least compile to what they are meant to."""

import platform

import pytest

from bench.assembly import MULTIPLIERS, assembly, matmul_variant, tile_loops
from swarm_kernels.cpu import rowwise
from swarm_kernels.cpu.compiler import Variant
from swarm_kernels.cpu.isa import ISAS
from swarm_kernels.cpu.matmul import streams_together
from swarm_kernels.cpu.tiles import heights

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="assembles inline x86 code")


@pytest.mark.parametrize("name", MULTIPLIERS)
@pytest.mark.parametrize("format", ["q4_0", "q8_0"])
def test_every_product_of_every_tile_uses_the_intended_instruction(name, format):
    isa = ISAS[name]
    packed = [height * streams_together(height, isa.turn_rows) for height in heights(isa.tile_rows)]
    assert sorted(blocks for blocks, _ in tile_loops(format, name)) == sorted(packed + heights(isa.staged_rows))


def test_portable_code_calls_no_library_for_float16():
    narrow = Variant(rowwise.narrow, ("f4", "f2", "int"), (("isa", ISAS["portable"]),))
    for variant in narrow, matmul_variant("q8_0", "portable"):
        assert "call" not in assembly(variant, "portable")


@pytest.mark.parametrize(("name", "shuffle"), [("avx512-vnni", "vpshufb"), ("dotprod", "tbl")])
def test_tables_are_read_by_a_byte_shuffle(name, shuffle):
    assert shuffle in assembly(matmul_variant("iq4_nl", name), name)
