"""Turns kernels into a card's machine code, once per machine. It needs no card."""

import re
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import xxhash
from filelock import FileLock

from swarm_kernels.cpu.compiler import code_folder
from swarm_kernels.cuda.card import BLOCK_THREADS, OVERLAPPING, Argument, Capability, Launch, Region


def name_of(launch: Launch) -> str:
    """Stands for everything that changes its machine code."""
    functions = launch.kernel, *launch.constants.values()
    parts = [f"{each.__module__}.{each.__name__}" if callable(each) else each for each in functions]
    identity = repr((parts, list(launch.constants), _kinds(launch.arguments), _bounds(launch)))
    return f"{launch.kernel.__name__.lstrip('_')}_{xxhash.xxh3_64_hexdigest(identity.encode())}"


def parameters(argument: Argument) -> Iterator[int | float]:
    """As the compiled kernel takes them: numba flattens tuples."""
    if isinstance(argument, tuple):
        for each in argument:
            yield from parameters(each)
    else:
        yield argument.address if isinstance(argument, Region) else argument


def _bounds(launch: Launch) -> tuple[int, int]:
    return max(launch.threads, BLOCK_THREADS), launch.resident_blocks


def _kinds(argument: Argument) -> Any:
    if isinstance(argument, tuple):
        return tuple(map(_kinds, argument))
    return argument.dtype.name if isinstance(argument, Region) else type(argument).__name__


def to_ptx(launch: Launch, capability: Capability) -> str:
    """Its one entry point has the launch's name."""
    from unittest.mock import patch  # both are slow, and a warm start does without them

    from numba import cuda

    def typed(kind: Any) -> Any:
        if isinstance(kind, tuple):
            return cuda.types.BaseTuple.from_types(list(map(typed, kind)))
        scalars = {"int": cuda.int64, "float": cuda.float32}
        return scalars.get(kind) or cuda.types.CPointer(getattr(cuda, kind.replace("float16", "uint16")))

    signature = tuple(map(typed, _kinds(launch.arguments)))
    # For the functions that a kernel calls, numba would ask the driver about a card of its own choice.
    with patch("numba.cuda.dispatcher.get_current_device", lambda: SimpleNamespace(compute_capability=capability)):
        ptx, _ = cuda.compile_ptx(
            launch.kernel(**launch.constants), signature, cc=capability, launch_bounds=_bounds(launch)
        )
    if capability < OVERLAPPING:
        ptx = re.sub(r"griddepcontrol.*;", "", ptx)
    (entry,) = re.findall(r"\.entry (\w+)", ptx)
    return str(ptx.replace(entry, name_of(launch)))


def assemble(ptx: str, capability: Capability) -> bytes:
    """The driver would refuse PTX from a toolkit newer than itself."""
    from cuda.core import Linker, LinkerOptions, ObjectCode

    options = LinkerOptions(arch="sm_{}{}".format(*capability))
    return bytes(Linker(ObjectCode.from_ptx(ptx.encode()), options=options).link("cubin").code)


class Compiler:
    def __init__(self, capability: Capability, cache_folder: Path) -> None:
        self._capability, self._folder = capability, code_folder(cache_folder)
        self._suffix = "sm_{}{}.{}".format(*capability, version("numba-cuda"))

    def code(self, launch: Launch) -> bytes:
        """A cache that is damaged, full or read-only costs compiling, and nothing else."""
        path, code = self._folder / f"{name_of(launch)}.{self._suffix}.cubin", b""
        with suppress(OSError), FileLock(path.with_suffix(".lock")):
            if not (code := _read(path)):
                code = self._compile(launch)
                path.write_bytes(xxhash.xxh3_64_digest(code) + code)
        return code or self._compile(launch)

    def _compile(self, launch: Launch) -> bytes:
        return assemble(to_ptx(launch, self._capability), self._capability)


def _read(path: Path) -> bytes:
    """A file is a checksum of 8 bytes, then the code. The driver is told no length, so it must not get a part."""
    stored = path.read_bytes() if path.exists() else b""
    return stored[8:] if stored[:8] == xxhash.xxh3_64_digest(stored[8:]) else b""
