"""The files of a GGUF model: one, or a split set, whose first part has the metadata."""

import re
from collections.abc import Iterable
from pathlib import Path

from swarm.checkpoints.checkpoint import Tensor
from swarm.checkpoints.files import damaged
from swarm.checkpoints.gguf_header import Header, read_header
from swarm.checkpoints.mapped import MappedFile, map_file
from swarm.errors import ModelError

_PART = re.compile(r"(?P<stem>.*)-\d{5}-of-(?P<count>(?!0{5})\d{5})\.gguf", re.DOTALL)


def part_names(name: str) -> list[str]:
    """The files that make one model with this one, in order, going by its name."""
    match = _PART.fullmatch(name)
    if not match:
        return [name]
    return [f"{match['stem']}-{number:05}-of-{match['count']}.gguf" for number in range(1, int(match["count"]) + 1)]


def read_parts(path: Path) -> list[tuple[MappedFile, Header]]:
    """Any part stands for the whole set."""
    paths = list(map(path.with_name, part_names(path.name)))
    if missing := next((each for each in paths if not each.is_file()), None):
        raise ModelError(f"The split GGUF set of {path} lacks {missing.name}; put all of its parts in that folder")
    parts = [(file, read_header(file)) for file in map(map_file, paths)]
    for number, (file, header) in enumerate(parts):
        match header.metadata.get("split.no", 0), header.metadata.get("split.count", 0):
            case int(stated), int(count) if (stated, count or 1) == (number, len(parts)):
                continue
        raise ModelError(
            f"{file.path} is not the part of a split GGUF set that its name says; "
            "give the parts their original names, such as NAME-00001-of-00003.gguf"
        )
    return parts


def stored_tensors(parts: Iterable[tuple[MappedFile, Header]]) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for file, header in parts:
        if any(each.name in tensors for each in header.tensors):
            raise damaged(file.path, "it repeats a tensor of an earlier part")
        tensors |= {each.name: file.tensor(each) for each in header.tensors}
    return tensors
