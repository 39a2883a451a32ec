"""Checks of what a score depends on, for `birdi doctor`, `birdi validate` and the start of every run."""
