"""S4, S5 and S6: swarm's own formats, for weights that it quantizes while loading. No file holds them.

Each group of 32 has a byte that multiplies its block's float16 scale. A block of one group needs no multiplier.
Between quantizing and packing, a block is that scale, the multipliers, and a whole byte for each code.
"""

from swarm_kernels.formats.layout import BLOCK_COLUMNS, Bytes
from swarm_kernels.formats.scaled import Fields, Scaled

SEARCHED_COLUMNS = 256, 128, 32  # blocks of 64 would take as many bytes as those of 32


def _searched(bits: int, columns: int) -> Scaled:
    multipliers = 0 if columns == BLOCK_COLUMNS else columns // BLOCK_COLUMNS

    def parse(stored: Bytes) -> Fields:
        return Fields(stored[:, :2], stored[:, -columns:], stored[:, 2:-columns] if multipliers else None)

    return Scaled(
        name=f"s{bits}/{columns}",
        parse=parse,
        stored_bytes=2 + multipliers + columns,
        stored_columns=columns,
        bits=bits,
        zero=2**bits // 2,
        multiplier_bits=8 if multipliers else 0,
    )


SEARCHED = [_searched(bits, columns) for bits in (4, 5, 6) for columns in SEARCHED_COLUMNS]
