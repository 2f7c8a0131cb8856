"""Several matrix products as one operation, since the threads wait for each other after each.

Up to three matrices meet the same rows. The rows come in groups, each with its own expert's part of the matrices.
Without experts there is one group. Consecutive tasks read consecutive memory: group by group, then matrix by matrix.
"""

from typing import Any, NamedTuple

from swarm_kernels.cpu import matmul
from swarm_kernels.cpu.compiler import Task
from swarm_kernels.jobs import GROUP_WORDS
from swarm_kernels.vector import Pointer, Value, minimum, pointer, select, when


class _Part(NamedTuple):
    matrix: Pointer
    out: Pointer
    panels: Value  # of one expert
    first_bundle: Value


def multiply(
    task: Task,
    groups: Pointer,
    group_count: Pointer,
    rows: Pointer,
    bundles: Value,
    x: Pointer,
    blocks: Value,
    panel_size: Value,
    *parts: Pointer | Value,
    product: str,
    **constants: object,
) -> None:
    """`product` names a kernel of `matmul`, and `parts` are the fields of one `_Part` after another."""
    index = task.column * group_count[0] + task.first_row
    expert, first, end = (groups[index // bundles * GROUP_WORDS + word] for word in range(GROUP_WORDS))
    end, bundle = minimum(end, rows[0]), index % bundles
    fields = len(_Part._fields)
    part, *others = (_Part._make(parts[start : start + fields]) for start in range(0, len(parts), fields))
    for other in others:
        part = _Part._make(_either(bundle >= other.first_bundle, *pair) for pair in zip(other, part, strict=True))
    with when(end > first):
        own = Task(first, end, bundle - part.first_bundle, task.scratch)
        matrix = part.matrix + expert * part.panels * panel_size
        getattr(matmul, product)(own, x, matrix, part.out, part.panels, blocks, **constants)


def _either(condition: Value, yes: Any, no: Any) -> Pointer | Value:
    if isinstance(yes, Pointer):
        return pointer(select(condition, yes.address, no.address), yes.kind)
    return select(condition, yes, no)
