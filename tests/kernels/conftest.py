import numpy as np
import pytest

from swarm_kernels.backend import PAGE_TOKENS, Batch, Capacity, Run
from swarm_kernels.cpu import isa as isas
from swarm_kernels.cpu.backend import CpuBackend
from swarm_kernels.vector import I32


class EmulatedVnni(isas.Avx512Vnni):
    """The AVX-512 tiles and their unsigned-weight arithmetic on any CPU: only the one instruction is spelled out."""

    name, native_half, byte_shuffle = "emulated-vnni", False, ""
    tile_rows = staged_rows = turn_rows = 2  # spelled out, taller ones take minutes to compile

    def dot(self, sums, codes, word):
        products = codes.to(I32, signed=False) * word.to(I32)
        total = products[0::4] + products[1::4] + products[2::4] + products[3::4]
        return total if sums is None else sums + total


def pytest_generate_tests(metafunc):
    if "isa" in metafunc.fixturenames:
        found = isas.available()
        emulated = [EmulatedVnni()] if found[0].name in ("avx2", "avx-vnni") else []
        metafunc.parametrize("isa", found + emulated, ids=str, scope="session")


@pytest.fixture(scope="session")
def backend(isa, swarm_home):
    backend = CpuBackend(3, isa, swarm_home / "kernels")
    yield backend
    backend.close()


@pytest.fixture
def compute(backend):
    """Records `function(ops, x)` and runs it on x, as one run of positions."""

    def compute(function, x, start=0):
        rows, pages = len(x), -(-(start + len(x)) // PAGE_TOKENS)
        ops = backend.record(x.shape[1], Capacity(rows, rows, pages, start + rows, exact=True), 0, 1)
        program = ops.finish(function(ops, ops.inputs()))
        return program.run(Batch((Run(start, rows, tuple(range(pages))),), x.astype(np.float32), ()), None).copy()

    return compute


@pytest.fixture(scope="session")
def brief_timings():
    """In place of the one that imports the library, which the emulated Arm machines lack."""
