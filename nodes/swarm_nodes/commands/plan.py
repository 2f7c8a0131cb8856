"""swarm-root plan"""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from swarm.errors import InputError
from swarm.sizes import show_size
from swarm_nodes import terminal
from swarm_nodes.options import Json, Model, ModelOptions
from swarm_nodes.report import describe_share
from swarm_nodes.table import show_table

if TYPE_CHECKING:
    from swarm.plan.plan import Forecast, Plan
    from swarm.root.team import Seat


def plan(
    model: Model,
    *,
    devices: Annotated[
        Path | None, Option(metavar="FILE", help="Plan for the devices in this TOML file, in place of real ones.")
    ] = None,
    as_json: Json = False,
    options: ModelOptions,
) -> None:
    """Show how a model would be shared out, and why. Loads nothing, and downloads no weights."""
    from swarm.checkpoints.open import open_outline
    from swarm.options import Options
    from swarm.plan.devices_file import read_devices
    from swarm.root.crew import Crew
    from swarm.root.planning import Planning

    settings = Options(**options.keywords())
    if devices:
        for name in "workers", "local", "threads", "memory", "device", "ray":
            if getattr(options, name) is not None:
                raise InputError(f"--devices replaces real workers: leave out --{name}")
        survey = read_devices(devices)
        chosen = Planning(open_outline(model), settings).imagined(survey)
    else:
        with ExitStack() as cleanup:
            crew = Crew(settings, terminal.say, cleanup, busy_too=True)
            planning = Planning(open_outline(model), settings)
            crew.call()
            lent = _unpaused(crew.wait().seats)
            links, described = [seat.link for seat in lent], [seat.welcome.device for seat in lent]
            chosen = planning.to_show(links, described, terminal.say)
    assert chosen.forecast
    if as_json:
        terminal.write_json(_figures(chosen, chosen.forecast))
    else:
        _show(chosen, chosen.forecast, f"the figures in {devices}" if devices else "measured speeds")


def _unpaused(seats: Sequence["Seat"]) -> list["Seat"]:
    for seat in seats:
        if seat.welcome.paused:
            terminal.say(f"Leaving out {seat.link.name}, which is paused: run `swarm-worker resume` there")
    return [seat for seat in seats if not seat.welcome.paused]


def _figures(plan: "Plan", forecast: "Forecast") -> dict[str, Any]:
    devices: list[dict[str, Any]] = [
        {
            "name": device.name,
            "address": device.address,
            "weight_bytes": expected.weight_bytes,
            "predicted_memory_bytes": expected.memory_bytes,
            "available_memory_bytes": device.memory_bytes,
            "predicted_prefill_ms_per_token": 1000 * expected.prefill_seconds,
            "predicted_decode_ms_per_token": 1000 * expected.decode_seconds,
            "left_out_because": expected.reason or None,
            "share": None,
        }
        for device, expected in zip(plan.devices, forecast.devices, strict=True)
    ]
    for share in plan.shares:
        devices[share.device]["share"] = {
            "first_layer": share.first_layer,
            "layers": len(share.layers),
            "heads": len(share.layers[0].heads),
            "columns": len(share.layers[0].columns),
            "vocabulary_rows": len(share.vocabulary),
        }
    return {
        "context": plan.context,
        "devices": devices,
        "predicted_prefill_tokens_per_second": forecast.prefill_tokens_per_second,
        "predicted_decode_tokens_per_second": forecast.decode_tokens_per_second,
    }


def _show(plan: "Plan", forecast: "Forecast", basis: str) -> None:
    rows = []
    for share in plan.shares:
        device, expected = plan.devices[share.device], forecast.devices[share.device]
        sizes = map(show_size, (expected.weight_bytes, expected.memory_bytes, device.memory_bytes))
        rows.append((device.name, *describe_share(share), *sizes, f"{1000 * expected.decode_seconds:.1f}"))
    headings = "device", "layers", "heads", "columns", "vocabulary", "weights", "memory", "of", "ms/token"
    show_table(headings, rows, terminal.write)
    if len(plan.replicas) > 1:
        for number, replica in enumerate(plan.replicas, 1):
            names = (plan.devices[share.device].name for stage in replica.stages for share in stage.shares)
            terminal.write(f"Replica {number}: {', '.join(names)}.\n")
        basis += ", for all replicas together"
    for device, expected in zip(plan.devices, forecast.devices, strict=True):
        if expected.reason:
            terminal.write(f"{device.name} is left out: {expected.reason}.\n")
    terminal.write(
        f"Context: {plan.context} tokens.\nPredicted from {basis}: prompt {forecast.prefill_tokens_per_second:.1f} "
        f"tokens/s, decoding {forecast.decode_tokens_per_second:.1f} tokens/s.\n"
    )
