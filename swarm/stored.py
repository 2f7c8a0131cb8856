"""What a device remembers between starts, in a file that its owner may edit."""

import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from swarm.errors import InputError
from swarm.home import settings_folder, write_private
from swarm.sizes import parse_size

FORMAT = 1


@dataclass(frozen=True)
class Stored:
    """None stands for the default. From `host` on, these are swarm-worker's options."""

    paired: bool = False
    cache_limit: str | int | None = None
    host: str | None = None
    port: int | None = None
    name: str | None = None
    threads: int | None = None
    memory: str | int | None = None
    device: str | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if not isinstance(value, field.type) or isinstance(value, bool) != (field.type is bool):  # type: ignore[arg-type]
                raise InputError(f"{field.name} cannot be {json.dumps(value)}")
        if not 0 <= (self.port or 0) <= 65535:
            raise InputError(f"port cannot be {self.port}")
        for size in self.cache_limit, self.memory:
            if size is not None:
                parse_size(size)

    def save(self) -> None:
        values = {name: value for name, value in asdict(self).items() if value is not None}
        write_private(settings_file(), json.dumps({"format": FORMAT} | values, indent=2) + "\n")


def settings_file() -> Path:
    return settings_folder() / "settings.json"


def load_stored() -> Stored:
    path = settings_file()
    if not path.exists():
        return Stored()
    try:
        values = json.loads(path.read_bytes())
        if not isinstance(values, dict):
            raise InputError("it is not a JSON object")
        if (written := values.pop("format", FORMAT)) != FORMAT:
            raise InputError(f"it has format {json.dumps(written)}, and this version of swarm reads {FORMAT}")
        if unknown := values.keys() - {field.name for field in fields(Stored)}:
            raise InputError(f"there is no setting {min(unknown)!r}")
        return Stored(**values)
    except (ValueError, OSError, RecursionError) as error:
        raise InputError(f"cannot use {path} ({error}): correct it, or delete it and pair again") from None
