"""Q8_0: a float16 scale and 32 signed bytes."""

from swarm_kernels.formats.layout import Bytes
from swarm_kernels.formats.scaled import Fields, Scaled


def _parse(stored: Bytes) -> Fields:
    return Fields(stored[:, :2], stored[:, 2:])


Q8_0 = Scaled(name="q8_0", parse=_parse, stored_bytes=34, bits=8, zero=0, signed=True)
