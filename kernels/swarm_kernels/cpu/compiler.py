"""Turns kernels into machine code through numba, once per machine.

A kernel is `function(task, *arguments, **constants)`. Arrays arrive as pointers and numbers as values, read from a
list of 64-bit words, so that every compiled kernel has one signature and can be replayed. Constants are compiled in.
"""

import ctypes
import os
import struct
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, NamedTuple

import llvmlite
import numba
import numpy as np
import xxhash
from filelock import FileLock
from llvmlite import binding
from numba.extending import intrinsic
from numpy.typing import NDArray

from swarm_kernels.cpu.isa import cpu_features
from swarm_kernels.vector import BF16, F16, F32, I8, I32, I64, Pointer, Value, builder, pointer

Argument = NDArray[Any] | int | float
Entry = Callable[[int, int], None]  # (address of the arguments, address of the task); it releases the GIL

_KINDS = {"f4": F32, "f2": F16, "u2": BF16, "u1": I8, "i4": I32, "i8": I64}


class Task(NamedTuple):
    """The part of an operation that one call does. What a row and a column are is up to the kernel."""

    first_row: Value
    end_row: Value
    column: Value
    scratch: Pointer  # the calling thread's own


class Variant(NamedTuple):
    """A kernel, with everything that changes its machine code."""

    kernel: Callable[..., None]
    kinds: tuple[str, ...]
    constants: tuple[tuple[str, object], ...]

    @classmethod
    def of(cls, kernel: Callable[..., None], arguments: Sequence[Argument], **constants: object) -> "Variant":
        kinds = (a.dtype.str[1:] if isinstance(a, np.ndarray) else type(a).__name__ for a in arguments)
        return cls(kernel, tuple(kinds), tuple(constants.items()))

    @property
    def name(self) -> str:
        """It has the fingerprint too: where our folder takes no files, numba silently picks one of its own."""
        identity = repr((fingerprint(), self.kernel.__module__, self.kinds, self.constants))
        return f"{self.kernel.__name__}_{xxhash.xxh3_64_hexdigest(identity.encode())}"

    def emit(self, words: Pointer, task: Pointer) -> None:
        arguments = [_from_word(words[index], kind) for index, kind in enumerate(self.kinds)]
        self.kernel(Task(task[0], task[1], task[2], pointer(task[3], I8)), *arguments, **dict(self.constants))


def to_word(argument: Argument) -> int:
    if isinstance(argument, np.ndarray):
        return argument.ctypes.data
    return int.from_bytes(struct.pack("<f", argument), "little") if isinstance(argument, float) else argument


def _from_word(word: Value, kind: str) -> Value | Pointer:
    return word if kind == "int" else word.to(I32).view(F32) if kind == "float" else pointer(word, _KINDS[kind])


_variants: dict[str, Variant] = {}
_compiled: dict[Path, dict[Variant, Any]] = {}  # by folder. LLVM never frees code, so a process loads each once
_lock = threading.Lock()


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _body(_: Any, name: Any, words: Any, task: Any) -> Any:
    def emit(_context: Any, ir_builder: Any, _signature: Any, arguments: Any) -> None:
        builder.set(ir_builder)
        _variants[name.literal_value].emit(*(pointer(Value(each), I64) for each in arguments[1:]))

    return numba.void(name, words, task), emit


@cache  # so that a worker that runs on through an upgrade keeps its old code out of the new folder
def fingerprint() -> str:
    """Everything that machine code depends on. numba's own check would miss all of it but this one file."""
    digest = xxhash.xxh3_64()
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    target = binding.get_host_cpu_name(), sorted(cpu_features()), numba.__version__, llvmlite.__version__
    digest.update(repr(target).encode())
    return digest.hexdigest()


def code_folder(cache_folder: Path) -> Path:
    """For the machine code of these kernels. It may be missing, or take no files."""
    folder = cache_folder / fingerprint()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        os.utime(folder)  # marks it as in use, for whoever prunes the cache
    return folder


class Compiler:
    def __init__(self, cache_folder: Path) -> None:
        self._folder = code_folder(cache_folder)
        self._compiled = _compiled.setdefault(self._folder, {})

    def address(self, variant: Variant) -> int:
        if variant not in self._compiled:
            with _lock:
                self._compiled[variant] = self._load(variant)
        return int(self._compiled[variant].address)

    def entry(self, variant: Variant) -> Entry:
        return ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)(self.address(variant))

    def call(self, kernel: Callable[..., None], rows: int, *arguments: Argument, **constants: object) -> None:
        """Runs a kernel that needs no scratch memory over some rows, now and on this thread."""
        words = np.array([0, rows, 0, 0, *map(to_word, arguments)], np.int64)
        self.entry(Variant.of(kernel, arguments, **constants))(to_word(words[len(Task._fields) :]), to_word(words))

    def _load(self, variant: Variant) -> Any:
        """Workers that start together share the work: one compiles, and the others wait and then load."""
        try:
            with FileLock(self._folder / f"{variant.name}.lock"):
                return self._compile(variant, cached=True)
        except (OSError, EOFError, UnpicklingError):  # a full or read-only disk, or a file that a power cut left short
            with suppress(OSError):
                for file in self._folder.glob(f"*/*.{variant.name}-*"):
                    file.unlink()
            return self._compile(variant, cached=False)

    def _compile(self, variant: Variant, cached: bool) -> Any:
        name = variant.name
        _variants[name] = variant

        def entry(words: int, task: int) -> None:
            _body(name, words, task)

        entry.__qualname__ = name  # names the cache file
        previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(self._folder)
        try:
            return numba.cfunc(numba.void(numba.int64, numba.int64), cache=cached)(entry)
        finally:
            numba.config.CACHE_DIR = previous
