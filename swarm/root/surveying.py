"""Has the workers time their kernels and their links."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from swarm.plan.memory import RUNTIME_BYTES
from swarm.plan.plan import Device
from swarm.plan.survey import ASSUMED_SPEED, ROOT, LinkSpeed, Speed, Survey
from swarm.plan.twins import laggards, steadied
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
        self._known: dict[int, dict[str, Speed]] = {}  # by device and format
        self._fresh: dict[int, tuple[str, ...]] = {}  # the formats that were timed just now
        self._together: dict[str, Speed] = {}

    def survey(self, mix: Mapping[str, float], afresh: bool = False) -> Survey:
        """`mix` gives each format's part of the weights, the largest first. `afresh` ignores what workers remember."""
        machines = defaultdict[str, list[int]](list)
        for index, device in enumerate(self._devices):
            if device.memory_bytes > RUNTIME_BYTES:
                machines[device.machine].append(index)
        at_once(self._links, lambda members: self._time_each(members, mix, afresh), list(machines.values()))
        links: dict[tuple[int, int], LinkSpeed] = {}
        ends = [ROOT, *sorted(range(len(self._devices)), key=lambda index: self._devices[index].address)]
        for pairs in rounds(ends):
            links |= zip(pairs, at_once(self._links, self._time_link, pairs), strict=True)
        doubtful = laggards(self._devices, self._speeds(mix)) & self._fresh.keys()

        def conclude(members: list[int]) -> None:
            for index in doubtful.intersection(members):  # something may have disturbed it, and it keeps the better
                self._known[index] |= self._ask(index, self._fresh[index], seconds=TIMING_SECONDS)
            if len(members) > 1:
                self._time_together(members, mix)

        at_once(self._links, conclude, list(machines.values()))
        return Survey(tuple(self._devices), steadied(self._devices, self._speeds(mix)), links, self._together)

    def _time_each(self, members: list[int], mix: Mapping[str, float], afresh: bool) -> None:
        """The workers of one machine, one at a time."""
        for index in members:
            name, known = self._devices[index].name, self._ask(index, tuple(mix))
            if self._are_idle(members) and (missing := tuple(each for each in mix if afresh or each not in known)):
                self._note(f"Timing {name} on {', '.join(missing)}")
                known |= self._ask(index, missing, seconds=TIMING_SECONDS, afresh=afresh)
                self._fresh[index] = missing
            if not known:
                main = next(iter(mix))
                self._note(f"{name} was never timed on {main} and its machine is busy, so its speed is a guess")
            self._known[index] = known

    def _time_together(self, members: list[int], mix: Mapping[str, float]) -> None:
        """This shows how far they compete for cores and memory."""
        devices, (main, *_) = [self._devices[index] for index in members], mix
        company = " ".join(sorted(device.setup for device in devices))
        crowded = [self._ask(index, (main,), company) for index in members]
        if self._are_idle(members) and not all(crowded):
            crowded = at_once(self._links, lambda index: self._ask(index, (main,), company, TIMING_SECONDS), members)
        if all(crowded):
            whole, kept = _sum(self._speeds(mix, members)), _sum([each[main] for each in crowded])
            parts = _sum([self._known[index].get(main, ASSUMED_SPEED) for index in members])
            self._together[devices[0].machine] = Speed(
                whole.read_bytes_per_second * kept.read_bytes_per_second / parts.read_bytes_per_second,
                whole.macs_per_second * kept.macs_per_second / parts.macs_per_second,
            )

    def _are_idle(self, members: list[int]) -> bool:
        return not any(self._devices[index].busy for index in members)

    def _speeds(self, mix: Mapping[str, float], members: Sequence[int] = ()) -> list[Speed]:
        """By default, of all devices."""
        known = map(self._known.get, members or range(len(self._devices)))
        return [_blend(each, mix) if each else ASSUMED_SPEED for each in known]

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
