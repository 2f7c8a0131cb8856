"""The model: its description, and the one forward pass."""
