"""Workers' addresses."""

from typing import NamedTuple
from urllib.parse import urlsplit

from swarm.errors import InputError

PORT = 7470


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        try:
            parts = urlsplit(f"//{text.strip()}")
            plain = parts.netloc == text.strip() and parts.username is None and parts.port != 0
            if plain and parts.hostname and parts.hostname.encode("idna"):
                return cls(parts.hostname, parts.port or PORT)
        except ValueError:
            pass
        raise InputError(f"{text!r} is not a worker's address: write HOST, HOST:PORT or [IPV6]:PORT")

    @property
    def is_loopback(self) -> bool:
        return self.host in ("localhost", "::1") or self.host.startswith("127.")

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
