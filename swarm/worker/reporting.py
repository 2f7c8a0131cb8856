"""Tells a root why a worker cannot go on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from swarm.errors import SwarmError
from swarm.wire.codec import encode
from swarm.wire.link import HANDSHAKE_SECONDS, Link, LinkError, settle
from swarm.wire.messages import Failure
from swarm.worker.peers import PeerError

log = logging.getLogger(__name__)


@contextmanager
def reporting_to(link: Link) -> Iterator[None]:
    """Turns an error into a Failure for the other side, and waits for it to hang up."""
    try:
        yield
    except Exception as error:
        with suppress(LinkError):
            link.post(encode(_failure(link, error)))
            settle([link], [link], seconds=HANDSHAKE_SECONDS)


def _failure(link: Link, error: Exception) -> Failure:
    match error:
        case LinkError() if error.link is link:
            return Failure(f"says that {error}")
        case LinkError():
            failure = Failure(f"says that {error}", peer=error.link.name)
        case PeerError():
            failure = Failure(str(error), peer=error.peer.name)
        case FloatingPointError():
            failure = Failure(f"found that {error}", non_finite=True)
        case SwarmError():
            failure = Failure(str(error))
        case _:
            log.exception("Stopped working for %s", link.name)
            return Failure(f"failed: {error!r}")
    log.warning("Told %s that this worker %s", link.name, failure.reason)
    return failure
