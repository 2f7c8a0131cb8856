"""The records and sizes that recording, a step and the kernels of every back end agree on."""

from typing import NamedTuple

from swarm_kernels.vector import LANES

MATRICES = 3  # the most that one operation multiplies the same rows by
GROUP_WORDS = 3  # of the rows that meet one expert: the expert, the first row, and the end of the rows
SPAN_TOKENS = 256  # attention cuts a sequence at multiples of this
JOB_ROWS = 24  # the most in an attention job


class AttentionJob(NamedTuple):
    """Some rows of one sequence against some of its spans, for every KV head."""

    first_row: int
    rows: int
    first_span: int
    end_span: int
    first_page: int  # where the sequence's page numbers start, or would if a window had not dropped the first
    first_summary: int
    summaries_a_row: int


class RecurrenceJob(NamedTuple):
    """A run. Its states are pairs of words, position and slot, in a list for the whole step."""

    first_row: int
    start: int
    end: int
    first_state: int
    last_state: int


def summary_floats(size: int) -> int:
    """Of a query over some spans: its weighted values, then a vector each for the top score and the sum of weights."""
    return size + 2 * LANES
