"""The socket on which a worker or the HTTP server waits."""

import errno
import socket

from swarm.errors import InputError
from swarm.wire.address import Address


def listen(host: str, port: int) -> socket.socket:
    address = Address(host.strip("[]"), port)
    try:
        family, *_, place = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)[0]
        return socket.create_server(place, family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(f"{address} is in use: stop what listens there, or choose another --port") from None
        cause = error.strerror
    except UnicodeError:
        cause = "not a host name"
    raise InputError(f"cannot listen on {address} ({cause}): give --host an address of this device, and check --port")
