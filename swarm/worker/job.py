"""One plan's work on a worker: its weights, its program, its peers and then its steps."""

from contextlib import ExitStack, closing
from typing import NamedTuple

from swarm.model.forward import ForwardPass
from swarm.wire.link import Link
from swarm.wire.mesh import Mesh
from swarm.wire.messages import Connect, Hello, Load, Loaded, Missing, Ready
from swarm.wire.tls import Tls
from swarm.worker.activity import Activity
from swarm.worker.peers import Arrivals, connect_peers
from swarm.worker.profile import Profile
from swarm.worker.reporting import reporting_to
from swarm.worker.stepper import Stepper
from swarm.worker.store import UnitStore
from swarm.worker.weights import ShareWeights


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
            ops = backend.record(load.model.width, load.capacity, load.rank, len(load.peers))
            forward = ForwardPass(ops, load.model, weights.matrices, load.vectors, load.capacity.context, load.headless)
            program = ops.finish(forward(load.share))
            activity.phase = "connecting"
            root.send(Loaded())
            root.receive(Connect)
            peers = connect_peers(load, root, tls, self.arrivals, links)
            activity.mesh, activity.phase = Mesh(load.rank, peers, root, spin_seconds), "idle"
            root.send(Ready())
            Stepper(load, program, activity).serve(root)
