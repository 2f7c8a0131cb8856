"""One plan's work on a worker: its weights, its program, its peers and then its steps."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

from swarm.model.forward import ForwardPass
from swarm.wire.link import Link
from swarm.wire.mesh import Mesh
from swarm.wire.messages import Connect, Hello, Load, Loaded, Missing, Ready
from swarm.wire.routes import is_halved
from swarm.wire.tls import Tls
from swarm.worker.activity import Activity
from swarm.worker.halves import half_capacity
from swarm.worker.overlap import Overlap
from swarm.worker.peers import Arrivals, connect_peers
from swarm.worker.profile import Profile
from swarm.worker.reporting import reporting_to
from swarm.worker.stepper import Stepper
from swarm.worker.store import UnitStore
from swarm.worker.weights import ShareWeights
from swarm_kernels.backend import Backend, Program


class Session(NamedTuple):
    root: Link
    hello: Hello
    activity: Activity


class Job:
    def __init__(self, session: Session, load: Load) -> None:
        self.session, self.load, self.arrivals = session, load, Arrivals()

    def run(self, profile: Profile, tls: Tls, spin_seconds: float) -> None:
        """The peers' links close only after the root has heard of a failure. So no peer takes this worker for lost."""
        with ExitStack() as links, reporting_to(self.session.root):
            self._work(profile, tls, spin_seconds, links)

    def _work(self, profile: Profile, tls: Tls, spin_seconds: float, links: ExitStack) -> None:
        (root, _, activity), load = self.session, self.load
        activity.phase, activity.threads = "loading", profile.threads
        with closing(profile.hardware.backend(profile.threads)) as backend:
            weights = ShareWeights(load, backend, links.enter_context(closing(UnitStore(load.title))))
            missing = weights.read_cached(profile.threads)
            root.send(Missing(missing))
            weights.receive(root, missing)
            activity.phase = "compiling"
            first, *second = _record(load, backend, weights)
            activity.phase = "connecting"
            root.send(Loaded())
            root.receive(Connect)
            peers = connect_peers(load, root, tls, self.arrivals, links)
            activity.mesh, activity.phase = Mesh(load.rank, peers, root, spin_seconds), "idle"
            root.send(Ready())
            program = Overlap(first, second[0], load.capacity.window, activity.mesh) if second else first
            Stepper(load, program, activity).serve(root)


def _record(load: Load, backend: Backend[Any, Any], weights: ShareWeights) -> Iterator[Program]:
    """Two programs, if large steps are to overlap their all-reduces."""
    overlaps = is_halved(len(load.peers), load.capacity.rows)
    capacity = half_capacity(load.capacity) if overlaps else load.capacity
    ops = backend.record(load.model.width, capacity, load.rank, len(load.peers))
    forward = ForwardPass(ops, load.model, weights.matrices, load.vectors, capacity.context, load.headless)
    yield ops.finish(forward(load.share))
    if overlaps:
        ops.begin_again()
        yield ops.finish(forward(load.share))
