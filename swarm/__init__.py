"""Run a large language model across the unequal devices you already own."""
