"""GET /metrics, for Prometheus. Every figure is read at the scrape, from what the server counts anyway."""

from collections.abc import Iterator

from fastapi import APIRouter, Response
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from swarm_nodes.http.models import Models
from swarm_nodes.http.served import Served

Samples = Iterator[tuple[str, dict[str, str], float]]  # a metric's name, its labels and its value

HELP = {  # a name that ends in _total is a counter's
    "model_state": "1, for the state that the model is in",
    "context_tokens": "The context of the plan in force",
    "requests_total": "Finished requests",
    "requests_active": "Requests that wait or run",
    "requests_queued": "Requests that wait for room in the KV cache",
    "requests_turned_away_total": "Requests refused with 429",
    "prompt_tokens_total": "Tokens of answered prompts",
    "cached_tokens_total": "Those of them that were found in the KV cache",
    "generated_tokens_total": "Tokens generated",
    "prefill_seconds_total": "Time to the first token, summed over answers",
    "decode_seconds_total": "Time from the first token to the last, summed over answers",
    "recoveries_total": "Moves to another plan",
    "device_state": "1, for the state that the device is in",
    "device_weight_bytes": "The device's share of the weights",
    "device_memory_bytes": "The worker's memory",
    "device_computing_seconds_total": "Time spent computing",
    "device_waiting_seconds_total": "Time spent waiting for other devices",
    "device_round_trip_seconds": "The round trip of the last heartbeat",
    "device_push_sent_bytes": "Weights sent to the device in the latest load",
    "device_push_bytes": "Weights to send to the device in the latest load",
}


def router(models: Models) -> APIRouter:
    routes = APIRouter()

    @routes.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(_Collector(models)), media_type="text/plain; version=0.0.4")

    return routes


class _Collector:
    def __init__(self, models: Models) -> None:
        self._models = models

    def collect(self) -> list[Metric]:
        families: dict[str, Metric] = {
            name: (CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily)(f"swarm_{name}", text)
            for name, text in HELP.items()
        }
        families["requests_turned_away_total"].add_sample(
            "swarm_requests_turned_away_total", {}, self._models.turned_away
        )
        for served in self._models:
            for name, labels, value in _samples(served):
                families[name].add_sample(f"swarm_{name}", {"model": served.name} | labels, value)
        return list(families.values())


def _samples(served: Served) -> Samples:
    tally, status = served.tally, served.llm.status() if served.llm else None
    yield "model_state", {"state": status.state if status else served.state}, 1
    for outcome in "answered", "failed", "dropped":
        yield "requests_total", {"outcome": outcome}, tally.requests[outcome]
    yield "requests_active", {}, tally.active
    yield "prompt_tokens_total", {}, tally.prompt_tokens
    yield "cached_tokens_total", {}, tally.cached_tokens
    yield "generated_tokens_total", {}, tally.new_tokens
    yield "prefill_seconds_total", {}, tally.prefill_seconds
    yield "decode_seconds_total", {}, tally.decode_seconds
    if plan := served.plan:
        yield "context_tokens", {}, plan.context
    for target, (sent, total) in served.pushes.items():
        labels = {"device": target.name, "address": target.address}
        yield "device_push_sent_bytes", labels, sent
        yield "device_push_bytes", labels, total
    if not status:
        return
    yield "requests_queued", {}, status.queued_requests
    yield "recoveries_total", {}, status.recoveries
    for device in status.devices:
        labels = {"device": device.name, "address": device.address}
        yield "device_state", labels | {"state": device.state}, 1
        yield "device_weight_bytes", labels, device.weight_bytes
        yield "device_memory_bytes", labels, device.memory_bytes
        yield "device_computing_seconds_total", labels, device.computing_seconds
        yield "device_waiting_seconds_total", labels, device.waiting_seconds
        yield "device_round_trip_seconds", labels, device.round_trip_seconds
