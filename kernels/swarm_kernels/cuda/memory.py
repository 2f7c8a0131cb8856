"""A back end's memory on the card.

Recording works on the host's arrays, as for a CPU. Each that a kernel names gets a twin on the card, and from then on
only the step's numbers, the partial sums and the result travel. The rest are never written here, so they cost nothing.
"""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import DTypeLike, NDArray

from swarm_kernels.cuda.card import Argument, Card, Region


def whole(array: NDArray[Any]) -> NDArray[Any]:
    """That of which it is a view."""
    return whole(array.base) if isinstance(array.base, np.ndarray) else array


class CardMemory:
    def __init__(self, card: Card) -> None:
        self._card, self._addresses = card, list[int]()
        self.used_bytes = 0
        self._twins: dict[int, tuple[NDArray[Any], int]] = {}  # by id: an array, and how far on its twin lies

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Region:
        size_bytes = max(1, math.prod(shape) * np.dtype(dtype).itemsize)
        self._addresses.append(self._card.allocate(size_bytes))
        self.used_bytes += size_bytes
        return Region(self._addresses[-1], np.dtype(dtype), shape)

    def twin(self, argument: Any) -> Argument:
        if isinstance(argument, tuple | list):
            return tuple(map(self.twin, argument))
        if not isinstance(argument, np.ndarray):
            return argument  # type: ignore[no-any-return]
        start, end = byte_bounds(argument)
        return Region(self._address(argument), argument.dtype, (max(0, end - start) // argument.itemsize,))

    def send(self, array: NDArray[Any]) -> None:
        """A contiguous one."""
        if array.size:
            self._card.upload(self._address(array), array)

    def fetch(self, array: NDArray[Any]) -> None:
        if array.size:
            self._card.download(self._address(array), array)

    def has_twin(self, array: NDArray[Any]) -> bool:
        return id(whole(array)) in self._twins

    def close(self) -> None:
        self.used_bytes = 0
        self._twins.clear()
        while self._addresses:
            self._card.free(self._addresses.pop())

    def _address(self, array: NDArray[Any]) -> int:
        if id(base := whole(array)) not in self._twins:
            self._twins[id(base)] = base, self.zeros(base.shape, base.dtype).address - base.ctypes.data
            self.send(base)
        return array.ctypes.data + self._twins[id(base)][1]
