"""This program's connection to a Ray cluster."""

import signal
import socket

import ray
from ray._private.services import canonicalize_bootstrap_address_or_die

from swarm.errors import InputError, WorkerError
from swarm.wire.address import Address

_DIAL_SECONDS = 5


def connect(address: str) -> None:
    """A session that is open is used as it is. A new one lasts as long as the program, which may come to share it."""
    if "://" in address or ray.util.client.ray.is_connected():
        raise InputError(
            "the root dials its workers itself, so it cannot use a Ray URL or Ray Client: "
            "run it on a node of the cluster, and give the head's HOST:PORT or auto"
        )
    if not ray.is_initialized():
        _open(_head(address))
    elif address != "auto" and _head(address) != (current := ray.get_runtime_context().gcs_address):
        raise InputError(f'this program is connected to the Ray cluster at {current}: give ray="auto" to use that one')


def session() -> tuple[str, str] | None:
    """What tells one session from the next. With none open, any call to Ray would start a cluster."""
    if not ray.is_initialized():
        return None
    context = ray.get_runtime_context()
    return context.gcs_address, context.get_job_id()


def gist(error: BaseException) -> str:
    """Ray's messages hold tracebacks, which end in the cause."""
    return str(error).strip().rpartition("\n")[2].strip().rstrip(".")


def _head(address: str) -> str:
    try:
        return str(canonicalize_bootstrap_address_or_die(address))
    except ConnectionError:
        raise WorkerError("no Ray cluster runs on this machine: start one with `ray start --head`") from None
    except ValueError:
        raise InputError(f"ray cannot be {address!r}: give the HOST:PORT of the cluster's head, or auto") from None


def _open(head: str) -> None:
    try:
        socket.create_connection(Address.parse(head), _DIAL_SECONDS).close()  # Ray would try for minutes
    except OSError as error:
        cause = error.strerror or error
        raise WorkerError(f"cannot reach Ray at {head} ({cause}): check the address, and that Ray runs") from None
    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(head, log_to_driver=False, logging_level="error", ignore_reinit_error=True)
    except (OSError, RuntimeError, ray.exceptions.RayError) as error:
        raise WorkerError(
            f"cannot join Ray at {head} ({gist(error.__cause__ or error)}): "
            "run this on a node of the cluster, with its versions of Ray and Python and its token"
        ) from None
    finally:
        if signal.getsignal(signal.SIGTERM) is not handler:  # Ray sets its own, if this is the main thread
            signal.signal(signal.SIGTERM, handler)
