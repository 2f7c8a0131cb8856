"""Q5_0 and Q5_1: as Q4_0 and Q4_1, with the 32 fifth bits before the nibbles."""

import numpy as np

from swarm_kernels.formats.bits import planes
from swarm_kernels.formats.layout import Bytes
from swarm_kernels.formats.scaled import Fields, Scaled


def _parse(stored: Bytes) -> Fields:
    fifth = np.unpackbits(stored[:, -20:-16].reshape(-1), bitorder="little").reshape(-1, 32)
    return Fields(stored[:, :-20], planes(stored[:, -16:], 4, 16) | fifth * 16)


Q5_0 = Scaled(name="q5_0", parse=_parse, stored_bytes=22, bits=5, zero=16)
Q5_1 = Scaled(name="q5_1", parse=_parse, stored_bytes=24, bits=5, zero=None)
