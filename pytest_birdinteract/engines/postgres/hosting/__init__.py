"""Puts a run's databases in place, and takes them away again."""
