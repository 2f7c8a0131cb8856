"""Q2_K to Q6_K: super-blocks of 256 columns, whose groups multiply its float16 scale and minimum by small integers."""

from functools import partial

import numpy as np

from swarm_kernels.formats.bits import planes
from swarm_kernels.formats.layout import Bytes
from swarm_kernels.formats.scaled import Fields, Scaled

_NEGATE_MINIMUM = np.array([0, 0, 0, 0x80], np.uint8)  # files store what to subtract


def _q2(stored: Bytes) -> Fields:
    return Fields(stored[:, 80:] ^ _NEGATE_MINIMUM, planes(stored[:, 16:80], 2, 32), planes(stored[:, :16], 4, 1))


def _q3(stored: Bytes) -> Fields:
    codes = planes(stored[:, 32:96], 2, 32) | planes(stored[:, :32], 1, 32) * 4
    return Fields(stored[:, 108:], codes, planes(stored[:, 96:104], 4, 8) | planes(stored[:, 104:108], 2, 4) * 16)


def _q4(stored: Bytes) -> Fields:
    """Bytes 4 to 12 have the multipliers of four scales and four minimums, and the top bits of the other eight."""
    early = np.ascontiguousarray(stored[:, 4:12])
    late = planes(stored[:, 12:16], 4, 4) | (early >> 6) * 16
    multipliers = np.hstack([early & 63, late])[:, [0, 4, 1, 5, 2, 6, 3, 7, 8, 12, 9, 13, 10, 14, 11, 15]]
    return Fields(stored[:, :4] ^ _NEGATE_MINIMUM, planes(stored[:, -128:], 4, 32), multipliers)


def _q5(stored: Bytes) -> Fields:
    fields = _q4(stored)
    return fields._replace(codes=fields.codes | planes(stored[:, 16:48], 1, 32) * 16)


def _q6(stored: Bytes) -> Fields:
    codes = planes(stored[:, :128], 4, 64) | planes(stored[:, 128:192], 2, 32) * 16
    return Fields(stored[:, 208:], codes, stored[:, 192:208] ^ np.uint8(128))


_K = partial(Scaled, stored_columns=256)
Q2_K = _K(name="q2_k", parse=_q2, stored_bytes=84, bits=2, zero=None, group_columns=16, multiplier_bits=4)
Q3_K = _K(name="q3_k", parse=_q3, stored_bytes=110, bits=3, zero=4, group_columns=16, multiplier_bits=6)
Q4_K = _K(name="q4_k", parse=_q4, stored_bytes=144, bits=4, zero=None, multiplier_bits=6)
Q5_K = _K(name="q5_k", parse=_q5, stored_bytes=176, bits=5, zero=None, multiplier_bits=6)
Q6_K = _K(name="q6_k", parse=_q6, stored_bytes=210, bits=6, zero=32, group_columns=16, multiplier_bits=8)
