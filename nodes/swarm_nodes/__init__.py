"""The programs swarm-root and swarm-worker."""
