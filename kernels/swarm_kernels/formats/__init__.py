"""Weight formats, by the names that checkpoints use for them."""

from swarm_kernels.formats.floating import DTYPES, Floating
from swarm_kernels.formats.layout import Format
from swarm_kernels.formats.q4 import Q4
from swarm_kernels.formats.q6_k import Q6K
from swarm_kernels.formats.q8 import Q8

FORMATS: dict[str, Format] = {
    each.name: each for each in (*map(Floating, DTYPES), Q4("q4_0", zero=8), Q4("q4_1", zero=None), Q6K(), Q8())
}
