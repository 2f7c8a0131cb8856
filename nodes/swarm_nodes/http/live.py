"""GET /live: the state of every model and device, as the page draws it. It asks no worker, so it answers at once."""

from dataclasses import replace
from time import monotonic
from typing import Any

from fastapi import APIRouter
from fastapi.responses import JSONResponse

from swarm.plan.plan import Plan, Stage
from swarm.root.status import DeviceStatus, Status
from swarm_nodes.http.models import Models
from swarm_nodes.http.served import Served


def router(models: Models) -> APIRouter:
    routes = APIRouter()

    @routes.get("/live")
    async def live() -> JSONResponse:
        return JSONResponse({"seconds": monotonic(), "models": [_model(served) for served in models]})

    return routes


def _model(served: Served) -> dict[str, Any]:
    plan, tally = served.plan, served.tally
    status = served.llm.status() if served.llm else Status("closed", served.error or "", _planned(plan))
    pushes = {device.address: progress for device, progress in served.pushes.items()}
    memory = {device.address: device.memory_bytes for device in plan.devices} if plan else {}
    return {
        "name": served.name,
        "state": status.state if served.llm else served.state,
        "reason": status.reason,
        "note": served.notes[-1] if served.notes else "",
        "context": served.context,
        "requests": tally.active,
        "generated_tokens": tally.new_tokens,
        "last_tokens_per_second": tally.last_answer.decode_tokens_per_second if tally.last_answer else None,
        "devices": [
            {name: value for name, value in vars(device).items() if name != "share"}
            | {"usable_bytes": memory.get(device.address, 0), "push_bytes": pushes.get(device.address)}
            for device in status.devices
        ],
        "replicas": [[_stage(plan, stage) for stage in replica.stages] for replica in plan.replicas] if plan else [],
    }


def _planned(plan: Plan | None) -> tuple[DeviceStatus, ...]:
    """The devices of a plan that is still being loaded."""
    if not plan:
        return ()
    used, devices = {share.device for share in plan.shares}, []
    for index, device in enumerate(plan.devices):
        status = DeviceStatus(device.name, device.address, "joining" if index in used else "left out")
        if plan.forecast:
            expected = plan.forecast.devices[index]
            status = replace(status, reason=expected.reason, weight_bytes=expected.weight_bytes)
        devices.append(status)
    return tuple(devices)


def _stage(plan: Plan, stage: Stage) -> list[dict[str, Any]]:
    return [
        {
            "address": plan.devices[share.device].address,
            "first_layer": share.first_layer,
            "heads": [len(layer.heads) for layer in share.layers],
            "columns": [len(layer.columns) for layer in share.layers],
            "vocabulary": len(share.vocabulary),
        }
        for share in stage.shares
    ]
