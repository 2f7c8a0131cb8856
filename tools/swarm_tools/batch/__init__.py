"""Answers a file of prompts into a file of results, in order, and takes up where an earlier run stopped."""
