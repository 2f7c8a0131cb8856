"""The workers that a root's options name, or have it start."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial

from swarm.launch.local import LocalWorker
from swarm.options import Options
from swarm.root.discovery import Found, search_here
from swarm.root.members import Discovered, Launched, Member
from swarm.wire.address import Address


def recruit(
    options: Options, key: bytes, daemon: Found | None, note: Callable[[str], None], cleanup: ExitStack
) -> Iterator[Member]:
    """This machine's `daemon` stands in for the workers that would be started on it."""
    if options.ray:
        from swarm.launch.ray_group import reserve  # an extra

        for slot in reserve(options, key, note, cleanup):
            yield cleanup.enter_context(closing(Launched(slot.name, slot.start)))
        return
    for each in options.members():
        if isinstance(each, Address):
            yield Member(str(each), str(each))
        elif not daemon:
            yield cleanup.enter_context(closing(Launched(each.name, partial(LocalWorker, each, key), each.wanted)))
        elif each.wanted:
            yield Discovered(daemon, wanted=True)


def find_daemon(options: Options, key: bytes, note: Callable[[str], None], busy_too: bool) -> Found | None:
    """This machine's, if it can serve and the options ask for nothing that it was not started with."""
    one_here = sum(not isinstance(each, Address) and each.wanted for each in options.members()) == 1
    as_it_is = not (options.threads or options.memory or options.device)
    daemon = search_here(key) if one_here and as_it_is else None
    if daemon and (obstacle := daemon.obstacle(busy_too=busy_too)):
        note(f"Starting another worker on this machine, since {daemon} {obstacle}")
        return None
    return daemon
