"""The header of a safetensors file. The safetensors package copies tensors out; we need their places in the map."""

from typing import Any

from swarm.checkpoints.checkpoint import Tensor
from swarm.checkpoints.files import MAX_JSON_BYTES, damaged, parse_json, quoted
from swarm.checkpoints.mapped import MappedFile, StoredTensor

_MAX_AXES = 8


def read_tensors(file: MappedFile, ignored: tuple[str, ...] = ()) -> dict[str, Tensor]:
    """The layout is the header's length in 8 bytes, the header as JSON, then the data.

    A tensor with one of `ignored` in its name is left out, whatever its type and shape.
    """
    header_bytes = int.from_bytes(file.content[:8], "little")
    if header_bytes > MAX_JSON_BYTES:
        raise damaged(file.path, "it does not begin with a safetensors header")
    data_start = 8 + header_bytes
    file.need(data_start)
    header = parse_json(file.path, file.content[8:data_start])
    header.pop("__metadata__", None)
    names = (name for name in header if not any(part in name for part in ignored))
    return {name: _tensor(file, name, header[name], data_start) for name in names}


def _tensor(file: MappedFile, name: str, entry: Any, data_start: int) -> Tensor:
    match entry:
        case {"dtype": str(dtype), "shape": list(shape), "data_offsets": [start, end]} if len(shape) <= _MAX_AXES:
            if all(type(number) is int and 0 <= number < 2**64 for number in (*shape, start, end)):
                tensor = file.tensor(StoredTensor(name, dtype.lower(), shape, data_start + start))
                if tensor.data.nbytes == end - start:
                    return tensor
    raise damaged(file.path, f"its header's entry for {quoted(name)} makes no sense")
