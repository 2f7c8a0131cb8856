"""Tells models apart by their contents, wherever their files lie, without reading them whole."""

import hashlib

from swarm.checkpoints.checkpoint import Checkpoint

_SAMPLED_ROWS = 8


def fingerprint(checkpoint: Checkpoint) -> str:
    """Covers some rows of every tensor and of its adapter. Training or quantizing changes nearly all of them."""
    digest = hashlib.sha256()
    for name, tensor in sorted(checkpoint.tensors.items()):
        update = tensor.update
        digest.update(f"{name} {tensor.rows} {update and float(update.scale)}".encode())
        for part in (tensor, update.a, update.b) if update else (tensor,):
            part.check_unchanged()
            digest.update(part.data[:: max(1, part.rows // _SAMPLED_ROWS)].tobytes())
    return digest.hexdigest()
