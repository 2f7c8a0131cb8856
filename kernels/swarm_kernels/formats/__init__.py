"""Weight formats, by the names that checkpoints use for them. `q4_k/64` is Q4_K in blocks of 64 columns."""

from swarm_kernels.formats.floating import DTYPES, Floating
from swarm_kernels.formats.iq4 import IQ4_NL, IQ4_XS
from swarm_kernels.formats.k_quants import Q2_K, Q3_K, Q4_K, Q5_K, Q6_K
from swarm_kernels.formats.layout import Format
from swarm_kernels.formats.mxfp4 import MXFP4
from swarm_kernels.formats.q4 import Q4_0, Q4_1
from swarm_kernels.formats.q5 import Q5_0, Q5_1
from swarm_kernels.formats.q8 import Q8_0
from swarm_kernels.formats.searched import SEARCHED

_QUANTIZED = Q8_0, Q6_K, Q5_K, Q5_1, Q5_0, Q4_K, Q4_1, Q4_0, IQ4_NL, IQ4_XS, MXFP4, Q3_K, Q2_K
_NARROWED = [each.narrowed(columns) for each in _QUANTIZED for columns in (128, 64, 32) if columns < each.block_columns]

FILE_FORMATS: dict[str, Format] = {each.name: each for each in (*map(Floating, DTYPES), *_QUANTIZED)}
FORMATS = FILE_FORMATS | {each.name: each for each in (*_NARROWED, *SEARCHED)}
