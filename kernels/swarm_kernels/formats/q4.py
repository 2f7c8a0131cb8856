"""Q4_0 and Q4_1: a float16 scale, for Q4_1 a float16 minimum, and 32 four-bit codes."""

from swarm_kernels.formats.bits import planes
from swarm_kernels.formats.layout import Bytes
from swarm_kernels.formats.scaled import Fields, Scaled


def parse_q4(stored: Bytes) -> Fields:
    return Fields(stored[:, :-16], planes(stored[:, -16:], 4, 16))


Q4_0 = Scaled(name="q4_0", parse=parse_q4, stored_bytes=18, bits=4, zero=8)
Q4_1 = Scaled(name="q4_1", parse=parse_q4, stored_bytes=20, bits=4, zero=None)
