"""Faults under load, on swarms in network namespaces. docs/failures.md has the figures."""
