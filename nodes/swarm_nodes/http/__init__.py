"""The server behind `swarm-root serve`."""
