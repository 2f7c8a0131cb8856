"""Has the workers time their kernels and their links."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from swarm.plan.memory import RUNTIME_BYTES
from swarm.plan.plan import Device
from swarm.plan.survey import ASSUMED_SPEED, ROOT, LinkSpeed, Speed, Survey
from swarm.root.threads import at_once
from swarm.wire.address import Address
from swarm.wire.link import Link
from swarm.wire.messages import AskLink, AskSpeeds, LinkReport, Peer, Speeds
from swarm.wire.probe import time_link

TIMING_SECONDS = 0.8  # for each format; an eighth of it is the usual period of a cgroup's quota
_ALL_PAIRS_ENDS = 8


class Surveyor:
    def __init__(self, links: Sequence[Link], devices: Sequence[Device], note: Callable[[str], None]) -> None:
        self._links, self._devices, self._note = links, list(devices), note
        self._speeds = [ASSUMED_SPEED] * len(devices)
        self._together: dict[str, Speed] = {}

    def survey(self, mix: Mapping[str, float], afresh: bool = False) -> Survey:
        """`mix` gives each format's part of the weights, the largest first. `afresh` ignores what workers remember."""
        machines = defaultdict[str, list[int]](list)
        for index, device in enumerate(self._devices):
            if device.memory_bytes > RUNTIME_BYTES:
                machines[device.machine].append(index)
        at_once(self._links, lambda members: self._time_machine(members, mix, afresh), list(machines.values()))
        links: dict[tuple[int, int], LinkSpeed] = {}
        ends = [ROOT, *sorted(range(len(self._devices)), key=lambda index: self._devices[index].address)]
        for pairs in rounds(ends):
            links |= zip(pairs, at_once(self._links, self._time_link, pairs), strict=True)
        return Survey(tuple(self._devices), tuple(self._speeds), links, self._together).steadied()

    def _time_machine(self, members: list[int], mix: Mapping[str, float], afresh: bool) -> None:
        """One worker at a time and then all at once, which shows how far they compete for cores and memory."""
        devices, (main, *_) = [self._devices[index] for index in members], mix
        idle, alone = not any(device.busy for device in devices), []
        for index, device in zip(members, devices, strict=True):
            known = self._ask(index, tuple(mix))
            if idle and (missing := tuple(format for format in mix if afresh or format not in known)):
                self._note(f"Timing {device.name} on {', '.join(missing)}")
                known |= self._ask(index, missing, seconds=TIMING_SECONDS, afresh=afresh)
            if known:
                self._speeds[index] = _blend(known, mix)
            else:
                self._note(f"{device.name} was never timed on {main} and its machine is busy, so its speed is a guess")
            alone.append(known.get(main, ASSUMED_SPEED))
        if len(members) == 1:
            return
        company = " ".join(sorted(device.setup for device in devices))
        crowded = [self._ask(index, (main,), company) for index in members]
        if idle and not all(crowded):
            crowded = at_once(self._links, lambda index: self._ask(index, (main,), company, TIMING_SECONDS), members)
        if all(crowded):
            whole, parts, kept = _sum([self._speeds[i] for i in members]), _sum(alone), _sum([c[main] for c in crowded])
            self._together[devices[0].machine] = Speed(
                whole.read_bytes_per_second * kept.read_bytes_per_second / parts.read_bytes_per_second,
                whole.macs_per_second * kept.macs_per_second / parts.macs_per_second,
            )

    def _ask(
        self, index: int, formats: tuple[str, ...], company: str = "", seconds: float = 0.0, afresh: bool = False
    ) -> dict[str, Speed]:
        self._links[index].send(AskSpeeds(formats, company, seconds, afresh))
        answer = self._links[index].receive(Speeds)
        self._devices[index] = replace(self._devices[index], threads=answer.threads)
        return answer.by_format

    def _time_link(self, pair: tuple[int, int]) -> LinkSpeed:
        gently = any(self._devices[end].busy for end in pair if end != ROOT)
        if pair[0] == ROOT:
            return time_link(self._links[pair[1]], gently)
        # No other machine can reach a worker on loopback, so that one dials.
        called, caller = sorted(pair, key=lambda end: Address.parse(self._devices[end].address).is_loopback)
        device = self._devices[called]
        self._links[caller].send(AskLink(Peer(device.name, device.address, device.routes), gently))
        return self._links[caller].receive(LinkReport).speed


def rounds(ends: Sequence[int]) -> Iterator[list[tuple[int, int]]]:
    """Pairs to time at once: all neighbours, all within each eight, and three for each end at each doubled distance."""
    far = [1 << bit | low for bit in range(3, len(ends).bit_length()) for low in (0, 3, 5)]
    if borders := range(_ALL_PAIRS_ENDS, len(ends), _ALL_PAIRS_ENDS):
        yield [(ends[one - 1], ends[one]) for one in borders]
    for mask in *range(1, _ALL_PAIRS_ENDS), *far:
        if pairs := [(ends[one], ends[one ^ mask]) for one in range(len(ends)) if one < one ^ mask < len(ends)]:
            yield pairs


def _sum(speeds: Sequence[Speed]) -> Speed:
    return Speed(sum(each.read_bytes_per_second for each in speeds), sum(each.macs_per_second for each in speeds))


def _blend(speeds: Mapping[str, Speed], mix: Mapping[str, float]) -> Speed:
    total = sum(mix[format] for format in speeds)
    return Speed(
        total / sum(mix[format] / speed.read_bytes_per_second for format, speed in speeds.items()),
        total / sum(mix[format] / speed.macs_per_second for format, speed in speeds.items()),
    )
