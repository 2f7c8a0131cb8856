"""Turns what parsers and libraries raise into errors that a user can act on."""

from collections.abc import Iterator
from contextlib import contextmanager

from swarm.errors import ModelError, SwarmError


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())


@contextmanager
def reading(what: object) -> Iterator[None]:
    """Blames `what` for any failure that missing, malformed or wrongly typed data can cause."""
    try:
        yield
    except SwarmError:
        raise
    except Exception as error:  # the libraries and struct share no narrower base class
        reason = f"{error} is missing" if isinstance(error, KeyError) else one_line(error)
        raise ModelError(f"{what} cannot be read ({reason}): download or convert the model again") from error
