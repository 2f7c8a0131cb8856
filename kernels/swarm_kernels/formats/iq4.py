"""IQ4_NL and IQ4_XS: four-bit codes for unevenly spaced levels, in Q4_0's blocks or in super-blocks."""

from functools import partial

from swarm_kernels.formats.bits import planes
from swarm_kernels.formats.layout import Bytes
from swarm_kernels.formats.q4 import parse_q4
from swarm_kernels.formats.scaled import Fields, Scaled

_LEVELS = -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113


def _parse_xs(stored: Bytes) -> Fields:
    multipliers = planes(stored[:, 4:8], 4, 1) | planes(stored[:, 2:4], 2, 1) * 16
    return Fields(stored[:, :2], planes(stored[:, 8:], 4, 16), multipliers)


_IQ4 = partial(Scaled, bits=4, zero=0, signed=True, table=_LEVELS)
IQ4_NL = _IQ4(name="iq4_nl", parse=parse_q4, stored_bytes=18)
IQ4_XS = _IQ4(name="iq4_xs", parse=_parse_xs, stored_bytes=136, stored_columns=256, multiplier_bits=6)
