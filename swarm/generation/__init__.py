"""Scheduling and sampling: everything between a prompt and its tokens that needs no socket."""
