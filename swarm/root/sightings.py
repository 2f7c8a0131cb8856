"""Where workers were found lately, so that the doctor knows where to look for one that has gone silent."""

import time
from collections.abc import Sequence

from swarm.notes import Notes
from swarm.root.discovery import Found
from swarm.wire.address import Address

_KEPT_SECONDS = 7 * 86400


def note_sightings(found: Sequence[Found]) -> dict[Address, str]:
    """Returns the names of those that were found lately and are missing now."""
    notes = Notes("sightings", version=1, lifetime_seconds=_KEPT_SECONDS)
    now, record = time.time(), notes.read() or {}  # by address: the name, and when
    others = [each for each in found if not each.is_here]
    present = {str(route) for each in others for route in each.routes}
    moved = {each.beacon.name for each in others if record.keys().isdisjoint(map(str, each.routes))}
    missing = {
        address: (name, seen_at)
        for address, (name, seen_at) in record.items()
        if address not in present and name not in moved and now - seen_at < _KEPT_SECONDS
    }
    notes.write(missing | {str(each.routes[0]): (each.beacon.name, now) for each in others})
    return {Address.parse(address): name for address, (name, _) in missing.items()}
