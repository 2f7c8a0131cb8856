"""Looks out for devices that are new or absent."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from time import monotonic

from swarm.root.discovery import Search, search_networks
from swarm.root.members import Discovered, Launched, Member, absence_for
from swarm.root.sightings import note_sightings
from swarm.root.threads import in_background

SEARCH_EVERY_SECONDS = 15.0
_FRESH_SECONDS = 5  # for so long, a search's findings are trusted


class Scout:
    def __init__(self, members: list[Member], probe: Callable[[Member], None], key: bytes | None) -> None:
        """With a key it searches the networks, and adds to `members`. `probe` raises unless the member can serve."""
        self._members, self._probe, self._key = members, probe, key
        self._probes: dict[Member, Future[None]] = {}
        self._start_search()

    def finish_first_search(self, note: Callable[[str], None]) -> None:
        if monotonic() - self._searched_at > _FRESH_SECONDS:
            self._start_search()
        if self._search:
            note_sightings((search := self._search.result()).found)
            if search.refusals:
                note(f"Cannot search {', '.join(search.refusals)} for workers: `swarm-root doctor` says why")
            self._enrol(search)

    def look(self, needed: bool = False) -> list[Member]:
        """Never waits. Admits and returns those that are due."""
        now = monotonic()
        if self._search and self._search.done():
            for member in self._enrol(self._search.result()):
                member.standing.answered(now)
        elif not self._search and now - self._searched_at > SEARCH_EVERY_SECONDS:
            self._start_search()
        for member in self._members:
            if member in self._probes and self._probes[member].done():
                if error := self._probes.pop(member).exception():
                    member.standing.leave(now, absence_for(error), str(error))
                else:
                    member.standing.answered(now)
            elif member not in self._probes and member.standing.wants_probe(now):
                self._probes[member] = in_background(partial(self._probe, member))
        due = [each for each in self._members if each not in self._probes and each.standing.is_due(now, needed)]
        for member in due:
            member.standing.admit()
        return due

    def _start_search(self) -> None:
        self._search = in_background(partial(search_networks, self._key)) if self._key else None
        self._searched_at = monotonic()

    def _enrol(self, search: Search) -> list[Member]:
        """Returns those that are new. A device that is lost and turns up under its name elsewhere is the same."""
        self._search, new = None, list[Member]()
        known = [each for each in self._members if isinstance(each, Discovered)]
        has_these_cores = any(isinstance(each, Launched) for each in self._members)
        for found in search.found:
            same = [each for each in known if each.is_at(found)]
            same += [each for each in known if each.name == found.beacon.name and each.standing.absence == "lost"]
            if same and not same[0].wanted:
                same[0].found = found
            elif not same and not (found.is_here and has_these_cores):
                new.append(Discovered(found))
        self._members += new
        return new
