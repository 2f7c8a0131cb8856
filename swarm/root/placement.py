"""Gives each worker its share of a plan, sending only the units that it lacks."""

import secrets
from collections.abc import Sequence

from swarm import machine
from swarm.checkpoints.checkpoint import Checkpoint
from swarm.plan.footprint import weight_bytes
from swarm.plan.memory import RUNTIME_BYTES
from swarm.plan.plan import Plan, Share, Stage
from swarm.plan.units import Unit, unit_bytes, units
from swarm.root.observer import Observer
from swarm.root.packing import Packer
from swarm.root.pipeline import Pipeline, Tally
from swarm.root.team import Team
from swarm.root.threads import at_once
from swarm.wire.address import Address
from swarm.wire.codec import encode
from swarm.wire.link import settle
from swarm.wire.messages import WEIGHTS_FRAME_BYTES, Connect, Load, Loaded, Missing, Peer, Ready, Stock, Weights

_MOST_PACKERS = 4  # threads for one worker; a single one quantizes more slowly than a gigabit link carries


class Placement:
    """One plan on one team."""

    def __init__(
        self, team: Team, plan: Plan, checkpoint: Checkpoint, packer: Packer, observer: Observer, tally: Tally
    ) -> None:
        self.team, self.plan, self._checkpoint, self._packer = team, plan, checkpoint, packer
        self.weight_bytes = {each.device: weight_bytes(checkpoint.model, each, packer.formats) for each in plan.shares}
        self._observer, self._tally, self._epoch = observer, tally, secrets.randbits(63)
        self._unloaded = {share: stage for stage in plan.stages for share in stage.shares}
        team.arrange(plan, self.weight_bytes)

    def prepare(self, profile: bool) -> None:
        """Does what it can while another plan runs: idle workers load their share, and busy ones put it on disk."""

        def prepare(share: Share) -> None:
            device = self.plan.devices[share.device]
            if not device.busy and self.weight_bytes[share.device] + RUNTIME_BYTES < device.memory_bytes:
                self._load(share, profile)
            else:
                mine = list(units(self._checkpoint.model, share))
                sizes = tuple(unit_bytes(unit, self._packer.formats) for unit in mine)
                self._push(share, Stock(self._packer.title, tuple(map(self._packer.key, mine)), sizes), mine)

        at_once(self.team.links, prepare, list(self._unloaded))

    def start(self, profile: bool) -> list[Pipeline]:
        """One for each replica."""
        links = self.team.links
        used = [links[share.device] for share in self.plan.shares]
        at_once(used, lambda share: self._load(share, profile), list(self._unloaded))
        for link in used:
            link.post(encode(Connect()))
        settle(used, used)
        for link in used:
            link.take(Ready)
        return [
            Pipeline(
                [[links[share.device] for share in stage.shares] for stage in replica.stages],
                self._checkpoint,
                self._epoch,
                self._tally,
            )
            for replica in self.plan.replicas
        ]

    def _load(self, share: Share, profile: bool) -> None:
        model, packer, stage = self._checkpoint.model, self._packer, self._unloaded.pop(share)
        mine, peers, rank = list(units(model, share)), self._peers(stage), stage.shares.index(share)
        keys, dial, capacity = tuple(map(packer.key, mine)), _ranks_to_dial(peers, rank), self.plan.capacity
        headless = tuple(rank for rank, each in enumerate(stage.shares) if not each.has_heads)
        work = model, share, packer.formats, packer.vectors(share), keys, capacity
        self._push(share, Load(self._epoch, *work, rank, peers, dial, profile, packer.title, headless), mine)

    def _peers(self, stage: Stage) -> tuple[Peer, ...]:
        ends = ((self.team.links[share.device], self.plan.devices[share.device]) for share in stage.shares)
        return tuple(Peer(link.name, device.address, device.routes) for link, device in ends)

    def _push(self, share: Share, order: Load | Stock, mine: Sequence[Unit]) -> None:
        link, packer = self.team.links[share.device], self._packer
        link.send(order)
        missing = [mine[index] for index in link.receive(Missing).units]
        sent, total = 0, sum(unit_bytes(unit, packer.formats) for unit in missing)
        for data in packer.pack_ahead(missing, min(_MOST_PACKERS, -(-machine.cores() // len(self.weight_bytes)))):
            for start in range(0, len(data), WEIGHTS_FRAME_BYTES):
                link.send(Weights(data[start : start + WEIGHTS_FRAME_BYTES]))
            sent += len(data)
            self._tally.pushed_bytes += len(data)
            self._observer.pushed(self.plan.devices[share.device], sent, total)
        link.receive(Loaded)


def _ranks_to_dial(peers: Sequence[Peer], rank: int) -> tuple[int, ...]:
    """Of each pair, the later one dials. Workers on loopback count as last, since no other machine can reach them."""
    order = sorted(range(len(peers)), key=lambda each: Address.parse(peers[each].address).is_loopback)
    return tuple(order[: order.index(rank)])
