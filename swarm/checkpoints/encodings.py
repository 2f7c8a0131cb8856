"""The ways of storing weights that swarm can run."""

from swarm_kernels.formats import FILE_FORMATS

ENCODINGS = FILE_FORMATS
SUPPORTED_TYPES = ", ".join(name.upper() for name in ENCODINGS)
