"""Which device computes what. Pure functions of plain values."""
