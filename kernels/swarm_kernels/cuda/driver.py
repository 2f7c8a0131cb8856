"""A real card, through NVIDIA's driver and cuBLAS. The simulator can run none of this file.

Copies and replays all go to the default stream, which keeps them in order. A second stream only captures graphs.
"""

import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from cuda.bindings import driver
from numpy.typing import NDArray

from swarm_kernels.cpu.compiler import to_word
from swarm_kernels.cuda import CardError
from swarm_kernels.cuda.card import OLDEST, OVERLAPPING, Call, Capability, Gemm, Launch
from swarm_kernels.cuda.compiler import Compiler, name_of, parameters

_OVERLAPPING_DRIVER = 12030  # CUDA 12.3 is the first whose graphs keep launches overlapped
_DEFAULT_STREAM = 0
_WORKSPACE_BYTES = 32 << 20  # without one of its own, cuBLAS would allocate inside the graphs
_ONE, _ZERO = np.ones(1, np.float32), np.zeros(1, np.float32)


def _call(function: Any, *arguments: Any) -> Any:
    """A binding returns a status, then its results."""
    status, *results = function(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise CardError(f"{function.__name__} gave {status.name}")
    return results[0] if results else None


def _device_count() -> int:
    try:
        _call(driver.cuInit, 0)
    except RuntimeError:
        raise CardError("NVIDIA's driver is not installed") from None
    return int(_call(driver.cuDeviceGetCount))


def _attribute(number: int, name: str) -> int:
    attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(_call(driver.cuDeviceGetAttribute, attribute, _call(driver.cuDeviceGet, number)))


def _capability(number: int) -> Capability:
    return _attribute(number, "COMPUTE_CAPABILITY_MAJOR"), _attribute(number, "COMPUTE_CAPABILITY_MINOR")


def rated_bytes_per_second(number: int) -> float:
    """Its memory moves a bus's width of bits twice in each cycle. The clock is given in kHz."""
    _call(driver.cuInit, 0)
    return 2e3 * _attribute(number, "MEMORY_CLOCK_RATE") * _attribute(number, "GLOBAL_MEMORY_BUS_WIDTH") / 8


def usable_cards() -> list[int]:
    return [number for number in range(_device_count()) if _capability(number) >= OLDEST]


class DriverCard:
    def __init__(self, number: int, cache_folder: Path) -> None:
        if number >= (count := _device_count()):
            raise CardError(f"the driver sees {count} cards, which it numbers from 0")
        if (capability := _capability(number)) < OLDEST:
            raise CardError("its compute capability is {}.{}, and {}.{} is the least".format(*capability, *OLDEST))
        device = _call(driver.cuDeviceGet, number)
        self.name = _call(driver.cuDeviceGetName, 256, device).partition(b"\0")[0].decode()
        self.identity = _call(driver.cuDeviceGetUuid, device).bytes.hex()
        self._context = _call(driver.cuDevicePrimaryCtxRetain, device)
        self._stream = self._call(driver.cuStreamCreate, driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value)
        self.capability, self._compiler = capability, Compiler(capability, cache_folder)
        self._overlaps = capability >= OVERLAPPING and _call(driver.cuDriverGetVersion) >= _OVERLAPPING_DRIVER
        self._functions: dict[str, Any] = {}

    def _call(self, function: Any, *arguments: Any) -> Any:
        _call(driver.cuCtxSetCurrent, self._context)  # each thread has its own
        return _call(function, *arguments)

    def free_bytes(self) -> int:
        return int(self._call(driver.cuMemGetInfo))

    def allocate(self, size_bytes: int) -> int:
        address = int(self._call(driver.cuMemAlloc, size_bytes))
        self._call(driver.cuMemsetD8, address, 0, size_bytes)
        return address

    def free(self, address: int) -> None:
        self._call(driver.cuMemFree, address)

    def upload(self, address: int, source: NDArray[Any]) -> None:
        """The driver has a copy of its own by the time it returns, since NumPy's memory is not pinned."""
        self._call(driver.cuMemcpyHtoDAsync, address, source.ctypes.data, source.nbytes, _DEFAULT_STREAM)

    def upload_lines(self, address: int, pitch_bytes: int, lines: NDArray[np.uint8]) -> None:
        copy, kinds = driver.CUDA_MEMCPY2D(), driver.CUmemorytype
        copy.srcMemoryType, copy.srcHost, copy.srcPitch = kinds.CU_MEMORYTYPE_HOST, lines.ctypes.data, lines.shape[1]
        copy.dstMemoryType, copy.dstDevice, copy.dstPitch = kinds.CU_MEMORYTYPE_DEVICE, address, pitch_bytes
        copy.Height, copy.WidthInBytes = lines.shape
        self._call(driver.cuMemcpy2DUnaligned, copy)

    def download(self, address: int, target: NDArray[Any]) -> None:
        self._call(driver.cuMemcpyDtoH, target.ctypes.data, address, target.nbytes)

    def prepare(self, calls: Iterable[Call]) -> None:
        for call in calls:
            if isinstance(call, Gemm):
                _ = self._cublas
            elif (name := name_of(call)) not in self._functions:
                module = self._call(driver.cuModuleLoadData, self._compiler.code(call))
                self._functions[name] = self._call(driver.cuModuleGetFunction, module, name.encode())

    def graph(self, calls: Sequence[Call]) -> Callable[[], None]:
        self._call(driver.cuStreamBeginCapture, self._stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        try:
            for call in calls:
                self._multiply(call) if isinstance(call, Gemm) else self._launch(call)
        finally:
            captured = self._call(driver.cuStreamEndCapture, self._stream)
        graph = self._call(driver.cuGraphInstantiate, captured, 0)
        self._call(driver.cuGraphDestroy, captured)

        def replay() -> None:
            self._call(driver.cuGraphLaunch, graph, _DEFAULT_STREAM)

        weakref.finalize(replay, driver.cuGraphExecDestroy, graph).atexit = False
        return replay

    def wait(self) -> None:
        self._call(driver.cuStreamSynchronize, _DEFAULT_STREAM)

    def _launch(self, launch: Launch) -> None:
        """The driver takes the address of each parameter, and copies it at once."""
        words = np.array(list(map(to_word, parameters(launch.arguments))), np.int64)
        addresses = words.ctypes.data + words.itemsize * np.arange(len(words), dtype=np.int64)
        config, overlap = driver.CUlaunchConfig(), driver.CUlaunchAttribute()
        config.gridDimX, config.gridDimY, config.gridDimZ = launch.blocks
        config.blockDimX, config.blockDimY, config.blockDimZ = launch.threads, 1, 1
        config.sharedMemBytes, config.hStream = 4 * launch.shared_floats, self._stream
        overlap.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        overlap.value.programmaticStreamSerializationAllowed = 1
        config.attrs, config.numAttrs = [overlap], int(self._overlaps)
        self._call(driver.cuLaunchKernelEx, config, self._functions[name_of(launch)], addresses.ctypes.data, 0)

    @cached_property
    def _cublas(self) -> tuple[Any, int]:
        """The binding and a handle. Setting the stream resets the workspace, so that comes first."""
        from nvmath.bindings import cublas

        workspace = self.allocate(_WORKSPACE_BYTES)
        handle = cublas.create()
        cublas.set_stream(handle, int(self._stream))
        cublas.set_workspace(handle, workspace, _WORKSPACE_BYTES)
        return cublas, handle

    def _multiply(self, gemm: Gemm) -> None:
        """cuBLAS lays matrices out by columns, so to it this is out' = weights' @ x'."""
        cublas, handle = self._cublas
        cublas.sgemm(
            handle, cublas.Operation.N, cublas.Operation.N, gemm.outputs, gemm.rows, gemm.columns,
            _ONE.ctypes.data, gemm.weights.address, gemm.outputs, gemm.x.address, gemm.columns,
            _ZERO.ctypes.data, gemm.out.address, gemm.stride,
        )  # fmt: skip
