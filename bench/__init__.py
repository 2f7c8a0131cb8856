"""Runs swarm beside llama.cpp. See docs/performance.md."""
