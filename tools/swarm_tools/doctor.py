"""Examines this machine, and the workers that it finds, found lately or is told of. It only ever greets them."""

import socket
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from swarm.errors import WorkerError
from swarm.pairing import key_is_other_than
from swarm.root.discovery import Found, search_here, search_host, search_networks
from swarm.root.members import greet
from swarm.root.sightings import note_sightings
from swarm.stored import load_stored
from swarm.wire.address import PORT, Address
from swarm.wire.key import load_key
from swarm.wire.link import UnreachableError
from swarm.wire.networks import broadcast_host, interfaces, nearest
from swarm.wire.tls import Tls
from swarm_tools import causes
from swarm_tools.causes import Finding
from swarm_tools.wsl import behind_wsl_nat

_SEARCH_SECONDS, _DIAL_SECONDS = 1.0, 3.0


def examine(named: Sequence[Address]) -> Iterator[Finding]:
    key, paired = load_key(), load_stored().paired
    tls, found = Tls(key), list[Found]()
    yield from _this_machine(key)
    if paired:
        search = search_networks(key, _SEARCH_SECONDS)
        yield from (Finding(causes.unsent(host, error, sys.platform)) for host, error in search.refusals.items())
        found += search.found
        for address, name in note_sightings(found).items():
            if address not in named and nearest([address]):  # a laptop may be on another network by now
                yield Finding(f"{name} was at {address} in the last week, and did not answer the search")
                named = [*named, address]
        if (here := search_here(key)) and not any(each.is_here for each in found):
            found.append(here)
        if not any(each.is_here for each in found):
            yield Finding("no worker runs on this machine: start swarm-worker to lend it to others", is_problem=False)
    else:
        advice = "run `swarm-root invite` here, or `swarm-worker join` with the line from another device"
        yield Finding(f"this machine is not paired, so it looks for no workers: {advice}", is_problem=not named)
    with ThreadPoolExecutor(32) as callers:
        calls: list[Future[Finding | None]] = [callers.submit(_examine_found, each, tls) for each in found]
        calls += [callers.submit(_examine_named, each, key, tls, found if paired else None) for each in named]
        yield from filter(None, (call.result() for call in calls))
    if paired and not named and all(each.is_here for each in found):
        yield Finding(
            "no other device answered. One with another key stays silent, and so does one behind a firewall or a "
            "network that blocks broadcasts: `swarm-root doctor ADDRESS` tells which"
        )


def _this_machine(key: bytes) -> Iterator[Finding]:
    if networks := [str(each) for each in interfaces() if broadcast_host(each)]:
        yield Finding(f"this machine is {', '.join(networks)}", is_problem=False)
    else:
        yield Finding("this machine is on no IPv4 network that carries broadcasts: connect it, or use --workers")
    if key_is_other_than(key):
        yield Finding("SWARM_KEY is not the stored key, and is used in its place: unset it, unless you mean that")
    if (stored := load_stored()).paired and stored.host and Address(stored.host.strip("[]"), PORT).is_loopback:
        yield Finding(f"no other device can reach a worker with --host {stored.host}: `join` again with --host 0.0.0.0")
    if behind_wsl_nat():
        yield Finding(causes.WSL_NAT)
    if sys.platform == "win32":
        advice = f"if others cannot find this machine, open Windows Firewall: {causes.windows_firewall(PORT)}"
        yield Finding(advice, is_problem=False)


def _examine_found(found: Found, tls: Tls) -> Finding:
    if obstacle := found.obstacle(busy_too=True):
        return Finding(f"{found} {obstacle}")
    for route in found.routes:
        try:
            greet(route, tls, _DIAL_SECONDS)[0].close()
        except UnreachableError as error:
            cause = causes.unreachable(route, error.cause, found.beacon, sys.platform)
            return Finding(f"{found.beacon.name} ({route}) {cause}")
        except WorkerError as error:
            return Finding(str(error))
    return Finding(f"{found} {found.obstacle() or 'is ready'}", is_problem=False)


def _examine_named(address: Address, key: bytes, tls: Tls, found: Sequence[Found] | None) -> Finding | None:
    """Nothing, if the search found it too. `found` is None where there was no search."""
    with suppress(OSError):
        resolved = Address(socket.gethostbyname(address.host), address.port)
        if any(resolved in each.routes for each in found or ()):
            return None
    answer = search_host(key, address.host, _SEARCH_SECONDS)
    beacon = answer.beacon if answer else None
    try:
        link, welcome = greet(address, tls, _DIAL_SECONDS)
    except UnreachableError as error:
        return Finding(f"{address} {causes.unreachable(address, error.cause, beacon, sys.platform)}")
    except WorkerError as error:
        return Finding(str(error))  # the link's own words name another key, version or program
    link.close()
    title = f"{welcome.device.name} ({address})"
    if found is None or address.is_loopback or (beacon and beacon.process in {each.beacon.process for each in found}):
        return Finding(f"{title} answers", is_problem=False)
    return Finding(f"{title} {causes.unheard(address, beacon)}")
