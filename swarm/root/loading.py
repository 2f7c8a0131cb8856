"""Gives each worker its share of a plan, sending only the units that it lacks."""

from collections.abc import Sequence

from swarm.model.description import Model
from swarm.plan.plan import Plan, Stage
from swarm.plan.units import unit_bytes, units
from swarm.root.observer import Observer
from swarm.root.packing import Packer
from swarm.root.threads import at_once
from swarm.wire.address import Address
from swarm.wire.codec import encode
from swarm.wire.link import Link, settle
from swarm.wire.messages import WEIGHTS_FRAME_BYTES, Connect, Load, Loaded, Missing, Peer, Ready, Weights
from swarm.worker import machine

_MOST_PACKERS = 4  # threads for one worker; a single one quantizes more slowly than a gigabit link carries


def load_workers(
    plan: Plan, model: Model, packer: Packer, links: Sequence[Link], epoch: int, profile: bool, observer: Observer
) -> int:
    """Returns the bytes pushed."""

    def peer(device: int) -> Peer:
        return Peer(links[device].name, plan.devices[device].address, plan.devices[device].routes)

    def load(stage: Stage, rank: int) -> int:
        share = stage.shares[rank]
        peers = tuple(peer(each.device) for each in stage.shares)
        link, mine = links[share.device], list(units(model, share))
        keys, dial = tuple(map(packer.key, mine)), _ranks_to_dial(peers, rank)
        formats, vectors, title = packer.formats, packer.vectors(share), packer.title
        link.send(Load(epoch, model, share, formats, vectors, keys, plan.capacity, rank, peers, dial, profile, title))
        missing = [mine[index] for index in link.receive(Missing).units]
        sent, total = 0, sum(unit_bytes(unit, packer.formats) for unit in missing)
        for data in packer.pack_ahead(missing, min(_MOST_PACKERS, -(-machine.cores() // len(seats)))):
            for start in range(0, len(data), WEIGHTS_FRAME_BYTES):
                link.send(Weights(data[start : start + WEIGHTS_FRAME_BYTES]))
            sent += len(data)
            observer.pushed(plan.devices[share.device], sent, total)
        link.receive(Loaded)
        return sent

    seats = [
        (stage, rank) for replica in plan.replicas for stage in replica.stages for rank in range(len(stage.shares))
    ]
    used = [links[share.device] for share in plan.shares]
    pushed = sum(at_once(used, lambda seat: load(*seat), seats))
    for link in used:
        link.post(encode(Connect()))
    settle(used, used)
    for link in used:
        link.take(Ready)
    return pushed


def _ranks_to_dial(peers: Sequence[Peer], rank: int) -> tuple[int, ...]:
    """Of each pair, the later one dials. Workers on loopback count as last, since no other machine can reach them."""
    order = sorted(range(len(peers)), key=lambda each: Address.parse(peers[each].address).is_loopback)
    return tuple(order[: order.index(rank)])
