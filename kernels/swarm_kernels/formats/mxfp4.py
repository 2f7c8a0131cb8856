"""MXFP4: 32 four-bit floats under a power of two. Doubled they are whole numbers, and 12 more makes them unsigned."""

import numpy as np
from numpy.typing import NDArray

from swarm_kernels.formats.layout import Bytes, Instructions
from swarm_kernels.formats.q4 import parse_q4
from swarm_kernels.formats.scaled import Scaled
from swarm_kernels.vector import F32, I32, Pointer, Value

_LEVELS = tuple(12 + sign * size for sign in (1, -1) for size in (0, 1, 2, 3, 4, 6, 8, 12))


class _PowerScaled(Scaled):
    scale_bytes = 1

    def decode_scales(self, scales: Bytes) -> NDArray[np.float32]:
        return np.ldexp(np.float32(1), scales.astype(np.int32) - 128)

    def read_scales(self, scales: Pointer, cpu: Instructions) -> Value:
        """The byte is a float32's exponent. The smallest scale, 2 ** -128, comes out as zero."""
        return (scales.load().to(I32, signed=False) << 23).view(F32) * 0.5


MXFP4 = _PowerScaled(name="mxfp4", parse=parse_q4, stored_bytes=17, bits=4, zero=12, table=_LEVELS)
