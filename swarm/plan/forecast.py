"""What a layout is expected to take of each device, and why it does without the others."""

import math

from swarm.plan.costs import Costs, Layout
from swarm.plan.layouts import Layouts
from swarm.plan.memory import RUNTIME_BYTES
from swarm.plan.plan import DeviceForecast, Forecast
from swarm.plan.survey import PROMPT_TOKENS, UNREACHABLE
from swarm.plan.work import WEIGHTS
from swarm.sizes import show_size


def forecast(layout: Layout, costs: Costs, layouts: Layouts) -> Forecast:
    used: dict[int, DeviceForecast] = {}
    for part in layout:
        prompt, token = (seconds.sum(axis=0).tolist() for seconds in costs.device_seconds(part, layout))
        weights, memory = costs.phases(part)[..., WEIGHTS].sum(axis=0), costs.memory_bytes(part)
        forecasts = map(DeviceForecast, map(round, weights), map(round, memory), prompt, token)
        used |= zip(part.devices, forecasts, strict=True)
    devices = tuple(
        used.get(device) or DeviceForecast(reason=_reason(device, layout, costs, layouts))
        for device in range(len(costs.survey.devices))
    )
    times = costs.times(layout)
    return Forecast(float(PROMPT_TOKENS / times.prompt_seconds), float(1 / times.token_seconds), devices)


def _reason(device: int, layout: Layout, costs: Costs, layouts: Layouts) -> str:
    """Tries it in the stage that it is closest to."""
    memory_bytes, round_trips = costs.survey.devices[device].memory_bytes, costs.traffic.links[0, device]
    home = min(layout, key=lambda part: round_trips[list(part.devices)].max())
    round_trip = round_trips[list(home.devices)].max()
    if round_trip >= UNREACHABLE.round_trip_seconds:
        return "it cannot reach the other workers: check the firewall"
    joined = layouts.part(tuple(sorted((*home.devices, device))), home.layers)
    if not (larger := layouts.refit(tuple(joined if part is home else part for part in layout))):
        return f"no share fits in its {show_size(memory_bytes)}, of which a worker takes {show_size(RUNTIME_BYTES)}"
    choices = filter(None, [larger, layouts.led(joined.devices) if len(layout) == 1 else None])
    now, then = costs.times(layout), min(map(costs.times, choices), key=lambda times: times.job_seconds)
    saved, added = now.computing_seconds - then.computing_seconds, then.network_seconds - now.network_seconds
    if saved <= 0:
        shared = costs.survey.devices[device].machine in (costs.survey.devices[each].machine for each in home.devices)
        cause = "the plan uses its machine already" if shared else "it is too slow or too small beside the others"
        return f"it would save no time: {cause}"
    if added > saved:
        return (
            f"it would save {1000 * saved:.1f} ms of computing a token and add {1000 * added:.1f} ms on the network "
            f"(round trip {1000 * round_trip:.2f} ms)"
        )
    if (longer := then.prompt_seconds / now.prompt_seconds - 1) > 0:
        return f"it would make a prompt take {math.ceil(100 * longer)}% longer"
    return f"it would gain {1 - then.job_seconds / now.job_seconds:.0%}, too little to count on"
