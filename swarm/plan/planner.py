"""Chooses the plan. Every device gets a tensor slice in proportion to its threads."""

from collections import Counter
from collections.abc import Sequence

from swarm.errors import InputError
from swarm.model.description import Model
from swarm.plan.plan import Device, Plan, Replica, Share
from swarm.plan.shares import tensor_stage
from swarm.plan.units import Formats, kv_heads, padded, weight_bytes
from swarm.sizes import show_size
from swarm_kernels.backend import PAGE_TOKENS, Capacity

STEP_ROWS, OUTPUT_ROWS = 256, 64
RUNTIME_BYTES = 300_000_000  # a worker's interpreter, compiler and buffers
_SHORTEST_CONTEXT = 256
_MOST_SEQUENCES = 16  # of full length; a larger KV cache is of no use


def make_plan(model: Model, formats: Formats, devices: Sequence[Device], context: int | None, exact: bool) -> Plan:
    if context and context > model.max_context:
        raise InputError(f"a context of {context} tokens is more than the model's {model.max_context}: ask for less")
    stage = tensor_stage(model, range(len(model.layers)), range(len(devices)), [each.threads for each in devices])
    needed = -(-(context or min(_SHORTEST_CONTEXT, model.max_context)) // PAGE_TOKENS)
    pages = _MOST_SEQUENCES * -(-(context or model.max_context) // PAGE_TOKENS)
    fixed: Counter[tuple[str, int]] = Counter()
    per_page: Counter[tuple[str, int]] = Counter()
    free = {device.machine: device.free_bytes for device in devices}
    for share in stage.shares:
        device = devices[share.device]
        own = [(f"{device.name} ({device.address})", device.limit_bytes)] if device.limit_bytes else []
        for budget in (f"the machine {device.machine}", free[device.machine]), *own:
            fixed[budget] += weight_bytes(model, share, formats) + RUNTIME_BYTES
            per_page[budget] += _page_bytes(model, share, exact)
    for (owner, size), taken in fixed.items():
        if (least := taken + needed * per_page[owner, size]) > size:
            raise InputError(
                f"{owner} needs {show_size(least)} for its share and has {show_size(size)}: "
                "add a device, or use a smaller --quant or --context"
            )
        pages = min(pages, (size - taken) // max(per_page[owner, size], 1))
    context = context or min(model.max_context, pages * PAGE_TOKENS)
    return Plan(
        tuple(devices), (Replica((stage,)),), Capacity(STEP_ROWS, OUTPUT_ROWS, pages, context, exact, model.window)
    )


def _page_bytes(model: Model, share: Share, exact: bool) -> int:
    layers = zip((model.layers[number].attention for number in share.layer_numbers), share.layers, strict=True)
    values = sum(2 * len(kv_heads(attention, mine.heads)) * padded(attention.head_size) for attention, mine in layers)
    return values * PAGE_TOKENS * (4 if exact else 2)
