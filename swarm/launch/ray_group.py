"""Workers on a Ray cluster: a placement group, with one actor at a time in each of its bundles."""

import os
import secrets
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple

from swarm.devices import CPU
from swarm.errors import InputError, WorkerError
from swarm.options import Options

try:
    os.environ.setdefault("RAY_DISABLE_FAILURE_SIGNAL_HANDLER", "1")  # it takes SIGTERM for a crash, and aborts
    import ray
except ModuleNotFoundError:
    raise InputError("Ray is not installed: install swarm with its extra `ray`, here and on every node") from None
from ray._private.state import available_resources_per_node, total_resources_per_node
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from swarm.launch.ray_actor import SwarmWorker
from swarm.launch.ray_bundles import Demand, Resources, show
from swarm.launch.ray_session import connect, gist, session
from swarm.launch.started import START_SECONDS
from swarm.wire.address import Address
from swarm.worker.settings import WorkerSettings

RESERVE_SECONDS = 60  # for other jobs to make room
_RESTART_SECONDS = 5
_RELEASE_SECONDS = 5
_RAY_BYTES = 100_000_000  # what Ray itself takes in an actor's process
_ACTOR = ray.remote(SwarmWorker)


def reserve(options: Options, key: bytes, note: Callable[[str], None], cleanup: ExitStack) -> list["Slot"]:
    """Ray frees them too if the program dies."""
    assert options.ray
    connect(options.ray)
    name = _claim_name()
    nodes = list(total_resources_per_node().values())
    demand = Demand.of(options, nodes)
    if not (bundles := demand.bundles(list(available_resources_per_node().values()))):
        if not (bundles := demand.bundles(nodes)):
            whole = f"it has {show(ray.cluster_resources())} on {len(nodes)} node{'s' * (len(nodes) > 1)}"
            raise InputError(f"the Ray cluster is too small for {demand}: {whole}, so add nodes or ask for less")
        note(f"Waiting up to {RESERVE_SECONDS} s for other jobs on the Ray cluster to make room")
    # A CPU worker gains from a node's memory bandwidth to itself. A card brings its own, and gains from near peers.
    group = ray.util.placement_group([dict(each) for each in bundles], "SPREAD" if demand.cpus else "PACK", name)
    cleanup.callback(_release, group, session())
    if not ray.wait([group.ready()], timeout=RESERVE_SECONDS)[0]:
        free = f"it has {show({'CPU': 0} | ray.available_resources())} free"
        raise WorkerError(f"the Ray cluster is too busy for {demand}: {free}, so try later or ask for less")
    return [Slot(group, index, bundle, demand, key) for index, bundle in enumerate(bundles)]


def _claim_name() -> str:
    """Ray keeps a dead actor's groups until its job ends. So one that was started again frees those it had before."""
    context = ray.get_runtime_context()
    owner, process = f"swarm-{context.get_actor_id() or context.get_job_id()}-", context.get_worker_id()
    if context.get_actor_id() and context.was_current_actor_reconstructed:
        for each in ray.util.placement_group_table().values():
            if each["state"] != "REMOVED" and each["name"].startswith(owner) and process not in each["name"]:
                _release(ray.util.get_placement_group(each["name"]), session())
    return f"{owner}{process}-{secrets.token_hex(4)}"


def _release(group: Any, opened: object) -> None:
    """Waits until it shows, since the next swarm is sized by what is free."""
    if session() == opened:
        ray.util.remove_placement_group(group)
        deadline = time.monotonic() + _RELEASE_SECONDS
        while any(group.id.hex() in kind for kind in ray.cluster_resources()) and time.monotonic() < deadline:
            time.sleep(0.05)


class Slot:
    """One worker's bundle. If its node is lost, Ray moves it to the first that has room."""

    def __init__(self, group: Any, index: int, bundle: Resources, demand: Demand, key: bytes) -> None:
        self.name, self._group, self._index, self._bundle, self._key = f"ray-{index + 1}", group, index, bundle, key
        device, memory = "cuda:0" if "GPU" in bundle else CPU, demand.memory_bytes  # an actor sees only its own card
        if memory and device == CPU:
            memory = max(1, memory - _RAY_BYTES)
        self._settings = asdict(WorkerSettings(self.name, demand.threads, memory, device))
        self._session, self._was_up = session(), False

    def start(self) -> "RayWorker":
        if session() != self._session:
            raise WorkerError(f"worker {self.name} ended with this program's Ray session")
        sizes = {"num_cpus": self._bundle["CPU"], "num_gpus": self._bundle.get("GPU", 0)}
        place = PlacementGroupSchedulingStrategy(self._group, self._index)
        actor = _ACTOR.options(**sizes, scheduling_strategy=place).remote()
        return RayWorker(partial(self._listen, actor), partial(self._kill, actor))

    def _listen(self, actor: Any) -> Address:
        """Answers wait for the first restart, so it gets little time. Later ones are tried in the background."""
        seconds, self._was_up = _RESTART_SECONDS if self._was_up else START_SECONDS, False
        try:
            ray.get(actor.__ray_ready__.remote(), timeout=seconds)
            call = actor.listen.remote(self._settings, int(self._bundle["CPU"]), self._key)
            address: Address = ray.get(call, timeout=START_SECONDS)
        except ray.exceptions.GetTimeoutError:
            raise WorkerError(f"Ray has no node yet for worker {self.name}, which needs {show(self._bundle)}") from None
        except ray.exceptions.RayError as error:
            lacks_code = any(kind in str(error) for kind in ("ModuleNotFoundError", "ImportError"))
            remedy = "install the same swarm on every node" if lacks_code else "see Ray's logs there"
            raise WorkerError(f"worker {self.name} cannot start on {self._node()} ({gist(error)}): {remedy}") from None
        self._was_up = True
        return address

    def _kill(self, actor: Any) -> None:
        if session() == self._session:
            ray.kill(actor)

    def _node(self) -> str:
        if session() == self._session:
            node = ray.util.placement_group_table(self._group)["bundles_to_node_id"].get(self._index)
            for each in ray.nodes():
                if each["NodeID"] == node:
                    return f"Ray node {each['NodeManagerAddress']}"
        return "its Ray node"


class RayWorker(NamedTuple):
    address: Callable[[], Address]
    close: Callable[[], None]
