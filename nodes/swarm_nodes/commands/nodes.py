"""swarm-root nodes"""

from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from swarm.sizes import show_size
from swarm_nodes import terminal
from swarm_nodes.options import Device, Json, Local, Memory, Threads, Workers
from swarm_nodes.table import show_table

if TYPE_CHECKING:
    from swarm.plan.survey import Survey


def nodes(
    *,
    workers: Workers = None,
    local: Local = None,
    threads: Threads = None,
    memory: Memory = None,
    device: Device = None,
    measure: Annotated[
        bool, Option("--measure", help="Have idle workers forget their speeds, and time them anew.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List the devices, with their speeds on 4-bit weights, their memory and their links."""
    from swarm.options import Options
    from swarm.root.crew import Crew
    from swarm.root.surveying import Surveyor

    with ExitStack() as cleanup:
        crew = Crew(Options(workers, local, threads, memory, device), terminal.say, cleanup, busy_too=True)
        crew.call()
        team = crew.wait()
        survey = Surveyor(team.links, team.devices, terminal.say).survey({"q4_0": 1.0}, afresh=measure)
    devices = [_figures(survey, index, seat.welcome.paused) for index, seat in enumerate(team.seats)]
    unusable = [
        {"name": each.name, "address": each.address, "state": each.standing.absence, "reason": each.standing.reason}
        for each in crew.members
        if each.standing.absence
    ]
    if as_json:
        terminal.write_json({"devices": devices, "unusable": unusable})
        return
    headings = "device", "address", "threads", "GB/s", "GMAC/s", "memory", "disk"
    show_table(headings, map(_device_row, devices), terminal.write)
    terminal.write("\n")
    links = [_link_row(each, link) for each in devices for link in each["links"]]
    show_table(("link", "round trip, ms", "Mbit/s"), links, terminal.write)
    if unusable:
        terminal.write("\n")
        rows = ([str(each[key]) for key in ("name", "address", "reason")] for each in unusable)
        show_table(("unusable device", "address", "why"), rows, terminal.write)


def _figures(survey: "Survey", index: int, paused: bool) -> dict[str, Any]:
    from swarm.plan.survey import ASSUMED_SPEED, ROOT, UNREACHABLE

    device, speed = survey.devices[index], survey.speeds[index]
    links = [
        {
            "to": "root" if other == ROOT else survey.devices[other].name,
            "round_trip_seconds": None if link == UNREACHABLE else link.round_trip_seconds,
            "bytes_per_second": None if link == UNREACHABLE else link.bytes_per_second,
        }
        for other in range(ROOT, index)
        if (link := survey.links.get((other, index)) or survey.links.get((index, other)))
    ]
    return {
        "name": device.name,
        "address": device.address,
        "weight_bytes": 0,
        "busy": device.busy,
        "paused": paused,
        "threads": device.threads,
        **{name: None if speed is ASSUMED_SPEED else value for name, value in vars(speed).items()},
        "available_memory_bytes": device.memory_bytes,
        "free_disk_bytes": device.free_disk_bytes,
        "links": links,
    }


def _device_row(device: dict[str, Any]) -> list[str]:
    speeds = (device[key] for key in ("read_bytes_per_second", "macs_per_second"))
    return [
        device["name"] + " (busy)" * device["busy"] + " (paused)" * device["paused"],
        device["address"],
        str(device["threads"]),
        *("untimed" if speed is None else f"{speed / 1e9:.1f}" for speed in speeds),
        show_size(device["available_memory_bytes"]),
        show_size(device["free_disk_bytes"]),
    ]


def _link_row(device: dict[str, Any], link: dict[str, Any]) -> list[str]:
    name, seconds, rate = f"{link['to']} - {device['name']}", link["round_trip_seconds"], link["bytes_per_second"]
    return [name, "unreachable", ""] if seconds is None else [name, f"{1000 * seconds:.2f}", f"{8 * rate / 1e6:.0f}"]
